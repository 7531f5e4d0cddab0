"""The page's e-mail, through a real SMTP server with TLS and a sign-in."""

import pytest
import trustme

from tests.kit.certificates import issue
from tests.kit.mail import Mailbox
from tests.kit.processes import until
from tests.kit.web import NURSE, Site, html, words

LOGIN = "lüngate", "pässwörd 密码"


@pytest.fixture
def tls(tmp_path):
    return issue(tmp_path, "relay", trustme.CA())


@pytest.fixture
def signing_in(tmp_path, tls):
    (file := tmp_path / "password").write_text(f"{LOGIN[1]}\r\n", "utf-8-sig")  # as Notepad saves it
    return {"smtp_user": LOGIN[0], "smtp_password_file": file, "smtp_ca": tls.authority}


def mail_state(folder, mailbox, **settings):
    """Of a new case, which must be shown however its e-mail fares."""
    with Site(folder / "state", **mailbox.settings, **settings) as site:
        visitor = site.signed_in()
        case = visitor.upload(b"a film")
        assert words(case, "h1") == site.answer.summary

        def state():
            return html(visitor.get(case.url)).select_one("#mail")["data-state"]

        until(lambda: state() != "sending")
        return state()


def test_starttls_with_a_password_that_is_not_ascii(tmp_path, tls, signing_in):
    with Mailbox(tls=tls, login=LOGIN) as mailbox:
        assert mail_state(tmp_path, mailbox, **signing_in) == "sent"
    assert [mail["To"] for mail in mailbox.mail] == [NURSE]


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
def test_port_465_with_a_sign_in(own_network, tmp_path, tls, signing_in):
    with Mailbox(port=465, tls=tls, login=LOGIN) as mailbox:
        assert mail_state(tmp_path, mailbox, **signing_in) == "sent"
    assert [mail["To"] for mail in mailbox.mail] == [NURSE]


@pytest.mark.parametrize(
    ("url", "greeting"),
    [(None, "[127.0.0.1]"), ("http://localhost", "[127.0.0.1]"), ("http://page.clinic.test", "page.clinic.test")],
)
def test_it_greets_the_relay_with_a_full_name(tmp_path, url, greeting):
    with Mailbox() as mailbox:
        assert mail_state(tmp_path, mailbox, url=url) == "sent"
    assert mailbox.greetings == [greeting]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no STARTTLS", "STARTTLS"),
        ("another authority", "CERTIFICATE_VERIFY_FAILED"),
        ("wrong password", "535"),
        ("Latin-1 password", "not UTF-8"),
        ("refused", "451"),
    ],
)
def test_a_failure_is_shown_and_its_cause_is_logged(tmp_path, tls, signing_in, caplog, fault, cause):
    if fault == "no STARTTLS":
        tls = None
    elif fault == "another authority":
        tls = issue(tmp_path, "stranger", trustme.CA())
    elif fault.endswith("password"):
        signing_in["smtp_password_file"].write_text("pässwörd", "utf-8" if fault == "wrong password" else "latin-1")
    with Mailbox(tls=tls, login=LOGIN) as mailbox:
        mailbox.refusing = fault == "refused"
        assert mail_state(tmp_path, mailbox, **signing_in) == "failed"
    (failure,) = (record.fields for record in caplog.records if record.message == "the e-mail was not sent")
    assert cause in failure["cause"]
    assert "sswö" not in str(failure)
    assert not mailbox.mail
