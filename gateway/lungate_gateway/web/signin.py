"""Registering, signing in and signing out."""

from dataclasses import dataclass

import flask
import flask_login
from flask.typing import ResponseReturnValue
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from lungate_gateway.web.accounts import Account, Accounts, normalise_email
from lungate_gateway.web.forms import Register, SignIn

_PER_ACCOUNT, _PER_ADDRESS = parse("5 per 15 minutes"), parse("60 per 15 minutes")  # a clinic shares one address
_TOO_MANY = "Too many attempts. Try again in 15 minutes."


@dataclass
class User(flask_login.UserMixin):  # type: ignore[misc]
    account: Account

    def get_id(self) -> str:
        return self.account.session


def add_sign_in(app: flask.Flask, accounts: Accounts) -> None:
    limiter = MovingWindowRateLimiter(MemoryStorage())
    manager = flask_login.LoginManager(app)

    def load_user(session: str) -> User | None:
        account = accounts.by_session(session)
        return User(account) if account else None

    manager.user_loader(load_user)
    manager.unauthorized_handler(lambda: flask.redirect(flask.url_for("sign_in")))

    @app.route("/register", methods=["GET", "POST"])
    def register() -> ResponseReturnValue:
        if not (form := Register()).validate_on_submit():
            return flask.render_template("register.html", form=form)
        if not limiter.hit(_PER_ADDRESS, str(flask.request.remote_addr)):
            flask.abort(429, _TOO_MANY)
        accounts.register(form.name.data, form.email.data, form.password.data)
        flask.flash("Thank you. You can sign in once an operator has approved the account.")
        return flask.redirect(flask.url_for("sign_in"))

    @app.route("/sign-in", methods=["GET", "POST"])
    def sign_in() -> ResponseReturnValue:
        if (form := SignIn()).validate_on_submit():
            email = normalise_email(form.email.data)
            if not (limiter.hit(_PER_ADDRESS, str(flask.request.remote_addr)) and limiter.hit(_PER_ACCOUNT, email)):
                flask.abort(429, _TOO_MANY)
            if account := accounts.check(email, form.password.data):
                limiter.clear(_PER_ACCOUNT, email)
                if account.approved:
                    flask.session.clear()
                    flask_login.login_user(User(account))
                    return flask.redirect(flask.url_for("upload"))
            flask.flash(
                "This account is waiting for an operator's approval." if account else "Wrong e-mail or password."
            )
        return flask.render_template("sign_in.html", form=form)

    @app.post("/sign-out")
    def sign_out() -> ResponseReturnValue:
        if flask_login.current_user.is_authenticated:
            accounts.sign_out(flask_login.current_user.account.email)
        flask.session.clear()
        return flask.redirect(flask.url_for("sign_in"))
