"""A result in sentences. The table, the page, the e-mail and the DICOM objects all take their words from here."""

from collections.abc import Sequence

from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Outcome, Reason
from lungate.results.scores import Decision, FindingDecision, Scores

DISCLAIMER = "Research software, not a medical device. A result is no diagnosis."

_NOTICES = {
    NoticeCode.CLASSIFIERS_DISAGREE: "the classifiers disagree",
    NoticeCode.UNLIKE_TRAINING_FILMS: "the film is unlike those that the models learned from",
    NoticeCode.AGE_OUT_OF_RANGE: (
        "the patient's age is outside the release's range of {youngest:g} to {oldest:g} years (it reads as {age:.3g})"
    ),
    NoticeCode.AGES_DISAGREE: "the patient's age is stated both as {least:.3g} and as {most:.3g} years",
    NoticeCode.AGE_UNREADABLE: "the age or birth date in the file cannot be read",
    NoticeCode.AGE_TAG_IGNORED: "an age or birth date in the file cannot be read, and was ignored",
    NoticeCode.ROTATED: "the film was rotated by {degrees} degrees anticlockwise, and was set upright",
    NoticeCode.INVERTED: "the film was a negative, and was inverted",
    NoticeCode.WINDOW_IGNORED: "the stored window hides much of the picture, so the picture's own range was used",
    NoticeCode.BODY_PART_TAG_IGNORED: "the body part is tagged {part}, but the picture looks like a chest",
    NoticeCode.VIEW_TAG_IGNORED: "the view is tagged {view}, but the picture looks frontal",
}


def notice(code: NoticeCode, **facts: object) -> Notice:
    """The text reaches callers, so `facts` must never hold a file's free text."""
    return Notice(code, _NOTICES[code].format(**facts))


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def label(name: str) -> str:
    """A class or a finding, as it stands inside a sentence."""
    return "COVID-19" if name == "covid" else name.replace("_", " ").lower()


def headline(scores: Scores) -> str:
    """The decision in a few words."""
    if scores.target:
        subject = label(scores.target)
        if scores.decision is Decision.INDETERMINATE:
            return f"Indeterminate for {subject}"
        verdict = "suspected" if scores.decision is Decision.SUSPECTED else "not suspected"
        return f"{subject[:1].upper()}{subject[1:]} {verdict}"
    if scores.decision is Decision.INDETERMINATE:
        return "Indeterminate"
    return f"Flagged for {_listed(_present(scores))}" if _present(scores) else "No finding flagged"


def summary(scores: Scores) -> str:
    """One sentence on a screened film."""
    if scores.doubts:
        return f"{headline(scores)}, because {_listed(scores.doubts)}."
    if scores.target and _present(scores):
        return f"{headline(scores)}; flagged for {_listed(_present(scores))}."
    return f"{headline(scores)}."


def refusal_summary(reason: Reason, cause: str) -> str:
    """One sentence on a film that got no score."""
    lead = "Not read" if reason.outcome is Outcome.ERROR else "Not screened"
    return f"{lead}, because {cause}."


def figures(scores: Scores) -> list[str]:
    """The numbers behind the decision, a sentence for each."""
    lines = []
    if scores.target:
        lines.append(
            f"Probability {scores.probability:.1%} against a threshold of {scores.threshold:.1%}, "
            f"where {scores.prevalence:.0%} of patients have it."
        )
    lines += finding_figures(scores)
    if scores.anomaly_percentile is not None:
        lines.append(f"Anomaly percentile {scores.anomaly_percentile:.0f}.")
    return lines


def finding_figures(scores: Scores) -> list[str]:
    """A sentence for each finding, with those that are present first."""
    lines = []
    for name, finding in sorted(
        scores.findings.items(), key=lambda item: item[1].decision is not FindingDecision.PRESENT
    ):
        numbers = f"{finding.probability:.1%} against a threshold of {finding.threshold:.1%}"
        lines.append(sentence(f"{label(name)}: {finding.decision}, at {numbers}"))
    return lines


def _present(scores: Scores) -> list[str]:
    return [label(name) for name, each in scores.findings.items() if each.decision is FindingDecision.PRESENT]


def _listed(items: Sequence[str]) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"
