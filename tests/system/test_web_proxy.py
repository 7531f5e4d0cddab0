"""The web page behind a real nginx, which ends TLS and rewrites the Host header."""

from contextlib import contextmanager
from ipaddress import ip_network

import pytest
import trustme
from requests.adapters import HTTPAdapter

from lungate.errors import LungateError
from lungate_gateway.settings import load
from lungate_gateway.web import attempts
from lungate_gateway.web.config import WebSettings
from tests.kit import forms
from tests.kit.browser import Browser
from tests.kit.certificates import issue
from tests.kit.needs import needs_program
from tests.kit.processes import ROOT, Process, free_port, listens
from tests.kit.web import DOCTOR, REFERENCE, Site, Visitor, words

CONFIG = """
daemon off; master_process off; pid {folder}/pid; error_log stderr;
events {{}}
http {{
    access_log {folder}/access.log;
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/other; uwsgi_temp_path {folder}/other; scgi_temp_path {folder}/other;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {tls.certificate}; ssl_certificate_key {tls.key};
        {location}
    }}
}}
"""
GUIDE = (ROOT / "docs/guides/web.md").read_text().partition("```nginx")[2].partition("```")[0]
BARE = "location / { proxy_pass http://127.0.0.1:8080; }"


@pytest.fixture
def tls(tmp_path):
    return issue(tmp_path, "nginx", trustme.CA())


@pytest.fixture
def nginx(tmp_path, tls):
    program = needs_program("nginx")

    @contextmanager
    def start(site, location, port=None):
        port = port or free_port()
        location = location.replace("http://127.0.0.1:8080", site.home.rstrip("/"))
        (tmp_path / "nginx.conf").write_text(CONFIG.format(folder=tmp_path, port=port, tls=tls, location=location))
        with Process(program, "-e", "stderr", "-c", tmp_path / "nginx.conf") as process:
            process.wait_for(lambda: listens(port))
            yield f"https://127.0.0.1:{port}/"

    return start


@pytest.fixture
def visitor_from(tls):
    def make(address, home):
        visitor, adapter = Visitor(home), HTTPAdapter()
        adapter.init_poolmanager(1, 1, source_address=(address, 0))
        visitor.http.mount(visitor.home, adapter)
        visitor.http.verify = str(tls.authority)
        return visitor

    return make


@pytest.fixture
def three_attempts(monkeypatch):
    monkeypatch.setattr(attempts, "_PER_ADDRESS", attempts.parse("3 per 15 minutes"))


def guess(visitor, count):
    """Each time it claims to be someone else."""
    statuses = []
    for number in range(count):
        visitor.http.headers["X-Forwarded-For"] = f"127.0.9.{number}"
        statuses.append(visitor.sign_in(f"nobody{number}@clinic.test").status_code)
    return statuses


def test_a_browser_screens_a_large_film_through_the_guides_proxy_under_a_path(nginx, client, tmp_path):
    (film := tmp_path / "IM000001").write_bytes(forms.dicom(forms.sample((2000, 1900))))
    home = f"https://127.0.0.1:{(port := free_port())}/lungate/"
    with (
        Site(tmp_path / "state", client, url=home) as site,
        nginx(site, GUIDE.replace("location /", "location /lungate/"), port),
        Browser(accept_any_certificate=True) as browser,
    ):
        browser.sign_in(home)
        assert "What to do next" in browser.submit(home, film=film, reference=REFERENCE, age=60)
        assert browser.current_url.startswith(f"{home}cases/")
        assert browser.one("#overlay").get_property("naturalWidth")
        assert REFERENCE in browser.submit(f"{home}cases", words=REFERENCE)
        assert [(cookie["secure"], cookie["path"]) for cookie in browser.get_cookies()] == [(True, "/lungate")]
        assert "signed out" in browser.press("#sign-out")
    assert REFERENCE not in (tmp_path / "access.log").read_text()


def test_forms_work_behind_a_proxy_with_no_settings_on_either_side(nginx, visitor_from, tmp_path):
    with Site(tmp_path / "state") as site, nginx(site, BARE) as home:
        visitor = visitor_from("127.0.0.1", home)
        visitor.sign_in()
        assert visitor.upload(b"a film").url.startswith(f"{home}cases/")


def test_each_caller_has_a_limit_of_its_own(nginx, visitor_from, three_attempts, tmp_path):
    with Site(tmp_path / "state") as site, nginx(site, GUIDE) as home:
        assert guess(visitor_from("127.0.0.2", home), 4) == [200, 200, 200, 429]
        answer = visitor_from("127.0.0.3", home).sign_in(DOCTOR)
        assert "Screen a film" in words(answer)
        assert "Secure" in answer.history[0].headers["Set-Cookie"]


@pytest.mark.parametrize(("proxies", "last"), [((), 429), ([ip_network("127.0.0.2")], 200)])
def test_only_a_named_proxy_is_believed(visitor_from, three_attempts, tmp_path, proxies, last):
    with Site(tmp_path / "state", trusted_proxies=proxies) as site:
        assert guess(visitor_from("127.0.0.2", site.home), 4)[-1] == last


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"host": "0.0.0.0"}, "off loopback"),
        ({"url": "clinic.test"}, "url"),
        ({"trusted_proxies": "nginx"}, "trusted.proxies"),
        ({"timezone": "Berlin"}, "timezone"),
        ({"keep_days": "0"}, "keep.days"),
    ],
)
def test_a_wrong_setting_is_named(flags, message):
    with pytest.raises(LungateError, match=message):
        load(WebSettings, "TEST_", None, flags)
