"""The page's cases: whose they are, how long they stay, and what they say."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from lungate.client import Client
from lungate.results import wording
from lungate.results.film import PictureKind
from lungate.results.notices import NoticeCode
from lungate.results.scores import Decision
from lungate_gateway.web.case import Case, Details, MailState
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.pages.cases import PAGE_SIZE
from tests.kit import forms
from tests.kit.mail import Mailbox
from tests.kit.processes import Service, free_port, lungate, until
from tests.kit.results import with_opacity
from tests.kit.web import DOCTOR, NURSE, PASSWORD, REFERENCE, Site, add_accounts, html, stored_bytes, words

WEEK = timedelta(days=7)


@pytest.fixture
def page(tmp_path):
    with Site(tmp_path) as site:
        yield site


def made_up(code, reference=REFERENCE, age=timedelta(), **fields):
    created = datetime.now(UTC) - age
    details = Details(reference, 60, "Female", "IM000001")
    return Case(code, created, details, code, created.replace(tzinfo=None), False, with_opacity(2), **fields)


def taken(days_ago, **tags):
    return forms.dicom(forms.sample(), StudyDate=f"{date.today() - timedelta(days_ago):%Y%m%d}", **tags)


def test_no_account_can_reach_anothers_case(tmp_path, client):
    with Site(tmp_path, client) as site:
        nurse, doctor, stranger = site.signed_in(), site.signed_in(DOCTOR), site.visitor()
        code = words(nurse.upload(taken(1)), "#case")
        search = nurse.submit("cases", words=REFERENCE).url
        routes = [rule for rule in site.app.url_map.iter_rules() if "code" in rule.arguments]
        assert len(routes) >= 4
        for rule in routes:
            path = rule.rule.replace("<code>", code).replace("<kind>", "overlay")
            if "GET" in rule.methods:
                own = nurse.get(path)
                assert (own.status_code, own.headers["Cache-Control"]) == (200, "no-store")
                refused, unknown = doctor.get(path), doctor.get(path.replace(code, "AAAA-AAAA-AAAA"))
                assert words(refused) == words(unknown)
                assert words(stranger.get(path), "h1") == "Sign in"
            else:
                refused = doctor.post(path, doctor.hidden_fields())
                assert words(stranger.post(path, stranger.hidden_fields()), "h1") == "Sign in"
            assert refused.status_code == 404
        for listing in (doctor.get("cases"), doctor.get(search), doctor.submit("cases", words=code)):
            assert REFERENCE not in listing.text
            assert not html(listing).select("tbody")
        assert not html(doctor.upload(taken(0))).select("#comparison")
        assert words(nurse.get(f"cases/{code}"), "#reference") == REFERENCE


def test_removing_an_account_deletes_its_cases_and_its_successor_gets_none(page, tmp_path):
    case, account = page.signed_in().upload(b"a film"), page.accounts.by_email(NURSE)
    assert "deleted its cases: 1" in lungate("web", "--state", tmp_path, "remove", NURSE).stdout
    assert REFERENCE.encode() not in stored_bytes(tmp_path)
    page.cases.add(account, made_up("LATE"), {})  # an upload that was under way
    page.accounts.register("Someone else", NURSE, PASSWORD)
    page.accounts.approve(NURSE)
    successor = page.signed_in()
    assert [successor.get(path).status_code for path in (case.url, "cases/LATE")] == [404, 404]


def test_a_form_that_is_sent_many_times_at_once_makes_one_case_and_one_mail(tmp_path):
    with Mailbox() as mailbox, Site(tmp_path, **mailbox.settings) as site:
        visitor = site.signed_in()
        form = visitor.hidden_fields()
        with ThreadPoolExecutor(6) as threads:
            (address,) = set(threads.map(lambda _: visitor.upload(b"a film", form=form).url, range(6)))
        mailbox.wait_for()
        site.mailer.in_background = lambda *_: None
        # A form that Back has revived may be filled in for someone else.
        assert visitor.upload(b"another film", form=form, reference="B").url != address
        assert visitor.upload(b"a film", form=form, reference="C").url != address
    assert len(mailbox.mail) == 1


def test_a_form_from_the_last_users_session_screens_nothing(page):
    visitor = page.signed_in()
    form = visitor.hidden_fields()
    visitor.sign_in(DOCTOR)
    for _ in range(9):  # more than there are slots for uploads, so each must be given back
        answer = visitor.upload(b"a film", form=form)
        assert "earlier session, so the film was not screened" in words(answer)
        assert REFERENCE not in answer.text
    assert "You have no cases" in words(visitor.get("cases"))


def test_the_previous_case_is_the_last_other_study_before_this_one(tmp_path, client):
    with Site(tmp_path, client) as site:
        visitor = site.signed_in()

        def upload(film, **typed):
            case = visitor.upload(film, **typed)
            link = html(case).select_one("#comparison a")
            return words(case, "#case"), link and link.text

        newest, before_newest = upload(film := taken(1))
        oldest, before_oldest = upload(taken(9))
        assert (before_newest, before_oldest) == (None, None)
        assert upload(film)[1] == oldest  # and not the same film's first case
        middle, before_middle = upload(taken(5), reference=f"\u200b {REFERENCE.upper()}\xa0")
        assert before_middle == oldest
        assert upload(taken(0), reference=f"{REFERENCE}0")[1] is None

        visitor.post(f"cases/{oldest}/delete", visitor.hidden_fields())
        assert "since been deleted" in words(visitor.get(f"cases/{middle}"), "#comparison")
        assert visitor.get(f"cases/{newest}").ok


def test_a_reference_that_seems_to_be_someone_elses_is_asked_about_and_not_compared(tmp_path, client):
    with Site(tmp_path, client) as site:
        visitor = site.signed_in()
        visitor.upload(taken(5 * 365), age=55)
        for film, typed, detail in (
            (taken(0, PatientID="P2"), {}, "patient ID"),
            (taken(0), {"sex": "Male"}, "sex"),
            (taken(0), {"age": 55}, "age"),
        ):
            assert f"this reference has another {detail}" in words(visitor.upload(film, **typed), "#contradiction")
        confirmed = visitor.upload(taken(0, PatientID="P2"), confirmed="y")
        assert "not compared" in words(confirmed, ".warning")
        assert not html(confirmed).select("#comparison")
        assert html(visitor.upload(taken(1, PatientID=None), sex="Not stated")).select("#comparison")


def test_the_list_is_paged_and_a_search_takes_its_words_as_text(page):
    owner, visitor = page.accounts.by_email(NURSE), page.signed_in()
    references = ["100%", "a_b", "O'Neill", "<b>x</b>", *(f"P{number}" for number in range(PAGE_SIZE))]
    for number, reference in enumerate(references):
        page.cases.add(owner, made_up(f"CODE-{number:04}", reference, timedelta(minutes=number)), {})

    def listed(response):
        return [link.text for link in html(response).select("tbody a")]

    first = visitor.get("cases")
    assert listed(first) + listed(visitor.get(html(first).select_one("[rel=next]")["href"])) == references
    for typed, found in (("%", "100%"), ("_", "a_b"), ("o'neill", "O'Neill"), ("<b>", "<b>x</b>"), ("e-0004", "P0")):
        assert listed(visitor.submit("cases", words=typed)) == [found]
    assert all(visitor.get(f"cases?page={number}").ok for number in (-1, "x", 10**30))


def test_any_reference_is_shown_as_text_and_found_by_typing_it_again(page):
    visitor = page.signed_in()
    form = visitor.hidden_fields()

    @settings(max_examples=20)
    @given(st.text(max_size=30))
    @example("</bdi><script>\0\u202e")
    def check(text):
        case = visitor.upload(b"a film", form=form, reference=f"A{text}", name=f"A{text}")
        assert [tag.name for tag in html(case).select("#reference *, #file *")] == ["bdi"]
        assert words(case, "#case") in words(visitor.post("cases", form | {"words": f"a{text} "}))

    check()


def test_an_expired_case_is_out_of_reach_at_once_and_then_erased(tmp_path):
    owner, cases = add_accounts(tmp_path).by_email(NURSE), Cases(tmp_path, WEEK)
    cases.add(owner, made_up("OLD", "Expired patient", WEEK + timedelta(minutes=1)), {PictureKind.OVERLAY: b"jpeg"})
    cases.add(owner, made_up("NEW", "Recent patient", WEEK - timedelta(hours=1), mail=MailState.SENDING), {})
    assert (cases.get(owner, "OLD"), cases.picture(owner, "OLD", "overlay")) == (None, None)
    with Service("web", "--state", tmp_path) as web:
        until(lambda: web.lines("cases expired"))
    assert b"Expired patient" not in stored_bytes(tmp_path)
    assert cases.get(owner, "NEW").mail is MailState.FAILED  # nobody is sending it any more
    with Service("web", "--state", tmp_path, "--keep-days", 0.5) as web:
        until(lambda: web.lines("cases expired"))
    assert not cases.recent(owner, 9)


def test_no_trace_of_a_deleted_case_stays_in_the_files(tmp_path):
    owner, cases, chance = add_accounts(tmp_path).by_email(NURSE), Cases(tmp_path, WEEK), random.Random(0)
    kept, deleted = [], []
    for number in range(90):
        name = f"patient-{number:04}"
        cases.add(owner, made_up(str(number), name), {PictureKind.OVERLAY: name.encode() * chance.randrange(1, 2000)})
        kept.append(number)
        if chance.random() < 0.5:
            deleted.append(kept.pop(chance.randrange(len(kept))))
            assert cases.delete(owner, str(deleted[-1]))
    stored = stored_bytes(tmp_path)
    assert [number for number in range(90) if f"patient-{number:04}".encode() in stored] == kept
    assert {file.stat().st_mode & 0o077 for file in tmp_path.iterdir()} == {0}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"reference": " \u200b"}, "Enter a reference"),
        ({"reference": "x" * 65}, "longer than 64"),
        ({"age": "sixty"}, "whole number"),
        ({"age": 121}, "from 0 to 120"),
    ],
)
def test_a_wrong_entry_is_named_and_the_rest_is_kept(page, typed, message):
    answer = page.signed_in().upload(b"a film", sex="Male", **typed)
    assert (answer.status_code, words(answer, "option[selected]")) == (422, "Male")
    assert message in words(answer)


def test_only_a_real_contradiction_is_asked_about(page):
    visitor, pixels = page.signed_in(), forms.sample()[:8, :8]
    for number, (tags, typed, is_asked) in enumerate(
        [
            ({"PatientAge": "061Y", "PatientSex": "F"}, {}, False),
            ({"PatientAge": "089Y"}, {"age": 97}, False),
            ({"PatientSex": "O"}, {}, False),
            ({"PatientSex": "M"}, {"sex": "Not stated"}, False),
            ({"PatientSex": "M"}, {}, True),
            ({"PatientAge": "060M"}, {}, True),
            ({"PatientBirthDate": f"{date.today().year - 30}0101"}, {}, True),
        ]
    ):
        answer = visitor.upload(forms.dicom(pixels, **tags), reference=number, **typed)
        assert ("Is this the right file?" in answer.text) == is_asked, tags


def test_a_gateway_that_is_down_or_a_full_disk_is_said_plainly(tmp_path, page, monkeypatch):
    with Client(f"127.0.0.1:{free_port()}") as nobody, Site(tmp_path / "other", nobody) as site:
        assert "is busy or down, so the film was not screened" in words(site.signed_in().upload(b"a film"))

    def fail(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(page.cases, "add", fail)
    answer = page.signed_in().upload(b"a film")
    assert "could not be stored" in words(answer)
    assert html(answer).select_one("#reference")["value"] == REFERENCE


def test_a_flagged_film_without_opacity_reads_as_no_all_clear(page):
    page.answer = replace(with_opacity(), scores=replace(with_opacity().scores, decision=Decision.SUSPECTED))
    case = page.signed_in().upload(b"a film")
    assert "still flagged" in words(case, "h1.flagged")
    assert "promptly" in words(case, "#next")


def test_an_indeterminate_mail_gives_its_reason_and_no_probability_or_age(tmp_path):
    notices = (wording.notice(NoticeCode.GLARE), wording.notice(NoticeCode.AGES_DISAGREE, least=34, most=60))
    with Mailbox() as mailbox, Site(tmp_path, **mailbox.settings) as site:
        site.answer = with_opacity(2, doubts=tuple(each.text for each in notices), notices=notices)
        case = site.signed_in().upload(b"a film")
        text = mailbox.wait_for().get_content()
    assert text.startswith("Indeterminate for lung opacity, because glare")
    assert not any(part in text for part in ("%", "as 34", REFERENCE, "IM000001"))
    assert not html(case).select("#zones")


def test_times_are_in_the_clinics_zone(tmp_path):
    with Site(tmp_path, timezone="Asia/Tokyo") as site:
        assert site.settings.local_time(datetime(2025, 3, 1, 20, 5, tzinfo=UTC)) == "2 Mar 2025, 05:05 JST"
        assert words(site.signed_in().upload(b"a film"), "#time").endswith("JST")
