"""Ways to score well without reading the lungs, each with a plain verdict."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lungate.arrays import Array
from lungate_training.data.duplicates import near_duplicates
from lungate_training.data.films import Film
from lungate_training.evaluation.cases import GRID, Case
from lungate_training.evaluation.figures import Figures
from lungate_training.evaluation.predictions import Predictions
from lungate_training.evaluation.statistics import Estimate, show

PASS, FAIL, UNKNOWN = "pass", "fail", "cannot tell"
_FEW = 10  # patients on either side
_TOO_FEW = "There are too few patients on one side to tell."


def shortcuts(sheet: Predictions, everything: Sequence[Film]) -> dict[str, Figures]:
    """`everything` is the whole manifest, of which `sheet` may be one split."""
    sheet = sheet.where(sheet.screened)
    return {
        "source_alone": _column_alone(sheet, "source"),
        "view_alone": _column_alone(sheet, "view"),
        "lungs_blanked": _lungs_blanked(sheet),
        "inside_each_source": _inside_each_source(sheet),
        "leave_source_out": _leave_source_out(sheet),
        "shared_between_splits": _shared(everything),
    }


def blanked_model() -> Any:
    """A forest, because it finds one telling corner as readily as a general look."""
    return RandomForestClassifier(150, min_samples_leaf=2, class_weight="balanced", random_state=0)


def outside(cases: Sequence[Case]) -> Array:
    return np.stack([case.outside.ravel() for case in cases])


def _verdict(verdict: str, words: str, **figures: Any) -> Figures:
    return {"verdict": verdict, "words": words, **figures}


def _gives_away(found: Estimate | None) -> bool:
    return found is not None and found["value"] >= 0.65 and found["low"] > 0.55


def _enough(sheet: Predictions, among: Array | bool = True) -> bool:
    groups = np.array([film.group for film in sheet.films])
    return all(len(set(groups[side & among])) >= _FEW for side in (sheet.positive, ~sheet.positive))


def _held_out(make: Callable[[], Any], inputs: Array, sheet: Predictions) -> Array:
    """Each film's probability from a model that never saw its patient."""
    predicted = np.zeros(len(inputs))
    folds = StratifiedGroupKFold(5, shuffle=True, random_state=0)
    for train, test in folds.split(inputs, sheet.positive, [film.group for film in sheet.films]):
        predicted[test] = make().fit(inputs[train], sheet.positive[train]).predict_proba(inputs[test])[:, 1]
    return predicted


def _linear() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.05, class_weight="balanced", max_iter=500))


def _column_alone(sheet: Predictions, name: str) -> Figures:
    column = getattr(sheet, name)
    if len(values := np.unique(column)) < 2:
        return _verdict(PASS, f"All films have the same {name}, or none is given, so it tells nothing.")
    if not _enough(sheet):
        return _verdict(UNKNOWN, _TOO_FEW)
    found = sheet.auc(_held_out(_linear, column[:, None] == values, sheet), sheet.positive, ~sheet.positive)
    meaning = "So a high score on these films proves little." if _gives_away(found) else "It gives little away."
    words = f"Knowing only the {name} gives an AUC of {show(found)}. {meaning}"
    return _verdict(FAIL if _gives_away(found) else PASS, words, auc=found)


def _lungs_blanked(sheet: Predictions) -> Figures:
    if not _enough(sheet):
        return _verdict(UNKNOWN, _TOO_FEW)
    inputs = outside(sheet.screening.cases)
    found = sheet.auc(_held_out(blanked_model, inputs, sheet), sheet.positive, ~sheet.positive)
    words = f"A model trained with the lungs blanked out gives an AUC of {show(found)}."
    if not _gives_away(found):
        return _verdict(PASS, f"{words} Little outside the lungs gives the label away.", auc=found)
    reliance = blanked_model().fit(inputs, sheet.positive).feature_importances_.reshape(2, GRID, GRID).sum(0)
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
    words = [("top", "", "bottom")[row], ("left", "", "right")[column]]
    return " ".join([*words, "corner"]) if all(words) else "".join(words) or "middle"


def _inside_each_source(sheet: Predictions) -> Figures:
    positive, probability = sheet.positive, sheet.probability
    each = {
        str(s): sheet.auc(probability, positive & (sheet.source == s), ~positive & (sheet.source == s))
        for s in np.unique(sheet.source)
    }
    each = {source: found for source, found in each.items() if found}
    if not each:
        return _verdict(
            UNKNOWN, "No source has both positives and negatives, so disease and source cannot be told apart."
        )
    inside, mixed = (
        sheet.auc(probability, positive, ~positive, sheet.source),
        sheet.auc(probability, positive, ~positive),
    )
    assert inside and mixed
    words = f"Against negatives of the same source the AUC is {show(inside)}; against all, {show(mixed)}."
    if not _enough(sheet, np.isin(sheet.source, list(each))):
        return _verdict(UNKNOWN, f"{words} {_TOO_FEW}", auc=inside, sources=each)
    if inside["value"] < max(0.65, mixed["value"] - 0.1):
        return _verdict(FAIL, f"{words} The release does not hold up inside a source.", auc=inside, sources=each)
    if inside["low"] <= 0.55:
        return _verdict(UNKNOWN, f"{words} That cannot be told from chance.", auc=inside, sources=each)
    return _verdict(PASS, f"{words} The release holds up inside a source.", auc=inside, sources=each)


def _leave_source_out(sheet: Predictions) -> Figures:
    """The networks stay as they are, so this is kinder than retraining them without the source."""
    sources = [source for source in np.unique(sheet.source) if _enough(sheet, sheet.source != source)]
    if not sources:
        return _verdict(UNKNOWN, "No source can be left out with enough patients remaining on both sides.")
    inputs = np.stack([np.concatenate([*case.features, *case.logits]) for case in sheet.screening.cases])
    seen, unseen = _held_out(_linear, inputs, sheet), np.zeros(len(inputs))
    for source in sources:
        out = sheet.source == source
        unseen[out] = _linear().fit(inputs[~out], sheet.positive[~out]).predict_proba(inputs[out])[:, 1]
    tried = np.isin(sheet.source, sources)
    before, after = (sheet.auc(scores, sheet.positive & tried, ~sheet.positive & tried) for scores in (seen, unseen))
    each = {
        str(source): {
            name: sheet.share((scores > 0.5) == sheet.positive, sheet.source == source)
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


def _shared(films: Sequence[Film]) -> Figures:
    splits = defaultdict(set)
    for film in films:
        splits[film.group].add(film.split)
    patients = sum(len(found) > 1 for found in splits.values())
    train, validation, test = (
        [f for f in films if f.split == name and not f.refusal] for name in ("train", "validation", "test")
    )
    pairs = near_duplicates(test, train + validation) + near_duplicates(validation, train)
    nameless = sum(not film.patient for film in films)
    words = f"{patients} patients and {len(pairs)} pairs of near-duplicate films are shared between splits."
    words += f" {nameless} films name no patient, so only their pixels could be compared." * bool(nameless)
    copies = [[film.where for film in pair] for pair in pairs]
    return _verdict(FAIL if patients or pairs else PASS, words, patients=patients, near_duplicates=copies)
