"""The form that takes a film. Whatever goes wrong, it comes back as it was filled in."""

import logging
import sqlite3
import threading
from dataclasses import replace

import flask
import grpc
from flask.typing import ResponseReturnValue

from lungate.client import Client, GatewayError
from lungate.limits import MAX_BYTES, MAX_MESSAGE
from lungate.results.wording import NO_RESULT
from lungate_gateway.observability.logs import fields
from lungate_gateway.web.case import Case, Details, MailState
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import Upload
from lungate_gateway.web.letters import mail_result
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.screening import Submission, as_jpeg, screen
from lungate_gateway.web.sessions import current_account

log = logging.getLogger(__name__)

TOO_LARGE = f"That is too large. A film may have {MAX_BYTES // 2**20} MB."
_MAX_UPLOADS = 8  # each is held in memory


def add_upload(app: flask.Flask, settings: WebSettings, cases: Cases, client: Client, mailer: Mailer) -> None:
    slots = threading.Semaphore(_MAX_UPLOADS)

    def not_screened(cause: str) -> str:
        return f"{cause}, so the film was not screened. Try again shortly. If it goes on, tell {settings.contact}."

    @app.before_request
    def take_slot() -> None:
        if (flask.request.endpoint, flask.request.method) == ("upload", "POST"):
            flask.request.max_content_length = MAX_MESSAGE
            flask.g.holds_upload_slot = slots.acquire(timeout=settings.timeout_seconds)
            if not flask.g.holds_upload_slot:
                flask.abort(503, not_screened("The page is busy"))

    @app.teardown_request
    def release_slot(_: BaseException | None) -> None:
        if flask.g.pop("holds_upload_slot", False):
            slots.release()

    @app.after_request
    def leave_redirect_to_script(response: flask.Response) -> flask.Response:
        """The page's script would follow a redirect unseen, and use up the messages of the page behind it."""
        if response.location and "X-Requested-With" in flask.request.headers and flask.request.endpoint == "upload":
            response.status_code = 200
        return response

    def make_case(submission: Submission, previous: Case | None) -> str | None:
        """Gives the reason, if the film gets no score."""
        account = current_account()
        case = screen(submission, previous, client, settings.timeout_seconds)
        result = case.result
        audit = {"account": account.email, "outcome": result.outcome, "release": result.release}
        if not result.scores:
            log.info("audit", extra=fields(**audit, reason_code=result.reason_code))
            return f"{result.summary} {NO_RESULT}"
        case = replace(case, mail=MailState.SENDING if settings.smtp else MailState.NONE)
        # A double click sends the form twice at once, and only one of the two is added.
        if cases.add(account, case, {kind: as_jpeg(png) for kind, png in result.pictures.items()}):
            log.info("audit", extra=fields(case=case.code, **audit))
            if settings.smtp:
                mailer.in_background(mail_result, case, account, cases, mailer, settings)
        return None

    @app.route("/", methods=["GET", "POST"])
    def upload() -> ResponseReturnValue:
        form = Upload()

        def show(status: int, **context: object) -> ResponseReturnValue:
            limits = {"max_bytes": MAX_BYTES, "too_large": TOO_LARGE}
            return flask.render_template("upload.html", form=form, **limits, **context), status

        if not form.validate_on_submit():
            return show(422 if form.errors else 200)
        typed = Details(form.reference.data, form.age.data, form.sex.data, form.film.data.filename[:255])
        submission = Submission(form.film.data.read(), typed, form.nonce.data or "", settings.timezone)
        previous = cases.previous(current_account(), typed.reference, submission.study, submission.taken)
        contradictions = submission.details(previous).contradictions
        if contradictions and not form.confirmed.data:
            return show(422, contradictions=contradictions)
        try:
            if not cases.get(current_account(), submission.code) and (refusal := make_case(submission, previous)):
                return show(422, problem=refusal)
        except GatewayError as error:
            log.error("the gateway failed", extra=fields(cause=str(error)))
            is_late = error.code is grpc.StatusCode.DEADLINE_EXCEEDED
            state = f"gave no answer in {settings.timeout_seconds:g} seconds" if is_late else "is busy or down"
            return show(503, problem=not_screened(f"The screening service {state}"))
        except sqlite3.OperationalError as error:
            log.error("the case was not stored", extra=fields(cause=str(error)))
            return show(503, problem=f"The result could not be stored, so there is no case. Tell {settings.contact}.")
        return flask.redirect(flask.url_for("case", code=submission.code), 303)
