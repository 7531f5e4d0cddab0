"""A study's result in sentences. Those on a single film are in `wording`."""

from lungate.results.change import Change, Direction, NotCompared
from lungate.results.choice import Choice, Omission
from lungate.results.extent import FULL_LUNG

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
}


def change(change: Change) -> str:
    if change.direction is None:
        cause = f", because {_NOT_COMPARED[change.reason_code]}" if change.reason_code else ""
        return f"Not compared with the previous study{cause}."
    if change.direction is Direction.UNCHANGED:
        return "Unchanged from the previous study."
    return f"{change.direction.capitalize()} than in the previous study."


def change_figures(change: Change) -> str:
    """The numbers behind a direction."""
    return (
        f"The extent was {change.previous_total:.1f} of {2 * FULL_LUNG}, and has moved by {change.difference:+.1f}. "
        f"A move of {change.noise:.2g} or more counts as a change."
    )
