"""The page. A result exists only in the response to its own upload, so there is none for another person to ask for."""

import base64
import io
import logging
import secrets
import threading
from datetime import timedelta
from typing import IO, Any

import flask
import flask_login
from flask.typing import ResponseReturnValue
from flask_wtf import CSRFProtect
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException

from lungate.client import Client, GatewayError
from lungate.limits import MAX_BYTES, MAX_MESSAGE
from lungate.results.film import PictureKind, Request, Result
from lungate.results.wording import DISCLAIMER, finding_figures, label, sentence, verdict
from lungate_gateway.observability.logs import fields
from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import Upload
from lungate_gateway.web.mail import send_result
from lungate_gateway.web.signin import add_sign_in

log = logging.getLogger(__name__)

_MAX_UPLOADS = 8  # each is held in memory
_BUSY = "The screening service is busy or down, so the film was not screened. Try again shortly."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _InMemory(flask.Request):
    def _get_file_stream(self, *_: Any, **__: Any) -> IO[bytes]:
        """Werkzeug's hook for where uploads go. Its own puts large ones on disk."""
        return io.BytesIO()


def make_app(settings: WebSettings, accounts: Accounts, client: Client) -> flask.Flask:
    app = flask.Flask(__package__)
    app.request_class = _InMemory
    app.config.update(
        SECRET_KEY=accounts.cookie_key(),
        SESSION_COOKIE_SAMESITE="Lax",
        SESSION_COOKIE_SECURE=bool(settings.tls_cert),
        PERMANENT_SESSION_LIFETIME=timedelta(hours=12),  # also the most that a browser's session cookie is honoured
        WTF_CSRF_TIME_LIMIT=None,
        MAX_CONTENT_LENGTH=2**16,
    )
    app.jinja_env.globals |= {"notice": DISCLAIMER, "verdict": verdict, "finding_figures": finding_figures}
    app.jinja_env.filters |= {"sentence": sentence, "label": label}

    upload_slots = threading.Semaphore(_MAX_UPLOADS)

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        """Before the CSRF check reads the body: only someone signed in may send a large one."""
        if flask.request.endpoint == "upload":
            if not flask_login.current_user.is_authenticated:
                return flask.redirect(flask.url_for("sign_in"))
            flask.request.max_content_length = MAX_MESSAGE
            if flask.request.method == "POST":
                flask.g.holds_upload_slot = upload_slots.acquire(timeout=30)
                if not flask.g.holds_upload_slot:
                    flask.abort(503, _BUSY)
        return None

    @app.teardown_request
    def release_upload_slot(_: BaseException | None) -> None:
        if flask.g.pop("holds_upload_slot", False):
            upload_slots.release()

    CSRFProtect(app)
    add_sign_in(app, accounts)

    @app.route("/", methods=["GET", "POST"])
    def upload() -> ResponseReturnValue:
        if not (form := Upload()).validate_on_submit():
            return flask.render_template("upload.html", form=form)
        try:
            result = client.screen(Request(form.film.data.read(), age=form.age.data, pictures=(PictureKind.OVERLAY,)))
        except GatewayError as error:
            log.error("the gateway failed", extra=fields(cause=str(error)))
            flask.flash(_BUSY)
            return flask.render_template("upload.html", form=form), 503
        case, email = f"{secrets.token_hex(2)}-{secrets.token_hex(2)}".upper(), flask_login.current_user.account.email
        log.info("audit", extra=fields(case=case, account=email, outcome=result.outcome, release=result.release))
        overlay = base64.b64encode(result.pictures.get(PictureKind.OVERLAY, b"")).decode()
        mailed = _mail(settings, email, case, result)
        return flask.render_template("result.html", form=form, result=result, case=case, overlay=overlay, mailed=mailed)

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> ResponseReturnValue:
        if isinstance(error, CSRFError):
            words = "The form has expired. Open it again."
        elif error.code == 413:
            words = f"That is too large. A film may have {MAX_BYTES // 2**20} MB."
        else:
            words = error.description or ""
        return flask.render_template("error.html", words=words), error.code or 500

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _mail(settings: WebSettings, email: str, case: str, result: Result) -> bool | None:
    """None if there was nothing to send, or nowhere to send it."""
    if not (settings.smtp and result.scores):
        return None
    try:
        send_result(settings, email, case, result)
    except OSError:
        log.exception("the e-mail was not sent", extra=fields(case=case))
        return False
    return True
