"""What a film's labels say about a release's target class, or about one of its findings."""

from collections.abc import Sequence

from lungate.errors import LungateError
from lungate.releases.fusion import negative_labels
from lungate.tables.labels import USUAL_CLASSES
from lungate_training.data.row import Row


def truth(film: Row, condition: str, target: str | None) -> bool | None:
    """Whether the film shows the condition, or None if its labels do not say."""
    if condition != target:
        return film.findings.get(condition)
    return film.label == target if film.label else None


def check_labels(films: Sequence[Row], classes: Sequence[str], target: str) -> None:
    """A misspelt positive would otherwise count as a negative."""
    known = {"", *classes, *negative_labels(target), *USUAL_CLASSES}
    first_seen: dict[str, str] = {}
    for film in films:
        if film.label not in known:
            first_seen.setdefault(film.label, film.where)
    if first_seen:
        found = ", ".join(f"{label!r} (first on {where})" for label, where in sorted(first_seen.items())[:10])
        choices = ", ".join(name for name in classes if name != "negative")
        raise LungateError(
            f"the release does not know the label {found}. Use {choices} or negative, or say which is meant with "
            "--label CELL=CLASS. With no CLASS, those rows are left out."
        )
