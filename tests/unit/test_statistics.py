"""Figures and calibration, against scikit-learn and worked examples."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from lungate.releases.fusion import sigmoid
from lungate_export.fitting.classes import Goal, fit
from lungate_training.evaluation import statistics

seeds = st.integers(0, 2**32 - 1)
CLASSES = ("covid", "normal", "pneumonia")


@given(seeds)
def test_weighted_figures_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    positive, weights = np.arange(40) % 3 == 0, rng.integers(1, 4, (1, 40)).astype(float)
    scores = rng.integers(0, 8, 40) + 2.0 * positive  # with ties
    for ours, theirs in ((statistics.auc, roc_auc_score), (statistics.average_precision, average_precision_score)):
        assert ours(scores, positive, ~positive)(weights)[0] == pytest.approx(
            theirs(positive, scores, sample_weight=weights[0])
        )


def test_inside_sources_a_source_detector_scores_chance():
    source, positive, once = np.repeat([0, 1], 10), np.array([1] + [0] * 9 + [1] * 9 + [0], bool), np.ones((1, 20))
    assert statistics.auc(source, positive, ~positive)(once) == pytest.approx(0.9)
    assert statistics.auc(source, positive, ~positive, source)(once) == pytest.approx(0.5)


def test_calibration_error():
    stated, positive = np.array([0.25] * 4 + [0.95] * 4), np.array([1, 0, 0, 0, 1, 1, 0, 0], bool)
    assert statistics.calibration_error(stated, positive, np.ones(8))(np.ones((1, 8))) == pytest.approx(0.225)


def test_more_films_of_the_same_patients_do_not_narrow_an_interval():
    right = np.arange(30) % 2
    once, tenfold = (
        statistics.Bootstrap(np.repeat(np.arange(30), n).tolist())(statistics.mean(np.repeat(right, n)))
        for n in (1, 10)
    )
    assert once == pytest.approx(tenfold)


def cases(rng, sources, count=300):
    """Logits that see opacity, and that take COVID's source for COVID."""
    made = []
    for source, label in (
        (source, label) for source, labels in sources.items() for label in labels for _ in range(count)
    ):
        opacity = rng.normal(2 * (label != "normal") - 1, 1)
        logits = np.array([[opacity + rng.normal(3 * (source == "a"), 1), 0, opacity]])
        made.append(SimpleNamespace(film=SimpleNamespace(source=source, label=label, view=""), logits=logits))
    return made


def test_fusion_does_not_trust_what_only_tells_the_source():
    made = cases(np.random.default_rng(0), {"a": ["covid", "pneumonia"], "b": ["normal", "pneumonia"]})
    fusion, _ = fit(made, Goal(CLASSES, "covid", "pneumonia", 0.9, None))
    assert fusion.weights[0, 0, 0] < 0.15 < 1 < fusion.weights[0, 0, 2]


@pytest.mark.parametrize("negative", ["normal", "negative"])
def test_the_threshold_and_the_probabilities_hold_on_new_films(negative):
    rng, sources = np.random.default_rng(0), {"b": ["covid", "normal", "normal", "normal"]}
    seen, new = cases(rng, sources), cases(rng, sources, 2000)
    for case in seen:
        case.film.label = case.film.label.replace("normal", negative)
    fusion, calibration = fit(seen, Goal(CLASSES, "covid", "pneumonia", 0.9, None))
    fused, positive = fusion.together(np.stack([case.logits for case in new])), np.arange(8000) < 2000
    probability = calibration.probability(fused, 0)
    assert np.mean(probability[positive] >= calibration.threshold) == pytest.approx(0.9, abs=0.04)
    assert statistics.calibration_error(probability, positive, np.ones(8000))(np.ones((1, 8000))) < 0.03


@given(st.floats(0.001, 0.999), seeds)
def test_prevalence_follows_bayes_and_changes_no_decision(pipeline, prevalence, seed):
    before, fused = pipeline.release.calibration, np.random.default_rng(seed).normal(0, 3, (50, 4))
    after = before.at_prevalence(prevalence)
    old, new = before.probability(fused, 0), after.probability(fused, 0)
    evidence = old / (1 - old) * (1 - before.prevalence) / before.prevalence
    assert new == pytest.approx(sigmoid(np.log(evidence * prevalence / (1 - prevalence))))
    assert ((old >= before.threshold) == (new >= after.threshold)).all()
