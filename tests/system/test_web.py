"""The web page as a clinic uses it, in a real browser and with a real gateway and SMTP server."""

import base64
import re
import socket
from datetime import date, timedelta

import numpy as np
import pytest
from selenium.webdriver import ActionChains

from lungate.client import Client
from lungate.results import wording
from lungate.results.film import Request
from tests.kit import forms
from tests.kit.browser import Browser
from tests.kit.mail import SENDER, Mailbox
from tests.kit.processes import Service, free_port, lungate, until
from tests.kit.web import DOCTOR, NURSE, PASSWORD, REFERENCE, Site, stored_bytes

MARKUP = "<img src=x id=planted>"
NEW_PASSWORD = "ein längeres Kennwort"


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})
    chromium.show_as("")
    chromium.resize(1200)
    return chromium


@pytest.fixture
def mailbox():
    with Mailbox() as box:
        yield box


@pytest.fixture
def page(tmp_path, client, mailbox, browser):
    """The nurse is signed in to it."""
    with Site(tmp_path / "state", client, **mailbox.settings) as site:
        browser.sign_in(site.home)
        yield site


@pytest.fixture
def write_film(tmp_path_factory):
    """Each is a study of its own, under the name that an export to a CD gives it."""

    def write(name="IM000001", **tags):
        (path := tmp_path_factory.mktemp("film") / name).write_bytes(forms.dicom(forms.sample(), **tags))
        return path

    return write


def patient(film, **changes):
    return {"film": film, "reference": REFERENCE, "age": 60, "sex": "Female"} | changes


def case_count(site):
    return len(site.cases.recent(site.accounts.by_email(NURSE), 99))


def test_a_person_registers_screens_a_film_and_recovers_a_password(
    browser, mailbox, gateway, client, write_film, tmp_path
):
    chest, home = write_film(f"{MARKUP} Doe.dcm"), f"http://127.0.0.1:{(port := free_port())}/"
    state = ["--state", tmp_path / "state"]
    options = ["--server", gateway.address, "--url", home, "--contact", "Radiology IT", *mailbox.flags]
    with Service("web", *state, *options, port=port) as web:
        person = {"name": MARKUP, "email": "Nurse@clinic.test", "password": PASSWORD, "terms": True}
        assert "Ask Radiology IT" in browser.submit(home + "register", **person)
        assert "waiting for approval. Ask Radiology IT" in browser.sign_in(home)
        lungate("web", *state, "approve", NURSE)
        assert "Screen a film" in browser.sign_in(home)

        shown = browser.submit(home, **patient(chest, reference=f"Okafor {MARKUP}"))
        expected = client.screen(Request(chest.read_bytes(), age=60))
        assert browser.text("h1") == expected.summary
        assert all(line in shown for line in [*wording.figures(expected.scores), *expected.scores.limits])
        assert shown.count(MARKUP) == 3
        assert not browser.all("#planted")
        assert [picture.get_property("naturalWidth") for picture in browser.all("figure img")] == [660, 660]
        address, code = browser.current_url, browser.text("#case")

        mail = mailbox.wait_for()
        assert (mail["To"], mail["Subject"]) == (NURSE, f"Lungate result for case {code}")
        assert mail.get_content().startswith(expected.summary)
        assert address in mail.get_content()
        assert not re.search(r"Okafor|Doe|Patient\b|[Ff]emale|\bage\b", mail.as_string())
        until(lambda: "was e-mailed to you" in browser.text())

        browser.press("#sign-out")
        assert "keeps its old password" in browser.submit(home + "register", **person)
        browser.press("main .note a")
        browser.fill(email=NURSE)
        assert "a link is on its way" in browser.press()
        link = re.search(r"http\S+", mailbox.wait_for(2).get_content())[0]
        assert "new password is set" in browser.submit(link, password=NEW_PASSWORD, again=NEW_PASSWORD)
        browser.get(link)
        assert "used already" in browser.text()

        browser.submit(address, email=NURSE, password=NEW_PASSWORD)  # the e-mail's link leads through the sign-in
        assert browser.current_url == address
        changed = browser.submit(home + "password", current=NEW_PASSWORD, password=PASSWORD, again=PASSWORD)
        assert "password is changed" in changed
        assert not re.search(f"Okafor|Doe|{link.partition('=')[2]}", web.log + gateway.log)
        assert [line["case"] for line in web.lines("audit")] == [code]
    stored = stored_bytes(tmp_path / "state")
    assert not any(secret in stored for secret in (PASSWORD.encode(), b"Test^Patient", chest.read_bytes()[-9000:-8000]))


def test_two_patients_with_one_file_name_are_told_apart_found_and_deleted(browser, page, write_film):
    for reference in ("Adeyemi 17", "Bergström 23"):
        browser.submit(page.home, **patient(write_film(PatientID=reference[-2:]), reference=reference))
        assert browser.text("#reference") == reference
        assert not browser.all("#comparison")
    browser.press("header a[href='/cases']")
    assert [link.text for link in browser.all("tbody a")] == ["Bergström 23", "Adeyemi 17"]

    browser.fill(words=" BERGSTRÖM")
    browser.press()
    assert "berg" not in browser.current_url.lower()
    browser.press("tbody a")
    address = browser.current_url
    browser.back()
    assert [link.text for link in browser.all("tbody a")] == ["Bergström 23"]

    browser.get(address)
    browser.one("#delete summary").click()
    assert "is deleted" in browser.press("#delete button")
    assert [link.text for link in browser.all("tbody a")] == ["Adeyemi 17"]
    browser.get(address)
    assert "no such case" in browser.text()


def test_a_case_is_compared_with_the_same_references_previous_one(browser, page, client, write_film):
    earlier, later = write_film(StudyDate=f"{date.today() - timedelta(3):%Y%m%d}"), write_film()
    browser.submit(page.home, **patient(earlier))
    first = browser.current_url
    browser.submit(page.home, **patient(later, reference=REFERENCE.lower()))
    previous = client.screen(Request(earlier.read_bytes(), age=60))
    assert browser.text("h1") == client.screen_study([Request(later.read_bytes(), age=60)], previous=previous).summary
    assert "previous study" in browser.text("h1")
    on_letter_paper = base64.b64decode(browser.execute_cdp_cmd("Page.printToPDF", {})["data"])
    assert len(re.findall(rb"/Type /Page\b", on_letter_paper)) == 1  # a second sheet would not say whose it is
    browser.press("#comparison a")
    assert browser.current_url == first


@pytest.mark.parametrize("scripts", [True, False])
def test_one_upload_is_one_case_through_a_double_click_reload_and_back(browser, page, mailbox, write_film, scripts):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
    browser.get(page.home)
    browser.fill(**patient(write_film()))
    ActionChains(browser).double_click(browser.one("#submit")).perform()
    code = until(lambda: browser.text("#case"))
    browser.refresh()
    browser.press("a.button")
    browser.back()
    assert until(lambda: browser.text("#case")) == code
    mailbox.wait_for()
    page.close()  # which waits for any e-mail that is on its way
    assert (case_count(page), len(mailbox.mail)) == (1, 1)


@pytest.mark.parametrize("scripts", [True, False])
def test_back_gives_the_next_user_nothing_of_the_last_patient(browser, page, write_film, scripts):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not scripts})
    browser.submit(page.home, **patient(write_film()))
    browser.submit(page.home, **patient(write_film(PatientSex="M")))  # which is refused
    browser.submit(page.home + "cases", words=REFERENCE)
    browser.get(page.home)
    browser.fill(**patient(write_film()))  # which is never sent
    browser.press("#sign-out")
    browser.sign_in(page.home, DOCTOR)
    forms_seen = 0
    while browser.current_url != "about:blank":
        browser.back()
        if "ERR_CACHE_MISS" in browser.page_source:  # the browser offers to send the refused form again
            browser.refresh()
            assert "earlier session, so the film was not screened" in browser.text()
        until(lambda: browser.current_url == "about:blank" or browser.text())
        assert REFERENCE not in browser.page_source
        if browser.all("#upload"):
            assert [browser.value(name) for name in ("film", "reference", "age")] == ["", "", ""]
            forms_seen += 1
    assert forms_seen >= 3
    assert not page.cases.recent(page.accounts.by_email(DOCTOR), 1)


def test_a_refusal_keeps_the_form(browser, page, mailbox, write_film, film, tmp_path):
    (broken := tmp_path / "broken.dcm").write_bytes(film[:4000])
    (blank := tmp_path / "blank.png").write_bytes(forms.png(np.zeros((500, 500), np.uint8)))
    with (huge := tmp_path / "huge.dcm").open("wb") as file:
        file.truncate(2**30)
    browser.get(page.home)
    browser.fill(**patient(broken))
    for file, cause in ((broken, "cut short"), (blank, wording.NO_RESULT), (huge, "too large")):
        browser.fill(film=file)
        assert cause in browser.press()
        assert [browser.value(name) for name in ("reference", "age", "sex")] == [REFERENCE, "60", "Female"]
        assert browser.value("film").endswith(file.name)
    assert (case_count(page), mailbox.mail) == (0, [])
    browser.fill(film=write_film())
    assert "What to do next" in browser.press()


def test_details_that_contradict_the_file_must_be_corrected_or_confirmed(browser, page, write_film):
    chest = write_film(PatientAge="034Y", PatientSex="M")
    asked = browser.submit(page.home, **patient(chest))
    assert "age as 34, but 60 was entered" in asked
    assert "sex as male, but female was entered" in asked
    browser.fill(confirmed=True, age=34)  # the tick was for other details
    assert "age as 34" not in (asked := browser.press())
    assert "sex as male" in asked
    assert case_count(page) == 0
    browser.fill(confirmed=True)
    assert "sex as male, but female was entered" in browser.press()
    assert case_count(page) == 1


def test_an_upload_after_the_session_has_ended_says_so(browser, page, write_film):
    browser.get(page.home)
    browser.fill(**patient(write_film()))
    page.accounts.sign_out(NURSE)
    assert "session had ended, so the film was not screened" in browser.press()
    assert browser.text("h1") == "Sign in"


def test_a_hung_gateway_shows_progress_and_then_a_failure(browser, write_film, tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        Client(f"127.0.0.1:{silent.getsockname()[1]}") as client,
        Site(tmp_path, client, timeout_seconds=2) as site,
    ):
        browser.sign_in(site.home)
        browser.fill(**patient(write_film()))
        browser.one("#submit").click()
        until(lambda: browser.text("#progress") == "Screening the film")
        until(lambda: "no answer in 2 seconds, so the film was not screened" in browser.text())
        assert browser.value("film").endswith("IM000001")


def test_a_hung_mail_server_holds_up_no_result_and_its_failure_shows_at_the_top(browser, write_film, tmp_path):
    silent = socket.create_server(("127.0.0.1", port := free_port()))
    with silent, Site(tmp_path, smtp=f"127.0.0.1:{port}", smtp_from=SENDER, timeout_seconds=3) as site:
        browser.sign_in(site.home)
        assert "What to do next" in browser.submit(site.home, **patient(write_film()))
        until(lambda: "could not be sent" in browser.text("#mail .error"))
        assert browser.one("#mail").rect["y"] < browser.one("#zones").rect["y"]
        silent.close()
        with Mailbox(port=port) as mailbox:
            browser.press("#mail-again")
            until(lambda: "was e-mailed to you" in browser.text())
            assert len(mailbox.mail) == 1


def test_a_case_leads_with_its_meaning_on_a_phone_and_on_paper(browser, write_film, tmp_path):
    with Site(tmp_path) as site:
        browser.sign_in(site.home)
        browser.submit(site.home, **patient(write_film(), reference="W" * 64))
        address = browser.current_url
        for width in (1200, 390):
            browser.resize(width)
            heights = [browser.one(part).rect["y"] for part in ("h1", "#zones", "#next", "#numbers")]
            assert heights == sorted(heights)
        assert [browser.one(f"#right_{level}").text for level in ("upper", "middle", "lower")] == ["0%", "50%", "100%"]
        assert browser.one("#right_lower text").rect["x"] < browser.one("#left_lower text").rect["x"]  # as on a film

        browser.one("#outline").click()
        assert (browser.one("#overlay").is_displayed(), browser.one("#preview").is_displayed()) == (False, True)

        browser.show_as("print")
        assert "W" * 64 in browser.text()
        assert str(date.today().year) in browser.text("#time")
        assert wording.DISCLAIMER in browser.text()
        assert not [each for each in browser.all("button, .button, input, summary, nav") if each.is_displayed()]

        browser.show_as("")
        for path in ("", "cases", address.removeprefix(site.home), "password", "register", "sign-in", "forgot"):
            browser.get(site.home + path)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= 390
