"""The web page, in a real browser and with a real SMTP server."""

import email
import email.policy
import io
import os
import re
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from selenium import webdriver
from selenium.webdriver.common.by import By

from lungate.client import Client
from lungate.errors import LungateError
from lungate_gateway.settings import load
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.app import make_app
from lungate_gateway.web.config import WebSettings
from tests.kit.needs import needs_program
from tests.kit.processes import Service, free_port, lungate, until

PASSWORD = "a long enough password"
MARKUP = "<img src=x id=planted>"


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = needs_program("chromium")
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
    ]
    flags += ["disable-sync", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    if os.geteuid() == 0:
        flags.append("no-sandbox")
    for flag in flags:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(needs_program("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def mailbox():
    box = SimpleNamespace(mail=[], address=f"127.0.0.1:{(port := free_port())}")

    async def receive(server, session, envelope):
        box.mail.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    server = Controller(SimpleNamespace(handle_DATA=receive), "127.0.0.1", port, server_hostname="localhost")
    server.start()
    yield box
    server.stop()


def submit(browser, url, **values):
    browser.get(url)
    for name, value in values.items():
        field = browser.find_element(By.ID, name)
        field.click() if value is True else field.send_keys(str(value))
    browser.execute_script("window.submitted = true")
    browser.find_element(By.ID, "submit").click()
    until(lambda: browser.execute_script("return !window.submitted && document.readyState == 'complete'"))
    return browser.find_element(By.TAG_NAME, "body").text


def test_a_person_registers_signs_in_and_screens(browser, mailbox, gateway, data, film, screen, tmp_path):
    (chest := tmp_path / f"{MARKUP} Doe.dcm").write_bytes(film)
    (tmp_path / "broken.dcm").write_bytes(film[:4000])
    state = ["--state", tmp_path / "state"]
    with Service(
        "web", *state, "--server", gateway.address, "--smtp", mailbox.address, "--smtp-from", "lungate@clinic.test"
    ) as web:
        home, who = f"http://{web.address}/", {"email": "Nurse@clinic.test", "password": PASSWORD}
        assert "approved" in submit(browser, home + "register", name=MARKUP, terms=True, **who)
        assert "waiting" in submit(browser, home, **who)
        lungate("web", *state, "approve", "nurse@clinic.test")
        assert "Screen a film" in submit(browser, home, **who)

        page = submit(browser, home, film=chest, age=64, sex="Female")
        assert f"{screen(film).scores.probability:.1%}" in page
        assert "cannot tell COVID-19 from other pneumonia" in page
        assert page.count(MARKUP) == 2
        assert not browser.find_elements(By.ID, "planted")
        assert browser.execute_script("return document.querySelector('figure img').naturalWidth") == 660
        for name, width in (("wide", 1200), ("narrow", 360)):
            size = {
                "width": width,
                "height": 900 if width > 400 else 1500,
                "deviceScaleFactor": 1,
                "mobile": width < 400,
            }
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            browser.save_screenshot(tmp_path / f"{name}.png")

        (mail,) = mailbox.mail
        assert mail["To"] == "nurse@clinic.test"
        assert browser.find_element(By.ID, "case").text in mail["Subject"]
        assert "cannot tell COVID-19 from other pneumonia" in mail.get_content()
        assert not re.search(r"Doe|Patient\b|[Ff]emale|\bage\b", mail.as_string())

        knee = submit(browser, home, film=min((data / "not_frontal/knee").iterdir()), age=64)
        assert "Not screened" in knee
        assert "does not look like a frontal chest film" in knee
        assert "cut short" in submit(browser, home, film=tmp_path / "broken.dcm", age=64)
        assert "Doe" not in web.log
    assert {file.name for file in (tmp_path / "state").iterdir()} == {"accounts.sqlite", "accounts.sqlite-journal"}
    assert PASSWORD.encode() not in (tmp_path / "state/accounts.sqlite").read_bytes()


@pytest.fixture
def accounts(tmp_path):
    made = Accounts(tmp_path)
    for address in ("a@clinic.test", "b@clinic.test"):
        made.register("A nurse", address, PASSWORD)
        made.approve(address)
    return made


@pytest.fixture
def app(accounts, client):
    return make_app(WebSettings(), accounts, client)


def post(visitor, path, **values):
    token = re.search(r'name="csrf_token"[^>]* value="([^"]+)"', visitor.get(path).text)[1]
    return visitor.post(path, data=values | {"csrf_token": token}, follow_redirects=True)


def signed_in(app, address="a@clinic.test"):
    visitor = app.test_client()
    assert "Screen a film" in post(visitor, "/sign-in", email=address, password=PASSWORD).text
    return visitor


def test_nobody_can_ask_for_anothers_result(app, film):
    answer = post(signed_in(app), "/", film=(io.BytesIO(film), "mine.dcm"), age=50, sex="Male")
    assert "mine.dcm" in answer.text
    assert answer.headers["Cache-Control"] == "no-store"
    pages = [rule.rule for rule in app.url_map.iter_rules() if rule.endpoint != "static"]
    assert sorted(pages) == ["/", "/register", "/sign-in", "/sign-out"]
    for visitor in (signed_in(app, "b@clinic.test"), app.test_client()):
        assert not any("mine.dcm" in visitor.get(page, follow_redirects=True).text for page in pages)


def test_forms_need_their_token_and_uploads_need_an_account(app, film):
    assert signed_in(app).post("/", data={"film": (io.BytesIO(film), "f"), "age": 50}).status_code == 400
    assert app.test_client().post("/", data={"film": (io.BytesIO(film), "f")}).location == "/sign-in"


def test_a_refused_upload_gives_its_slot_back(app):
    visitor = signed_in(app)
    assert [visitor.post("/").status_code for _ in range(9)] == [400] * 9


def test_sign_in_attempts_are_limited(app):
    visitor = app.test_client()
    statuses = [
        post(visitor, "/sign-in", email=" A@clinic.test", password=word).status_code for word in [*"12345", PASSWORD]
    ]
    assert statuses == [200] * 5 + [429]


def test_registering_again_takes_over_nothing_and_a_header_is_no_address(app, accounts):
    for address in ("a@clinic.test", "c@clinic.test\r\nBcc: d@clinic.test", "c@clinic.test, d@clinic.test"):
        post(app.test_client(), "/register", name="Other", email=address, password="another long password", terms="y")
    assert [(account.email, account.name) for account in accounts.everyone()] == [
        (f"{x}@clinic.test", "A nurse") for x in "ab"
    ]


@pytest.mark.parametrize("ending", ["sign_out", "remove"])
def test_a_copied_cookie_ends_with_its_session(app, accounts, ending):
    visitor = signed_in(app)
    getattr(accounts, ending)("a@clinic.test")
    assert visitor.get("/").location == "/sign-in"


def test_a_gateway_or_mail_server_that_is_down_is_said_plainly(accounts, client, film):
    def upload(app):
        return post(signed_in(app), "/", film=(io.BytesIO(film), "f"), age=50, sex="Male").text

    with Client("127.0.0.1:1") as nobody:
        assert "was not screened" in upload(make_app(WebSettings(), accounts, nobody))
    page = upload(make_app(WebSettings(smtp="127.0.0.1:1", smtp_from="l@clinic.test"), accounts, client))
    assert "Probability" in page
    assert "could not be sent" in page


def test_off_loopback_needs_tls():
    with pytest.raises(LungateError, match="off loopback"):
        load(WebSettings, "TEST_", None, {"host": "0.0.0.0"})
