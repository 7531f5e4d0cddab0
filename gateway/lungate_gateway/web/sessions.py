"""Who is signed in."""

import time
from dataclasses import dataclass
from datetime import timedelta

import flask
import flask_login
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue

from lungate_gateway.web.accounts import Account, Accounts
from lungate_gateway.web.config import WebSettings

LIFETIME = timedelta(hours=12)


@dataclass
class _User(flask_login.UserMixin):  # type: ignore[misc]
    account: Account

    def get_id(self) -> str:
        return self.account.session


class _Cookies(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: flask.Flask) -> bool:
        return app.config["SESSION_COOKIE_SECURE"] or flask.request.is_secure


def add_sessions(app: flask.Flask, settings: WebSettings, accounts: Accounts) -> None:
    app.session_interface = _Cookies()
    app.config.update(
        SECRET_KEY=accounts.cookie_key(),
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=settings.url is not None and settings.url.scheme == "https",
        SESSION_COOKIE_PATH=settings.url and (settings.url.path or "").rstrip("/"),
    )

    def load_user(session: str) -> _User | None:
        if time.time() - flask.session.get("started", 0) > LIFETIME.total_seconds():
            return None
        account = accounts.by_session(session)
        return _User(account) if account else None

    def ask_to_sign_in() -> ResponseReturnValue:
        if flask.request.method == "POST":
            lost = "the film was not screened" if flask.request.endpoint == "upload" else "that was not done"
            flask.flash(f"Your session had ended, so {lost}. Sign in, and try again.", "error")
        return flask.redirect(flask.url_for("sign_in", case=(flask.request.view_args or {}).get("code")))

    manager = flask_login.LoginManager(app)
    manager.user_loader(load_user)
    manager.unauthorized_handler(ask_to_sign_in)


def start_session(account: Account) -> None:
    """Forms that were opened before it are no longer accepted."""
    flask.session.clear()
    flask.session["started"] = time.time()
    flask_login.login_user(_User(account))


def current_account() -> Account:
    return flask_login.current_user.account
