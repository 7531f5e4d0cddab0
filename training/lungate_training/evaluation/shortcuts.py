"""Ways to score well without reading the lungs, each with a plain verdict."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lungate.arrays import Array
from lungate.machine import cores
from lungate.pipeline.networks import having
from lungate.plurals import counted
from lungate.releases.manifest import Release
from lungate.releases.model import Role
from lungate_training.data.duplicates import near_duplicates
from lungate_training.data.films import Film
from lungate_training.data.row import GROUPINGS, SPLITS
from lungate_training.evaluation.bootstrap import Estimate, show
from lungate_training.evaluation.cases import GRID, Case
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.groups import UNKNOWN as NO_GROUP
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.scores import LabelledScores
from lungate_training.evaluation.selection import records, trained_on

PASS, FAIL, UNKNOWN = "pass", "fail", "cannot tell"
FEW = 10  # patients on either side
_MANY = 5000  # patients. Folds of so many are even enough without stratifying, which is slow
_TELLING, _CHANCE = 0.65, 0.55  # an AUC that matters, and one that its interval must clear
_UNSURE = "That may be a shortcut, but with so few patients it may be chance."
_PLACES = (
    ("top left corner", "top", "top right corner"),
    ("left", "middle", "right"),
    ("bottom left corner", "bottom", "bottom right corner"),
)


def shortcuts(predictions: Predictions) -> dict[str, Figures]:
    predictions = predictions.where(predictions.screened)
    return {
        **_columns_alone(predictions),
        "lungs_blanked": _lungs_blanked(predictions),
        "inside_each_source": _inside_each_source(predictions),
        "leave_source_out": _leave_source_out(predictions),
    }


def score_shortcuts(scores: LabelledScores) -> dict[str, Figures]:
    """Those that need no model and no film."""
    scores = scores.where(scores.screened)
    return {**_columns_alone(scores), "inside_each_source": _inside_each_source(scores)}


def blanked_model() -> Any:
    """A forest, because it finds one telling corner as readily as a general look."""
    return RandomForestClassifier(150, min_samples_leaf=2, class_weight="balanced", random_state=0, n_jobs=cores())


def outside(cases: Sequence[Case]) -> Array:
    return np.stack([case.outside.ravel() for case in cases])


def _verdict(verdict: str, words: str, **figures: Any) -> Figures:
    return {"verdict": verdict, "words": words, **figures}


def _judge_shortcut(auc: Estimate | None) -> str:
    """By the AUC of a model that knows nothing of the lungs."""
    if auc is None or auc["value"] < _TELLING:
        return PASS
    return FAIL if auc["low"] > _CHANCE else UNKNOWN


def _lacking(scores: LabelledScores, among: Array | bool = True) -> tuple[int, int]:
    """How many more positive patients a check needs, and how many more negative ones."""
    positives, negatives = (scores.count_patients(side & among) for side in (scores.positive, ~scores.positive))
    return max(FEW - positives, 0), max(FEW - negatives, 0)


def _too_few(lacking: tuple[int, int], words: str = "", **figures: Any) -> Figures:
    lacks = dict(zip(("positive", "negative"), lacking, strict=True))
    missing = " and ".join(counted(count, f"{side} patient") for side, count in lacks.items() if count)
    words = f"{words} This check needs {FEW} patients on each side, and lacks {missing}.".lstrip()
    return _verdict(UNKNOWN, words, lacks=lacks, **figures)


def _held_out(make: Callable[[], Any], inputs: Array, predictions: LabelledScores) -> Array:
    """Each film's probability from a model that never saw its patient."""
    predicted = np.zeros(len(inputs))
    splitter = GroupKFold if predictions.patient.max() > _MANY else StratifiedGroupKFold
    folds = splitter(5, shuffle=True, random_state=0)
    for train, test in folds.split(inputs, predictions.positive, predictions.patient):
        predicted[test] = make().fit(inputs[train], predictions.positive[train]).predict_proba(inputs[test])[:, 1]
    return predicted


def _linear() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(alpha=20, class_weight="balanced", max_iter=500))


def _columns_alone(scores: LabelledScores) -> dict[str, Figures]:
    """A patient's sex and age are no shortcuts: they may truly bear on the disease."""
    names = ["source", "view", *(name for name in scores.groups if name not in GROUPINGS)]
    return {f"{name}_alone": _column_alone(scores, name) for name in names}


def _column_alone(predictions: LabelledScores, grouping: str) -> Figures:
    column, name = predictions.groups[grouping], grouping.replace("_", " ")
    if len(values := np.unique(column)) < 2:
        if NO_GROUP in values:
            return _verdict(UNKNOWN, f"No film's {name} is given.")
        return _verdict(PASS, f"All films have the same {name}, so it tells nothing.")
    if any(lacking := _lacking(predictions)):
        return _too_few(lacking)
    found = predictions.auc(
        _held_out(_linear, column[:, None] == values, predictions), predictions.positive, ~predictions.positive
    )
    verdict = _judge_shortcut(found)
    meaning = {PASS: "It gives little away.", UNKNOWN: _UNSURE, FAIL: "So a high score on these films proves little."}
    return _verdict(verdict, f"Knowing only the {name} gives an AUC of {show(found)}. {meaning[verdict]}", auc=found)


def _lungs_blanked(predictions: Predictions) -> Figures:
    if any(lacking := _lacking(predictions)):
        return _too_few(lacking)
    inputs = outside(predictions.screening.cases)
    found = predictions.auc(_held_out(blanked_model, inputs, predictions), predictions.positive, ~predictions.positive)
    words = f"A model trained with the lungs blanked out gives an AUC of {show(found)}."
    verdict = _judge_shortcut(found)
    if verdict == PASS:
        return _verdict(PASS, f"{words} Little outside the lungs gives the label away.", auc=found)
    if verdict == UNKNOWN:
        return _verdict(UNKNOWN, f"{words} {_UNSURE}", auc=found)
    reliance = blanked_model().fit(inputs, predictions.positive).feature_importances_.reshape(2, GRID, GRID).sum(0)
    place = _place(reliance)
    cause = f"It relies on the {place} of the picture: look there for a mark." if place else "No one place is to blame."
    words += f" The label shows outside the lungs. {cause}"
    return _verdict(FAIL, words, auc=found, place=place, reliance=reliance.round(5).tolist())


def _place(reliance: Array) -> str | None:
    """Where a patch of under a sixteenth of the picture carries a fifth of the model."""
    patches = cv2.boxFilter(reliance, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    if patches.max() < 0.2:
        return None
    row, column = (int(index) * 3 // GRID for index in np.unravel_index(patches.argmax(), patches.shape))
    return _PLACES[row][column]


def _inside_each_source(predictions: LabelledScores) -> Figures:
    positive, probability = predictions.positive, predictions.probability
    each = {
        str(s): predictions.auc(
            probability, positive & (predictions.source == s), ~positive & (predictions.source == s)
        )
        for s in np.unique(predictions.source)
    }
    each = {source: found for source, found in each.items() if found}
    if not each and any(lacking := _lacking(predictions)):
        return _too_few(lacking)
    if not each:
        return _verdict(
            UNKNOWN, "No source has both positives and negatives, so disease and source cannot be told apart."
        )
    inside = predictions.auc(probability, positive, ~positive, predictions.source)
    mixed = predictions.auc(probability, positive, ~positive)
    assert inside and mixed
    words = f"Against negatives of the same source the AUC is {show(inside)}; against all, {show(mixed)}."
    if any(lacking := _lacking(predictions, np.isin(predictions.source, list(each)))):
        return _too_few(lacking, words, auc=inside, sources=each)
    if inside["value"] < max(_TELLING, mixed["value"] - 0.1):
        return _verdict(FAIL, f"{words} The scores do not hold up inside a source.", auc=inside, sources=each)
    if inside["low"] <= _CHANCE:
        return _verdict(UNKNOWN, f"{words} That cannot be told from chance.", auc=inside, sources=each)
    return _verdict(PASS, f"{words} The scores hold up inside a source.", auc=inside, sources=each)


def _leave_source_out(predictions: Predictions) -> Figures:
    """The networks stay as they are, so this is kinder than retraining them without the source."""
    lacking = {source: _lacking(predictions, predictions.source != source) for source in np.unique(predictions.source)}
    if len(lacking) < 2:
        return _too_few((FEW, FEW), "There is no second source to learn from while the first is left out.")
    sources = [source for source in lacking if not any(lacking[source])]
    if not sources:
        return _too_few(min(lacking.values(), key=sum), "Whichever source is left out, the others are too small.")
    inputs = np.stack([_classifier_outputs(case) for case in predictions.screening.cases])
    seen, unseen = _held_out(_linear, inputs, predictions), np.zeros(len(inputs))
    for source in sources:
        out = predictions.source == source
        unseen[out] = _linear().fit(inputs[~out], predictions.positive[~out]).predict_proba(inputs[out])[:, 1]
    tried = np.isin(predictions.source, sources)
    before, after = (
        predictions.auc(scores, predictions.positive & tried, ~predictions.positive & tried)
        for scores in (seen, unseen)
    )
    each = {
        str(source): {
            name: predictions.share((scores > 0.5) == predictions.positive, predictions.source == source)
            for name, scores in (("accuracy_seen", seen), ("accuracy_left_out", unseen))
        }
        for source in sources
    }
    if not (before and after):
        return _verdict(UNKNOWN, "The sources that can be left out hold only one side.", sources=each)
    falls = after["value"] < before["value"] - 0.1
    words = (
        f"A new head on the release's features has an AUC of {show(before)} on sources that it learned from, "
        f"and {show(after)} on sources left out. "
        + ("Training across these sources learns the source." if falls else "It carries over.")
    )
    return _verdict(FAIL if falls else PASS, words, auc=after, auc_seen=before, sources=each)


def _classifier_outputs(case: Case) -> Array:
    roles = Role.FEATURES, Role.CLASS_LOGITS, Role.FINDING_LOGITS
    return np.concatenate([tensor.values for role in roles for tensor in having(case.tensors, role)])


def patients_between_splits(patients: int) -> Figures:
    """All that a table of scores can show of `shared_between_splits`."""
    words = f"The stated splits share {counted(patients, 'patient')}. The films themselves were not compared."
    return _verdict(FAIL if patients else PASS, words, patients=patients)


def shared_between_splits(release: Release, films: Sequence[Film]) -> Figures:
    """`films` are the whole manifest, whichever of them were measured."""
    splits = defaultdict(set)
    for film in films:
        splits[film.group].add(film.split)
    patients = sum(len(found) > 1 for found in splits.values())
    train, validation, test = ([film for film in films if film.split == name and not film.refusal] for name in SPLITS)
    pairs = near_duplicates(test, train + validation) + near_duplicates(validation, train)
    learned = len(trained_on(test, records([release])))
    words = (
        f"{counted(patients, 'patient')} and {counted(len(pairs), 'pair')} of near-duplicate films "
        f"are shared between splits. The release learned from {counted(learned, 'film')} of the test split."
    )
    if nameless := sum(not film.patient for film in films):
        words += f" No patient is named for {counted(nameless, 'film')}, so only pixels could be compared."
    copies = [[film.where for film in pair] for pair in pairs]
    found = {"patients": patients, "near_duplicates": copies, "trained_on": learned}
    if patients or pairs or learned:
        return _verdict(FAIL, words, **found)
    if None in records([release]):
        return _verdict(UNKNOWN, f"{words} But it does not record all the films that it learned from.", **found)
    return _verdict(PASS, words, **found)
