"""The page's two e-mails. Neither has anything of the patient: no reference, picture, file name, age or sex."""

from lungate.results import study_wording, wording
from lungate_gateway.web.accounts import Account
from lungate_gateway.web.case import Case, MailState
from lungate_gateway.web.cases import Cases
from lungate_gateway.web.config import WebSettings
from lungate_gateway.web.mail import Letter, Mailer


def mail_result(case: Case, owner: Account, cases: Cases, mailer: Mailer, settings: WebSettings) -> None:
    """Sends it, and records with the case how that went."""
    state = MailState.FAILED
    try:
        if mailer.send(owner.email, result_letter(case, settings)):
            state = MailState.SENT
    finally:
        cases.move_mail(owner, case.code, MailState.SENDING, state)


def result_letter(case: Case, settings: WebSettings) -> Letter:
    result, scores = case.result, case.result.scores
    assert scores
    summary = wording.summary_without_age(scores, result.notices)
    if case.comparison and case.comparison.change.direction:
        summary = f"{summary} {study_wording.change(case.comparison.change)}"
    where = f"open {settings.link(f'/cases/{case.code}')}" if settings.url else "search the page for its code."
    paragraphs = (
        summary,
        wording.DETAILS_DIFFER if case.details.contradictions else "",
        " ".join(wording.next_steps(scores, result.notices)),
        f"This is case {case.code}, of {settings.local_time(case.created)}.\nTo see whose it is, {where}",
        "" if scores.doubts else " ".join(wording.figures(scores)),
        "\n".join(scores.limits),
        f"{wording.DISCLAIMER}\nRelease {result.release}.",
    )
    return Letter(f"Lungate result for case {case.code}", "\n\n".join(filter(None, paragraphs)))


def reset_letter(link: str) -> Letter:
    paragraphs = (
        "Someone asked to reset the password of your Lungate account. To choose a new one, open this link:",
        link,
        "It works once, within an hour. If you did not ask for it, do nothing, and your password stays as it is.",
    )
    return Letter("Reset your Lungate password", "\n\n".join(paragraphs))
