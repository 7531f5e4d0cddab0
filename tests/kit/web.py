"""The web page without a browser: its accounts, someone who visits it, and the page itself in this process."""

import threading
from contextlib import ExitStack
from dataclasses import replace
from urllib.parse import urljoin

import numpy as np
import requests
from argon2 import PasswordHasher
from bs4 import BeautifulSoup

from lungate.results.film import PictureKind
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.app import make_app
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.server import listen
from tests.kit import forms
from tests.kit.results import with_opacity

NURSE, DOCTOR, PASSWORD = "nurse@clinic.test", "doctor@clinic.test", "a long enough password"
REFERENCE = "MRN-Okafor-4471"


def add_accounts(folder):
    accounts = Accounts(folder)
    accounts._hasher = PasswordHasher(time_cost=1, memory_cost=8, parallelism=1)  # so that tests are quick
    for email in (NURSE, DOCTOR):
        accounts.register("Someone", email, PASSWORD)
        accounts.approve(email)
    return accounts


def html(response):
    return BeautifulSoup(response.text, "html.parser")


def words(response, selector="main"):
    return " ".join(html(response).select_one(selector).get_text().split())


def stored_bytes(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


class Visitor:
    """It keeps its cookies and follows redirects, as a browser without scripts would."""

    def __init__(self, home):
        self.home, self.http = f"{home.rstrip('/')}/", requests.Session()
        self.http.trust_env = False

    def get(self, path="", **options):
        return self.http.get(urljoin(self.home, path), timeout=60, **options)

    def post(self, path, values, **options):
        return self.http.post(urljoin(self.home, path), values, timeout=60, **options)

    def hidden_fields(self, path=""):
        return {field["name"]: field["value"] for field in html(self.get(path)).select("input[type=hidden]")}

    def submit(self, path, **values):
        return self.post(path, self.hidden_fields(path) | values)

    def sign_in(self, email=NURSE, password=PASSWORD):
        return self.submit("sign-in", email=email, password=password)

    def upload(self, file, *, form=None, name="IM000001", **typed):
        """`form` is the hidden fields of one that was opened earlier."""
        values = (form or self.hidden_fields()) | {"reference": REFERENCE, "age": 60, "sex": "Female"} | typed
        return self.post("", values, files={"film": (name, file)})


class Site(ExitStack):
    """The page, with two accounts. Without a gateway's `client`, every film gets the result in `answer`."""

    def __init__(self, folder, client=None, **options):
        super().__init__()
        self.answer = with_opacity(2, 1)
        self.settings = WebSettings(state=folder, port=0, **options)
        self.accounts, self.cases = add_accounts(folder), Cases(folder, self.settings.keep)
        self.mailer = self.enter_context(Mailer(self.settings))
        self.app = make_app(self.settings, self.accounts, self.cases, client or self, self.mailer)
        server = listen(self.settings, self.app)
        server.expiration_interval = 0.02  # or stopping takes half a second
        threading.Thread(target=server.serve).start()
        self.callback(server.stop)
        self.home = f"http://127.0.0.1:{server.bind_addr[1]}/"

    def screen(self, request, timeout):
        picture = forms.png(np.full((64, 64), 128, np.uint8))
        return replace(self.answer, pictures=dict.fromkeys([PictureKind.OVERLAY, PictureKind.PREVIEW], picture))

    def visitor(self):
        return Visitor(self.home)

    def signed_in(self, email=NURSE):
        visitor = self.visitor()
        assert "Screen a film" in words(visitor.sign_in(email))
        return visitor
