"""A study's result in sentences. Those on a single film are in `wording`."""

from datetime import datetime

from lungate.results.change import Change, Direction, NotCompared
from lungate.results.choice import Choice, Omission
from lungate.results.extent import FULL_LUNG, Extent
from lungate.results.film import Result
from lungate.results.wording import headline

CORRECTED = "This result replaces an earlier one for this study."
WITHDRAWN = (
    "Withdrawn. Disregard Lungate's earlier result for this study, because its film has been moved to another patient "
    "or study."
)
WITHDRAWN_TITLE = "Withdrawn: disregard the earlier Lungate result"
PREVIOUS_DELETED = "The case that this one was compared with has since been deleted."
CHOICES = {
    Choice.ONLY_FILM: "it is the only film that could be screened",
    Choice.ORIGINAL: "it is the original, and the others are derived copies",
    Choice.LATEST: "it is the latest exposure",
    Choice.FIRST_COPY: "it is the first of several processed forms of one exposure",
    Choice.NONE_SCREENED: "no film could be screened",
}
OMISSIONS = {
    Omission.DERIVED: "it is a derived copy",
    Omission.REPEATED: "the exposure was repeated",
}
_NOT_COMPARED = {
    NotCompared.NOT_SCREENED: "no film of this study could be screened",
    NotCompared.PREVIOUS_NOT_SCREENED: "the previous film has no score",
    NotCompared.NO_EXTENT: "the release does not measure the extent of opacity",
    NotCompared.NO_NOISE: "the release has no measure of how far the extent varies by chance",
    NotCompared.OTHER_RELEASE: "the previous result is from another release",
    NotCompared.INDETERMINATE: "this result is indeterminate",
    NotCompared.PREVIOUS_INDETERMINATE: "the previous result is indeterminate",
    NotCompared.PREVIOUS_IS_LATER: "the film that was given as the previous one was taken after this one",
    NotCompared.PREVIOUS_CORRECTED: "the previous result has since been corrected or withdrawn",
}


def change(change: Change) -> str:
    if change.direction is None:
        cause = f", because {_NOT_COMPARED[change.reason_code]}" if change.reason_code else ""
        return f"Not compared with the previous study{cause}."
    if change.direction is Direction.UNCHANGED:
        return "Unchanged from the previous study."
    return f"{change.direction.capitalize()} than in the previous study."


def comparison(compared: Change, previous_taken: datetime | None) -> str:
    """The numbers behind a direction, or why there is none."""
    if compared.direction is None:
        return change(compared)
    when = f"On {previous_taken.day} {previous_taken:%B %Y}" if previous_taken else "In the previous study"
    return (
        f"{when} the extent was {compared.previous_total:.1f} of {2 * FULL_LUNG}. "
        f"It has moved by {compared.difference:+.1f}, where {compared.noise:.2g} or more counts as a change."
    )


def chosen(choice: Choice, films: int) -> str:
    return f"One of {films} films was used, because {CHOICES[choice]}."


def title(result: Result, compared: Change | None, length: int) -> str:
    """The summary in at most so many characters. It is worded more briefly if need be, since a cut could mislead."""
    trend = f", {compared.direction}" if compared and compared.direction else ""
    titles = [f"{words}{trend}" for words in _titles(result)]
    return next((words for words in titles if len(words) <= length), "See the report")


def _titles(result: Result) -> list[str]:
    """From the fullest to the briefest."""
    scores, first_sentence = result.scores, result.summary.partition(". ")[0].removesuffix(".")
    if not scores:
        return [first_sentence, first_sentence.partition(",")[0]]
    if scores.doubts:
        return [first_sentence, "Indeterminate"]
    if not (scores.extent and scores.opacity_leads):
        return [first_sentence, headline(scores)]
    if scores.extent.total:
        grade, lungs = scores.extent.grade.capitalize(), _affected_lungs(scores.extent)
        return [first_sentence, f"{grade} opacity in {lungs}", f"{grade} opacity"]
    if scores.flags_anything:
        return ["No lung opacity, but flagged"]
    return [first_sentence]


def _affected_lungs(extent: Extent) -> str:
    if extent.right and extent.left:
        return "both lungs"
    return "the right lung" if extent.right else "the left lung"
