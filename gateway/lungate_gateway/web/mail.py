"""The result by e-mail. It has a case reference, and nothing of the patient: no picture, file name, age or sex."""

import smtplib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from lungate.channels import is_loopback
from lungate.results.film import Result
from lungate.results.wording import DISCLAIMER, figures, summary_without_age
from lungate_gateway.web.config import WebSettings


def send_result(settings: WebSettings, to: str, case: str, result: Result) -> None:
    """Raises `OSError`, of which SMTP's errors are a kind."""
    scores = result.scores
    assert settings.smtp and scores
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = settings.smtp_from, to, f"Lungate result for case {case}"
    message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain="lungate")
    paragraphs = (
        f"Case {case}: {summary_without_age(scores, result.notices)}",
        "" if scores.doubts else " ".join(figures(scores)),
        "\n".join(scores.limits),
        f"{DISCLAIMER}\nRelease {result.release}.",
    )
    message.set_content("\n\n".join(filter(None, paragraphs)))
    with _connect(settings.smtp) as smtp:
        if settings.smtp_password_file:
            smtp.login(settings.smtp_user, settings.smtp_password_file.read_text("utf-8-sig").strip())
        smtp.send_message(message)


@contextmanager
def _connect(address: str) -> Iterator[smtplib.SMTP]:
    host, _, port = address.rpartition(":")
    host, tls = host.strip("[]"), ssl.create_default_context()
    if port == "465":
        with smtplib.SMTP_SSL(host, 465, "localhost", timeout=10, context=tls) as smtp:
            yield smtp
    else:
        with smtplib.SMTP(host, int(port), "localhost", timeout=10) as plain:
            if not is_loopback(host):
                plain.starttls(context=tls)
            yield plain
