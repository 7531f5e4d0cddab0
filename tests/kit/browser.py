"""Chromium, which can reach nothing but loopback."""

import os

from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.kit.needs import needs_program
from tests.kit.processes import until
from tests.kit.web import NURSE, PASSWORD

_FLAGS = [
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
    "no-proxy-server",
    "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_HAS_ANSWERED = """
    const has = (selector) => Boolean(document.querySelector(selector));
    const isRefused = has('#upload fieldset:enabled') && has('#upload [role=alert]:not([hidden])');
    return document.readyState == 'complete' && (has('main:not([data-old])') || isRefused);
"""


class Browser(webdriver.Chrome):
    def __init__(self, *, accept_any_certificate=False):
        options = webdriver.ChromeOptions()
        options.binary_location = needs_program("chromium")
        options.accept_insecure_certs = accept_any_certificate
        for flag in [*_FLAGS, *(["no-sandbox"] if os.geteuid() == 0 else [])]:
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(needs_program("chromedriver")))

    def one(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.find_elements(By.CSS_SELECTOR, selector)

    def text(self, selector="body"):
        """What is shown. It is read in one step, since a script may replace the element."""
        return self.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def value(self, name):
        return self.one(f"#{name}").get_property("value")

    def fill(self, **values):
        for name, value in values.items():
            field = self.one(f"#{name}")
            if value is True:
                field.click()
                continue
            if field.tag_name != "select":
                field.clear()
            field.send_keys(str(value))

    def press(self, selector="#submit"):
        """Waits for the next page, or for the upload's form to come back, and gives its text."""
        self.execute_script("document.querySelector('main').dataset.old = true")
        self.one(selector).click()
        until(lambda: self.execute_script(_HAS_ANSWERED))
        return self.text()

    def submit(self, url, **values):
        self.get(url)
        self.fill(**values)
        return self.press()

    def sign_in(self, home, email=NURSE, password=PASSWORD):
        return self.submit(f"{home}sign-in", email=email, password=password)

    def resize(self, width, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def show_as(self, media):
        """An empty name leaves it to the browser again."""
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
