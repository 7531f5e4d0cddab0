"""Signing in to the page, and the ways back from a forgotten password."""

import shutil
from datetime import timedelta

import pytest

from lungate_gateway.web import sessions
from tests.kit.mail import Mailbox
from tests.kit.processes import ROOT, lungate
from tests.kit.web import DOCTOR, NURSE, PASSWORD, Site, stored_bytes, words

NEW = {"password": "another long password", "again": "another long password"}


@pytest.fixture
def page(tmp_path):
    with Site(tmp_path, contact="Radiology IT") as site:
        yield site


def is_signed_in(visitor):
    return words(visitor.get(), "h1") == "Screen a film"


def lock_out(visitor):
    statuses = [visitor.sign_in(" Nurse@clinic.test", guess).status_code for guess in [*"12345", PASSWORD]]
    assert statuses == [200] * 5 + [429]


def test_an_operators_link_works_once_and_ends_the_lockout_and_every_session(page, tmp_path):
    elsewhere, visitor = page.signed_in(), page.visitor()
    lock_out(visitor)
    assert "Ask Radiology IT" in words(visitor.get("forgot"))
    link = lungate("web", "--state", tmp_path, "--url", page.home, "reset", NURSE).stdout.strip()
    spare = page.accounts.start_reset(page.accounts.by_email(NURSE), timedelta(hours=1))
    assert link.partition("=")[2].encode() not in stored_bytes(tmp_path)
    assert "differ" in words(visitor.submit(link, **NEW | {"again": "a slip of the hand"}))
    assert "is set" in words(visitor.submit(link, **NEW))
    for used in (link, f"reset?token={spare}"):
        assert "used already" in words(visitor.post(used, visitor.hidden_fields() | NEW))
    assert not is_signed_in(elsewhere)
    assert "Wrong e-mail or password" in words(visitor.sign_in())
    visitor.sign_in(password=NEW["password"])
    assert is_signed_in(visitor)


def test_an_expired_or_missing_token_sets_nothing(page):
    expired, visitor = page.accounts.start_reset(page.accounts.by_email(NURSE), timedelta(seconds=-1)), page.visitor()
    for link in (f"reset?token={expired}", "reset", "reset?token=é"):
        assert "has expired" in words(visitor.post(link, visitor.hidden_fields() | NEW))
    assert page.accounts.check(NURSE, PASSWORD)


def test_links_are_mailed_only_to_approved_accounts_and_lead_to_the_stated_address(tmp_path):
    with Mailbox() as mailbox, Site(tmp_path, url="http://lungate.clinic.test", **mailbox.settings) as site:
        site.accounts.register("Waiting", "waiting@clinic.test", PASSWORD)
        visitor = site.visitor()
        visitor.http.headers["X-Forwarded-Host"] = "other.test"
        answers = {words(visitor.submit("forgot", email=each)) for each in ("waiting@clinic.test", "x@y.test", NURSE)}
        assert len(answers) == 1
        assert [visitor.submit("forgot", email=NURSE).status_code for _ in range(3)] == [200, 200, 429]
        assert "http://lungate.clinic.test/reset?token=" in mailbox.wait_for(3).get_content()
    assert [mail["To"] for mail in mailbox.mail] == [NURSE] * 3


def test_removing_and_registering_again_ends_the_lockout(page):
    lock_out(page.visitor())
    page.accounts.remove(NURSE)
    page.accounts.register("Someone", NURSE, PASSWORD)
    page.accounts.approve(NURSE)
    assert is_signed_in(page.signed_in())


def test_changing_a_password_needs_the_current_one_and_signs_other_devices_out(page):
    here, elsewhere = page.signed_in(), page.signed_in()
    assert "not your current password" in words(here.submit("password", current="a guess", **NEW))
    assert "is changed" in words(here.submit("password", current=PASSWORD, **NEW))
    assert (is_signed_in(here), is_signed_in(elsewhere)) == (True, False)
    assert page.accounts.check(NURSE, NEW["password"])


def test_registering_again_takes_over_nothing_and_a_header_is_no_address(page):
    before = page.accounts.everyone()
    for address in (NURSE, "c@clinic.test\r\nBcc: d@clinic.test", "c@clinic.test, d@clinic.test"):
        page.visitor().submit("register", name="Other", email=address, password=NEW["password"], terms="y")
    assert page.accounts.everyone() == before
    assert page.accounts.check(NURSE, PASSWORD)


def test_a_copied_cookie_ends_with_its_session(page, monkeypatch):
    for email, end in ((NURSE, page.accounts.sign_out), (DOCTOR, page.accounts.remove)):
        visitor = page.signed_in(email)
        end(email)
        assert not is_signed_in(visitor)
    visitor = page.signed_in()
    monkeypatch.setattr(sessions, "LIFETIME", timedelta())
    assert not is_signed_in(visitor)


def test_a_form_needs_its_token_and_must_come_from_this_site(page):
    visitor = page.signed_in()
    assert visitor.post("sign-out", {}).status_code == 400
    assert visitor.post("sign-out", visitor.hidden_fields(), headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert is_signed_in(visitor)


def test_signing_in_leads_to_no_other_site(page):
    visitor = page.visitor()
    values = visitor.hidden_fields() | {"email": NURSE, "password": PASSWORD}
    answer = visitor.post("sign-in?case=//other.test", values, allow_redirects=False)
    assert answer.headers["Location"].startswith("/cases/")


def test_an_account_of_the_first_format_signs_in_screens_and_resets(tmp_path):
    shutil.copy(ROOT / "tests/stored/accounts-1.sqlite", tmp_path / "accounts.sqlite")
    with Site(tmp_path) as site:  # registering the nurse again changes nothing
        account = site.accounts.by_email(NURSE)
        assert account.name != "Someone"
        case = site.signed_in().upload(b"a film")
        assert site.signed_in(DOCTOR).get(case.url).status_code == 404
        visitor = site.visitor()
        visitor.submit(f"reset?token={site.accounts.start_reset(account, timedelta(hours=1))}", **NEW)
        visitor.sign_in(password=NEW["password"])
        assert visitor.get(case.url).ok
        assert is_signed_in(visitor)
