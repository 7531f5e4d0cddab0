"""What a release is fitted for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lungate.errors import LungateError
from lungate.releases.calibration import Calibration
from lungate.releases.manifest import Release

DEFAULT_SENSITIVITY = 0.85
SAMPLE = "sample"


@dataclass(frozen=True)
class Goal:
    classes: tuple[str, ...]  # empty for a release that has only findings
    target: str | None
    lookalike: str  # the class of which the target is a kind, if any
    findings: tuple[str, ...]
    sensitivities: Mapping[str, float]  # by condition
    prevalences: Mapping[str, float | None]  # by condition. None takes that of the films
    opacity: Calibration | None = None  # of lung opacity, if the target is to be fitted as one of its causes

    @property
    def conditions(self) -> tuple[str, ...]:
        return (self.target, *self.findings) if self.target else self.findings


def choose_sensitivities(conditions: Sequence[str], asked: float | None, earlier: Release | None) -> dict[str, float]:
    known = earlier.calibrations if earlier else {}
    return {
        name: asked or (known[name].target_sensitivity if name in known else DEFAULT_SENSITIVITY) for name in conditions
    }


def read_prevalences(options: Sequence[str], conditions: Sequence[str], target: str | None) -> dict[str, float | None]:
    """What each --prevalence asks for: `0.04`, `effusion=0.1`, `effusion=sample`, or `sample` for every condition."""
    by_name = {name.casefold(): name for name in conditions}
    asked: dict[str, float | None] = {}
    for option in options:
        name, _, value = (part.strip() for part in option.rpartition("="))
        if name and name.casefold() not in by_name:
            raise LungateError(f"--prevalence names {name!r}, and the release has only {', '.join(conditions)}")
        if name:
            named = [by_name[name.casefold()]]
        elif value == SAMPLE or len(conditions) == 1:
            named = list(conditions)
        elif target:
            named = [target]
        else:
            raise LungateError(f"say which finding the prevalence is of, as in --prevalence {conditions[0]}={value}")
        asked |= dict.fromkeys(named, None if value == SAMPLE else _share(value))
    return asked


def choose_prevalences(asked: Mapping[str, float | None], earlier: Release | None) -> dict[str, float | None]:
    """What was not asked for stays as it was: a sample is seldom drawn as patients come."""
    known = earlier.calibrations if earlier else {}
    return {name: calibration.prevalence for name, calibration in known.items()} | dict(asked)


def _share(text: str) -> float:
    try:
        share = float(text)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise LungateError(f"a prevalence is a share between 0 and 1, such as 0.04, or the word {SAMPLE}: not {text!r}")
    return share
