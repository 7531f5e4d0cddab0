"""The page's three forms. Flask-WTF adds the CSRF token to each."""

from flask_wtf import FlaskForm
from flask_wtf.file import FileField, FileRequired
from wtforms import BooleanField, EmailField, IntegerField, PasswordField, SelectField, StringField
from wtforms.validators import DataRequired, InputRequired, Length, NumberRange, Regexp


def _trimmed(text: str | None) -> str:
    return (text or "").strip()


# One plain address, with nothing that could add a recipient or a header. Hospitals use private domains.
_ADDRESS = Regexp(r"[A-Za-z0-9._%+'-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*\Z", message="That is not an e-mail address.")


class SignIn(FlaskForm):  # type: ignore[misc]
    email = EmailField("E-mail", [DataRequired(), Length(max=254)], [_trimmed], render_kw={"autocomplete": "username"})
    password = PasswordField(
        "Password", [InputRequired(), Length(max=256)], render_kw={"autocomplete": "current-password"}
    )


class Register(FlaskForm):  # type: ignore[misc]
    name = StringField("Full name", [DataRequired(), Length(max=120)], [_trimmed], render_kw={"autocomplete": "name"})
    email = EmailField(
        "E-mail", [DataRequired(), Length(max=254), _ADDRESS], [_trimmed], render_kw={"autocomplete": "email"}
    )
    password = PasswordField(
        "Password",
        [InputRequired(), Length(12, 256)],
        description="At least 12 characters.",
        render_kw={"autocomplete": "new-password"},
    )
    terms = BooleanField("I accept these terms", [DataRequired("Accept the terms to register.")])


class Upload(FlaskForm):  # type: ignore[misc]
    film = FileField(
        "Chest X-ray",
        [FileRequired("Choose a file.")],
        description="A frontal view, as DICOM, or as a picture such as PNG or JPEG.",
    )
    age = IntegerField("Age in years", [InputRequired(), NumberRange(0, 120)])
    sex = SelectField(
        "Sex",
        choices=["Not stated", "Female", "Male", "Other"],
        description="Shown with the result. The models do not use it.",
    )
