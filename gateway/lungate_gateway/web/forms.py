"""The page's forms. Flask-WTF adds the CSRF token to each."""

import secrets

from flask_wtf import FlaskForm
from flask_wtf.file import FileField, FileRequired
from wtforms import (
    BooleanField,
    EmailField,
    HiddenField,
    IntegerField,
    PasswordField,
    SearchField,
    SelectField,
    StringField,
)
from wtforms.validators import DataRequired, EqualTo, InputRequired, Length, NumberRange, Regexp

NOT_STATED = "Not stated"


def _trimmed(text: str | None) -> str:
    return (text or "").strip()


def _visible(text: str | None) -> str:
    """Pasted text often brings odd spaces and invisible marks, which would make one patient into two."""
    return " ".join("".join(each for each in text or "" if each.isprintable() or each.isspace()).split())


def _sign_in_email() -> EmailField:
    return EmailField("E-mail", [DataRequired(), Length(max=254)], [_trimmed], render_kw={"autocomplete": "username"})


def _new_password(label: str) -> PasswordField:
    checks = [InputRequired(), Length(12, 256, "A password needs from 12 to 256 characters.")]
    return PasswordField(
        label, checks, description="At least 12 characters.", render_kw={"autocomplete": "new-password"}
    )


def _current_password(label: str) -> PasswordField:
    return PasswordField(label, [InputRequired(), Length(max=256)], render_kw={"autocomplete": "current-password"})


# One plain address, with nothing that could add a recipient or a header. Hospitals use private domains.
_ADDRESS = Regexp(r"[A-Za-z0-9._%+'-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\Z", message="That is not an e-mail address.")


class ForgotPassword(FlaskForm):  # type: ignore[misc]
    email = _sign_in_email()


class SignIn(FlaskForm):  # type: ignore[misc]
    email = _sign_in_email()
    password = _current_password("Password")


class Register(FlaskForm):  # type: ignore[misc]
    name = StringField("Full name", [DataRequired(), Length(max=120)], [_trimmed], render_kw={"autocomplete": "name"})
    email = EmailField(
        "E-mail", [DataRequired(), Length(max=254), _ADDRESS], [_trimmed], render_kw={"autocomplete": "email"}
    )
    password = _new_password("Password")
    terms = BooleanField("I accept these terms", [DataRequired("Accept the terms to register.")])


class ResetPassword(FlaskForm):  # type: ignore[misc]
    password = _new_password("New password")
    again = PasswordField(
        "New password again",
        [InputRequired(), EqualTo("password", "The two passwords differ.")],
        render_kw={"autocomplete": "new-password"},
    )


class ChangePassword(ResetPassword):
    current = _current_password("Current password")


class Upload(FlaskForm):  # type: ignore[misc]
    nonce = HiddenField(default=secrets.token_hex)  # tells a form that was sent twice from one that was filled in twice
    film = FileField(
        "Chest X-ray",
        [FileRequired("Choose a file.")],
        description="A frontal view, as DICOM, or as a picture such as PNG or JPEG.",
    )
    reference = StringField(
        "Patient reference",
        [DataRequired("Enter a reference, such as the record number."), Length(max=64)],
        [_visible],
        description="Such as the record number. Use the same one each time, and the films will be compared.",
        render_kw={"spellcheck": "false"},  # some browsers check spelling on a server
    )
    age = IntegerField(
        "Age in years",
        [InputRequired("Enter the age."), NumberRange(0, 120, "Enter a whole number from 0 to 120.")],
        description="When the film was taken.",
    )
    sex = SelectField(
        "Sex",
        choices=[NOT_STATED, "Female", "Male", "Other"],
        default=NOT_STATED,
        description="The models do not use it.",
    )
    confirmed = BooleanField("This is the right patient's file, so screen it anyway")


class Search(FlaskForm):  # type: ignore[misc]
    words = SearchField(
        "Patient reference or case code", [Length(max=64)], [_visible], render_kw={"spellcheck": "false"}
    )
