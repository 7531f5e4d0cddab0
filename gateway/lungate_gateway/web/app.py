"""The page as a Flask application, with the guards that every request passes."""

import io
from typing import IO, Any

import flask
import flask_login
from flask.typing import ResponseReturnValue
from flask_wtf import CSRFProtect
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException

from lungate.client import Client
from lungate.results import study_wording, wording
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.attempts import Attempts
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.pages.cases import add_cases
from lungate_gateway.web.pages.passwords import add_passwords
from lungate_gateway.web.pages.signin import add_sign_in
from lungate_gateway.web.pages.upload import TOO_LARGE, add_upload
from lungate_gateway.web.proxy import BehindProxy
from lungate_gateway.web.sessions import add_sessions

_PUBLIC = {"static", "register", "registered", "sign_in", "sign_out", "forgot_password", "reset_password"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _InMemory(flask.Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        """Werkzeug's hook for where uploads go. Its own puts large ones on disk."""
        return io.BytesIO()


def make_app(settings: WebSettings, accounts: Accounts, cases: Cases, client: Client, mailer: Mailer) -> flask.Flask:
    app = flask.Flask(__package__)
    app.request_class = _InMemory
    app.wsgi_app = BehindProxy(app.wsgi_app, settings)  # type: ignore[method-assign]
    app.url_map.merge_slashes = False  # its redirect would name the Host header
    app.config.update(
        WTF_CSRF_TIME_LIMIT=None,
        WTF_CSRF_SSL_STRICT=False,  # it compares the Referer with the Host, which a proxy may rewrite
        MAX_CONTENT_LENGTH=2**16,
    )
    app.jinja_env.globals |= {"settings": settings, "wording": wording, "study_wording": study_wording}

    # These run in order. Only someone who is signed in gets as far as having a large body read, by the CSRF check.
    app.before_request(_guard)
    add_upload(app, settings, cases, client, mailer)
    CSRFProtect(app)

    attempts = Attempts(accounts)
    add_sessions(app, settings, accounts)
    add_sign_in(app, settings, accounts, attempts)
    add_passwords(app, settings, accounts, attempts, mailer)
    add_cases(app, settings, cases, mailer)
    app.register_error_handler(HTTPException, _explain)
    app.after_request(_protect)
    return app


def _guard() -> ResponseReturnValue | None:
    request = flask.request
    if request.method == "POST" and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        flask.abort(403, "That form was sent from another site.")
    if request.endpoint and request.endpoint not in _PUBLIC and not flask_login.current_user.is_authenticated:
        return flask.current_app.login_manager.unauthorized()  # type: ignore[attr-defined]
    return None


def _explain(error: HTTPException) -> ResponseReturnValue:
    if isinstance(error, CSRFError) and flask.request.endpoint == "upload":
        # The form may be the last user's, so nothing of it comes back.
        flask.flash("That form was from an earlier session, so the film was not screened. Fill it in again.", "error")
        return flask.redirect(flask.url_for("upload"), 303)
    if isinstance(error, CSRFError):
        words = "The form has expired, so nothing was done. Open it again."
    elif error.code == 413:
        words = TOO_LARGE
    else:
        words = error.description or ""
    return flask.render_template("error.html", words=words, status=error.code), error.code or 500


def _protect(response: flask.Response) -> flask.Response:
    response.headers.update(_HEADERS)
    if flask.request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
