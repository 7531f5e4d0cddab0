"""Registering, signing in and signing out."""

import flask
import flask_login
from flask.typing import ResponseReturnValue

from lungate_gateway.web.accounts import Accounts
from lungate_gateway.web.attempts import Attempts
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.forms import Register, SignIn
from lungate_gateway.web.sessions import current_account, start_session


def add_sign_in(app: flask.Flask, settings: WebSettings, accounts: Accounts, attempts: Attempts) -> None:
    @app.route("/register", methods=["GET", "POST"])
    def register() -> ResponseReturnValue:
        if not (form := Register()).validate_on_submit():
            return flask.render_template("register.html", form=form)
        attempts.count()
        accounts.register(form.name.data, form.email.data, form.password.data)
        return flask.redirect(flask.url_for("registered"), 303)

    @app.get("/registered")
    def registered() -> ResponseReturnValue:
        return flask.render_template("registered.html")

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        if (form := SignIn()).validate_on_submit():
            account = attempts.check_password(form.email.data, form.password.data)
            if not account:
                flask.flash("Wrong e-mail or password.", "error")
            elif not account.approved:
                flask.flash(f"This account is waiting for approval. Ask {settings.contact}.", "error")
            else:
                start_session(account)
                code = flask.request.args.get("case")  # from a link in an e-mail
                return flask.redirect(flask.url_for("case", code=code) if code else flask.url_for("upload"), 303)
        return flask.render_template("sign_in.html", form=form)

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        if flask_login.current_user.is_authenticated:
            accounts.sign_out(current_account().email)
        flask.session.clear()
        flask.flash("You have signed out.")
        return flask.redirect(flask.url_for("sign_in"), 303)
