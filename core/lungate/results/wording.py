"""A result in sentences. The table, the page, the e-mail and the DICOM objects all take their words from here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from lungate.results.extent import FULL_LUNG, LEVELS, OPACITY, SIDES, Extent, Grade
from lungate.results.notices import Notice, NoticeCode
from lungate.results.reasons import Outcome, Reason
from lungate.results.scores import Decision, FindingDecision, Scores

DISCLAIMER = "Research software, not a medical device. A result is no diagnosis."
NO_RESULT = "There is no result, which is not the same as a clear one."
DETAILS_DIFFER = "The details that were entered do not fit the file or the previous case."
ANOMALY = (
    "The anomaly percentile ranks how unusual the lungs look among reference films. "
    "It can neither show a disease nor rule one out."
)

_NAMED_SHARE = 0.33  # of a zone, from which a summary names it
_NOTICES = {
    NoticeCode.CLASSIFIERS_DISAGREE: "the classifiers disagree",
    NoticeCode.UNLIKE_TRAINING_FILMS: "the film is unlike those that the models learned from",
    NoticeCode.BORDERLINE: "a faint opacity can be neither found nor ruled out",
    NoticeCode.AGE_OUT_OF_RANGE: (
        "the patient's age is outside the release's range of {youngest:g} to {oldest:g} years (it reads as {age:.3g})"
    ),
    NoticeCode.AGES_DISAGREE: "the patient's age is stated both as {least:.3g} and as {most:.3g} years",
    NoticeCode.AGE_UNREADABLE: "the age or birth date in the file cannot be read",
    NoticeCode.AGE_TAG_IGNORED: "an age or birth date in the file cannot be read, and was ignored",
    NoticeCode.LOOKS_LIKE_A_CHILD: "the film looks like a young child's, and the release is for adults",
    NoticeCode.GLARE: "glare or a reflection lies over the lungs",
    NoticeCode.MIRRORED: "the film looks mirrored, or else the heart lies on the right, so its sides are not certain",
    NoticeCode.LUNGS_CUT_OFF: "the bases or another part of the lungs are cut off",
    NoticeCode.SURROUND_REMOVED: "the film was found inside a larger picture, such as a screenshot or a photograph",
    NoticeCode.ROTATED: "the film was rotated by {degrees} degrees anticlockwise, and was set upright",
    NoticeCode.INVERTED: "the film was a negative, and was inverted",
    NoticeCode.WINDOW_IGNORED: "the stored window hides much of the picture, so the picture's own range was used",
    NoticeCode.BODY_PART_TAG_IGNORED: "the body part is tagged {part}, but the picture looks like a chest",
    NoticeCode.VIEW_TAG_IGNORED: "the view is tagged {view}, but the picture looks frontal",
}
_WITHOUT_AGE: dict[str, str] = {
    NoticeCode.AGE_OUT_OF_RANGE: "the release is not for this patient",
    NoticeCode.LOOKS_LIKE_A_CHILD: "the release may not be for this patient",
    NoticeCode.AGES_DISAGREE: "the ages that are stated for the patient disagree",
}
_CHECK_DETAILS = "Check that the file is this patient's, and that the details that you entered are right."
_REMEDIES: dict[str, str] = {  # they go into e-mails, so none may tell of the patient
    NoticeCode.AGES_DISAGREE: _CHECK_DETAILS,
    NoticeCode.AGE_OUT_OF_RANGE: _CHECK_DETAILS,
    NoticeCode.GLARE: "Screen the film's own file if you can, or else a photograph without glare.",
    NoticeCode.MIRRORED: "Check the film's side marker.",
    NoticeCode.LUNGS_CUT_OFF: "Screen a picture that shows both lungs whole, if there is one.",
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


def verdict(scores: Scores) -> str:
    """What the summary leads with, in a word or two."""
    if scores.opacity_leads and scores.extent and not scores.doubts:
        return "no opacity" if scores.extent.grade is Grade.NONE else "opacity"
    return scores.decision.replace("_", " ")


def next_steps(scores: Scores, notices: Sequence[Notice]) -> list[str]:
    """What to do about a result, a sentence or two for each step. None of them is an all-clear."""
    if scores.doubts:
        steps = ["Have a clinician read the film, since this result decides nothing either way."]
    elif scores.flags_anything:
        steps = [
            "Have a clinician read the film promptly, with the patient's history and symptoms.",
            "Look for the cause with the usual tests, since a film alone cannot confirm one.",
        ]
    else:
        steps = [
            "Have the film read as usual.",
            "Go by the patient's symptoms, since this result does not rule out disease.",
        ]
    remedies = dict.fromkeys(_REMEDIES[each.code] for each in notices if each.code in _REMEDIES)
    return [*steps, *remedies]


def contradiction(detail: str, in_file: str, entered: str) -> str:
    """`detail` is the patient's age or sex."""
    return f"The file gives the patient's {detail} as {in_file}, but {entered} was entered."


def another_patient(detail: str) -> str:
    return f"The previous case with this reference has another {detail}, so the two are not compared."


def summary_without_age(scores: Scores, notices: Sequence[Notice]) -> str:
    """For a place where nothing of the patient may go, such as an e-mail."""
    general = {each.text: _WITHOUT_AGE.get(each.code, each.text) for each in notices}
    return summary(replace(scores, doubts=tuple(general.get(doubt, doubt) for doubt in scores.doubts)))


def summary(scores: Scores) -> str:
    """One sentence on a screened film, and for a release that measures opacity perhaps one or two more."""
    if scores.extent:
        return " ".join(_opacity_summary(scores, scores.extent))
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
    """The numbers behind the decision, a sentence for each, in the order of the summary."""
    if scores.out_of_range:
        return []
    lines = finding_figures(scores)
    if scores.target:
        assert scores.probability is not None and scores.threshold is not None and scores.prevalence is not None
        numbers = _against(scores.probability, scores.threshold)
        prevalence = f"{scores.prevalence:.0%}" if scores.prevalence >= 0.01 else _percent(scores.prevalence)
        place = f"where {prevalence} of patients have it"
        if scores.opacity_leads:
            lines.append(f"Probability of {label(scores.target)} {numbers}, {place}.")
        else:
            lines.insert(0, f"Probability {numbers}, {place}.")
    if scores.anomaly_percentile is not None:
        lines.append(f"Anomaly percentile {scores.anomaly_percentile:.0f}.")
    return lines


def finding_figures(scores: Scores) -> list[str]:
    """A sentence for each finding, with those that are present first."""
    if scores.out_of_range:
        return []
    lines = []
    for name, finding in sorted(
        scores.findings.items(), key=lambda item: item[1].decision is not FindingDecision.PRESENT
    ):
        numbers = _against(finding.probability, finding.threshold)
        lines.append(sentence(f"{label(name)}: {finding.decision}, at {numbers}"))
        if name == OPACITY and finding.decision is FindingDecision.PRESENT and (extent := scores.extent):
            lungs = f"{extent.right:.1f} in the right lung and {extent.left:.1f} in the left"
            lines.append(f"Extent {extent.total:.1f} of {2 * FULL_LUNG}: {lungs}.")
    return lines


def legend(scores: Scores) -> str:
    """What an overlay of opacity shows."""
    if scores.doubts or scores.extent is None:
        return "Indeterminate, so not outlined"
    if scores.extent.grade is Grade.NONE:
        return "No opacity found"
    return f"Opacity, {scores.extent.total:.1f} of {2 * FULL_LUNG}"


def overlay_key(scores: Scores) -> str:
    """What an overlay's colours mean."""
    if not scores.extent:
        heat = "Any yellow to red is where the models found their evidence; it does not mark out a lesion."
        return f"Blue outlines the lungs. {heat}"
    if scores.doubts:
        return "Blue outlines the lungs. Opacity is not outlined, because the result is indeterminate."
    return "Blue outlines the lungs, and orange any opacity."


def _against(probability: float, threshold: float) -> str:
    if _percent(probability) != _percent(threshold):
        return f"{_percent(probability)} against a threshold of {_percent(threshold)}"
    # Two numbers that look the same would not explain the decision.
    side = "just reaches" if probability >= threshold else "falls just short of"
    return f"{_percent(probability)}, which {side} the threshold"


def _percent(share: float) -> str:
    """Never 0% or 100%, which would read as certain."""
    if share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if share > 0.999 else f"{share:.1%}"


def _opacity_summary(scores: Scores, extent: Extent) -> Iterator[str]:
    if scores.doubts:
        lead = f"Indeterminate for {label(OPACITY)}" if scores.opacity_leads else headline(scores)
        yield f"{lead}, because {_listed(scores.doubts)}."
        return
    if not scores.opacity_leads:
        yield f"{headline(scores)}."
    is_clear = extent.grade is Grade.NONE
    yield "No lung opacity was found." if is_clear else sentence(f"{extent.grade} opacity in {_place(extent)}")
    if scores.opacity_leads and scores.target:
        if not is_clear:
            yield sentence(f"{label(scores.target)} is one of several possible causes")
        elif scores.decision is Decision.SUSPECTED:  # the summary must not read as an all-clear beside that decision
            yield f"The film is still flagged for {label(scores.target)}."
    if others := [name for name in _present(scores) if name != label(OPACITY)]:
        yield f"Flagged for {_listed(others)}."


def _place(extent: Extent) -> str:
    right, left = (affected_levels(extent, side) for side in SIDES)
    if right == left:
        return f"both {right[0]} zones" if len(right) == 1 else f"{_zones(right)} of both lungs"
    places = []
    for side, levels in zip(SIDES, (right, left), strict=True):
        if len(levels) == 1:
            places.append(f"the {side} {levels[0]} zone")
        elif levels:
            places.append(f"{_zones(levels)} of the {side} lung")
    return " and in ".join(places)


def affected_levels(extent: Extent, side: str) -> list[str]:
    """A lung with any opacity has its worst zone named, however little that is."""
    shares = {level: extent.zones[f"{side}_{level}"] for level in LEVELS}
    enough = min(_NAMED_SHARE, max(shares.values()))
    return [level for level, share in shares.items() if share > 0 and share >= enough]


def _zones(levels: Sequence[str]) -> str:
    return "all zones" if len(levels) == len(LEVELS) else f"the {_listed(levels)} zones"


def _present(scores: Scores) -> list[str]:
    return [label(name) for name, each in scores.findings.items() if each.decision is FindingDecision.PRESENT]


def _listed(items: Sequence[str]) -> str:
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} and {items[-1]}"
