"""An account's cases: the list, each case, and its pictures."""

import logging
import secrets
import threading

import flask
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from lungate_gateway.observability.logs import fields
from lungate_gateway.web.case import Case, MailState
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import Search
from lungate_gateway.web.letters import mail_result
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.sessions import current_account

log = logging.getLogger(__name__)

PAGE_SIZE = 25
_LAST_PAGE = 10**6
_SEARCHES_KEPT = 1000


class _Searches:
    """What people have searched for, in memory alone.

    The words may name a patient, so a URL has a random key in their place. Back and Reload then work as usual.
    """

    def __init__(self) -> None:
        self._words: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def remember(self, words: str) -> str:
        key = secrets.token_urlsafe(9)
        with self._lock:
            self._words[current_account().session, key] = words
            if len(self._words) > _SEARCHES_KEPT:
                del self._words[next(iter(self._words))]
        return key

    def recall(self, key: str) -> str:
        return self._words.get((current_account().session, key), "")


def _no_such_case() -> NotFound:
    """The same for every cause, so that it does not tell which codes exist."""
    return NotFound("You have no such case. It may have expired or been deleted, or belong to another account.")


def add_cases(app: flask.Flask, settings: WebSettings, cases: Cases, mailer: Mailer) -> None:
    searches = _Searches()

    def find(code: str) -> Case:
        if found := cases.get(current_account(), code):
            return found
        raise _no_such_case()

    @app.route("/cases", methods=["GET", "POST"])
    def case_list() -> ResponseReturnValue:
        key = flask.request.args.get("search")
        words = searches.recall(key or "")
        if (form := Search(words=words)).validate_on_submit():
            key = searches.remember(form.words.data) if form.words.data else None
            return flask.redirect(flask.url_for("case_list", search=key), 303)
        page = min(max(1, flask.request.args.get("page", 1, int)), _LAST_PAGE)
        found = cases.recent(current_account(), PAGE_SIZE + 1, skip=(page - 1) * PAGE_SIZE, words=words)
        paging = {"page": page, "has_more": len(found) > PAGE_SIZE, "search": key if words else None}
        return flask.render_template("cases.html", form=form, cases=found[:PAGE_SIZE], **paging)

    @app.get("/cases/<code>")
    def case(code: str) -> ResponseReturnValue:
        return flask.render_template("case.html", case=find(code))

    @app.get("/cases/<code>/<kind>.jpg")
    def picture(code: str, kind: str) -> ResponseReturnValue:
        if jpeg := cases.picture(current_account(), code, kind):
            return flask.Response(jpeg, mimetype="image/jpeg")
        raise _no_such_case()

    @app.post("/cases/<code>/mail")
    def mail_again(code: str) -> ResponseReturnValue:
        account, found = current_account(), find(code)
        if settings.smtp and cases.move_mail(account, code, MailState.FAILED, MailState.SENDING):
            mailer.in_background(mail_result, found, account, cases, mailer, settings)
        return flask.redirect(flask.url_for("case", code=code), 303)

    @app.post("/cases/<code>/delete")
    def delete_case(code: str) -> ResponseReturnValue:
        if not cases.delete(current_account(), code):
            raise _no_such_case()
        log.info("case deleted", extra=fields(case=code, account=current_account().email))
        flask.flash(f"Case {code} is deleted.")
        return flask.redirect(flask.url_for("case_list"), 303)
