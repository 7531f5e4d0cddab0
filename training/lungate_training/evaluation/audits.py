"""The audit of a release on films, and the audit of a table of scores."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lungate.pipeline.screening import Pipeline
from lungate.plurals import counted
from lungate_training.data.account import Account
from lungate_training.data.films import Film
from lungate_training.evaluation.conclusion import conclusion
from lungate_training.evaluation.figures import Figures, condition_figures, flagged_by_label, of_condition
from lungate_training.evaluation.measure import measure
from lungate_training.evaluation.predictions import predictions_of
from lungate_training.evaluation.score_table import ScoreTable
from lungate_training.evaluation.scores import LabelledScores
from lungate_training.evaluation.shortcuts import (
    patients_between_splits,
    score_shortcuts,
    shared_between_splits,
    shortcuts,
)

_NEEDS_A_MODEL = (
    "The checks with the lungs blanked, with a source left out and for copies of a film were not run, "
    "because they need the films and the model."
)
_MAY_BE_TRAINED_ON = (
    "No film was left out as trained on, because scores do not show that. "
    "If the model learned from some of these films, or was calibrated on them, the figures are too good."
)


@dataclass(frozen=True)
class Audit:
    figures: Figures
    by_condition: Mapping[str, LabelledScores]
    reasons: Mapping[str, str]  # why a film has no score, by its `where`


def audit_films(
    pipeline: Pipeline, films: Sequence[Film], split: str | None, by: Sequence[str], account: Account
) -> Audit:
    found, screening = measure(pipeline, films, split, by)
    by_condition = predictions_of(pipeline.release, screening, by=by)
    for condition, predictions in by_condition.items():
        of_condition(found, condition)["shortcuts"] = shortcuts(predictions)
    found.setdefault("shortcuts", {})["shared_between_splits"] = shared_between_splits(pipeline.release, films)
    unlabelled = [name for name in pipeline.release.calibrations if name not in by_condition]
    omissions = [found["left_out_text"], *_omissions(found, by_condition, unlabelled, account)]
    return Audit(found | {"conclusion": conclusion(found), "omissions": omissions}, by_condition, screening.reasons)


def audit_scores(table: ScoreTable, split: str | None, account: Account) -> Audit:
    """The figures have the keys of a release's, less those that need a model."""
    found: Figures = {
        "format": 1,
        "release": table.name,
        "target": table.target,
        "limits": [],
        "split": "every film with a label" if split in (None, "all") else f"the {split} split",
        "films": len(table.films),
        "patients": len({film.group for film in table.films}),
        "not_screened_reasons": Counter(table.reasons.values()),
        "findings": {},
        "shortcuts": {},
    }
    for condition, scores in table.by_condition.items():
        is_target = condition == table.target
        own = condition_figures(scores, table.prevalence if is_target else None)
        own["shortcuts"] = score_shortcuts(scores)
        if is_target:
            found |= own | {"adults_flagged_by_label": flagged_by_label(scores)}
        else:
            found["findings"][condition] = own
    if table.patients_in_two_splits is not None:
        found["shortcuts"]["shared_between_splits"] = patients_between_splits(table.patients_in_two_splits)
    omissions = [*_omissions(found, table.by_condition, table.unlabelled, account), _MAY_BE_TRAINED_ON, _NEEDS_A_MODEL]
    if nameless := sum(not film.patient for film in table.films):
        omissions.append(
            f"No patient is named for {counted(nameless, 'film')}. "
            "The intervals are too narrow if a patient has several."
        )
    found |= {"conclusion": conclusion(found), "omissions": omissions}
    return Audit(found, table.by_condition, table.reasons)


def _omissions(
    found: Figures, by_condition: Mapping[str, LabelledScores], unlabelled: Sequence[str], account: Account
) -> Iterator[str]:
    yield from account.left_out_sentences(with_places=False)
    if reasons := found["not_screened_reasons"]:
        why = ", ".join(f"{reason.replace('_', ' ')}: {count:,}" for reason, count in reasons.most_common(10))
        yield (
            f"{counted(reasons.total(), 'film')} got no score ({why}). "
            "Such a film counts as not flagged, and has no place in an AUC."
        )
    for condition in unlabelled:
        yield f"The scores for {condition} were not measured, because no film is labelled for it."
    for condition, scores in by_condition.items():
        if missing := found["films"] - len(scores.films):
            yield f"The figures for {condition} leave out {counted(missing, 'film')} with no label for it."
        if not scores.are_probabilities:
            yield "Calibration was not measured, because the scores do not lie between 0 and 1."
