"""Changing a password, and resetting one that is forgotten."""

import logging
from datetime import timedelta

import flask
from flask.typing import ResponseReturnValue

from lungate_gateway.observability.logs import fields
from lungate_gateway.web.accounts import Account, Accounts
from lungate_gateway.web.attempts import Attempts
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import ChangePassword, ForgotPassword, ResetPassword
from lungate_gateway.web.letters import reset_letter
from lungate_gateway.web.mail import Mailer
from lungate_gateway.web.sessions import current_account, start_session

log = logging.getLogger(__name__)


def reset_link(settings: WebSettings, accounts: Accounts, account: Account, lifetime: timedelta) -> str:
    """The token is not in the path, which Flask logs with an error."""
    return settings.link(f"/reset?token={accounts.start_reset(account, lifetime)}")


def add_passwords(
    app: flask.Flask, settings: WebSettings, accounts: Accounts, attempts: Attempts, mailer: Mailer
) -> None:
    def mail_link(email: str) -> None:
        """In the background, so that the answer's time does not tell who has an account."""
        account = accounts.by_email(email)
        if account and account.approved:  # or anyone could register a stranger's address, and have it sent mail
            mailer.send(account.email, reset_letter(reset_link(settings, accounts, account, timedelta(hours=1))))

    @app.route("/forgot", methods=["GET", "POST"])
    def forgot_password() -> ResponseReturnValue:
        form = ForgotPassword() if settings.smtp and settings.url else None
        if not (form and form.validate_on_submit()):
            return flask.render_template("forgot.html", form=form)
        attempts.count_reset(form.email.data)
        mailer.in_background(mail_link, form.email.data)
        flask.flash(
            "If that address has an approved account, a link is on its way to it. "
            f"If none arrives, ask {settings.contact}."
        )
        return flask.redirect(flask.url_for("sign_in"), 303)

    @app.route("/reset", methods=["GET", "POST"])
    def reset_password() -> ResponseReturnValue:
        """Opening the link does not use it up, since mail filters open links."""
        token = flask.request.args.get("token", "")
        if account := accounts.by_reset_token(token):
            if not (form := ResetPassword()).validate_on_submit():
                return flask.render_template("reset.html", form=form, email=account.email)
            if accounts.finish_reset(token, form.password.data):
                log.info("password reset", extra=fields(account=account.email))
                flask.session.clear()
                flask.flash("Your new password is set. Sign in with it.")
                return flask.redirect(flask.url_for("sign_in"), 303)
        flask.flash("That link has expired, or has been used already. Ask for a new one.", "error")
        return flask.redirect(flask.url_for("forgot_password"), 303)

    @app.route("/password", methods=["GET", "POST"])
    def change_password() -> ResponseReturnValue:
        if (form := ChangePassword()).validate_on_submit():
            if account := attempts.check_password(current_account().email, form.current.data):
                accounts.change_password(account, form.password.data)
                log.info("password changed", extra=fields(account=account.email))
                start_session(accounts.by_email(account.email) or account)
                flask.flash("Your password is changed, and any other device is signed out.")
                return flask.redirect(flask.url_for("upload"), 303)
            form.current.errors.append("That is not your current password.")
        return flask.render_template("password.html", form=form)
