"""Fusion, calibration and prevalence, on made-up logits."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lungate.errors import LungateError
from lungate.pipeline.networks import Tensor
from lungate.releases.calibration import Calibration, sigmoid
from lungate.releases.fusion import align
from lungate_export.fitting.calibration import calibrate
from lungate_export.fitting.classes import fit_classes, logits_of, opacity_logits_of
from lungate_export.fitting.goal import Goal, read_prevalences
from lungate_training.evaluation.bootstrap import Bootstrap

CLASSES = ("covid", "normal", "pneumonia")
GOAL = Goal(CLASSES, "covid", "pneumonia", (), {"covid": 0.9}, {})


def cases(rng, sources, count=300):
    """Logits that see opacity, and that take COVID's source for COVID."""
    made = []
    for source, labels in sources.items():
        for label in np.repeat(labels, count).tolist():
            opacity = rng.normal(2 * (label != "normal") - 1, 1)
            logits = np.array([opacity + rng.normal(3 * (source == "a"), 1), 0, opacity])
            film = SimpleNamespace(source=source, label=label, view="")
            made.append(SimpleNamespace(film=film, tensors=[Tensor(None, "class_logits", CLASSES, logits)]))
    return made


def test_fusion_does_not_trust_what_only_tells_the_source():
    made = cases(np.random.default_rng(0), {"a": ["covid", "pneumonia"], "b": ["normal", "pneumonia"]})
    weights = fit_classes(made, GOAL).fusion.weights
    assert weights[0, 0, 0] < 0.15 < 1 < weights[0, 0, 2]


def test_the_target_is_a_product_with_opacity_and_trusts_only_what_holds_inside_a_source():
    rng, made = np.random.default_rng(0), []
    for source, label in [
        ("a", "covid"),
        ("b", "covid"),
        ("b", "pneumonia"),
        ("c", "normal"),
        ("c", "pneumonia"),
    ] * 200:
        opacity = rng.normal(-3 if label == "normal" else 3, 1, 1)
        reads_lungs, reads_source = rng.normal([1.5 * (label == "covid"), 3 * (source != "c")])
        tensors = [
            Tensor(None, "class_logits", ("covid", "negative"), np.array([odds, 0]))
            for odds in (reads_lungs, reads_source)
        ]
        tensors.append(Tensor(None, "finding_logits", ("lung_opacity",), opacity))
        made.append(SimpleNamespace(film=SimpleNamespace(source=source, label=label, view=""), tensors=tensors))
    plain = Calibration(slope=1, intercept=0, prevalence=0.8, threshold=0.5, target_sensitivity=0.9, films={})
    head, opacity = fit_classes(made, replace(GOAL, opacity=plain)), opacity_logits_of(made)
    probability = head.probability(logits_of(made, GOAL), opacity)
    assert head.given_opacity.weights == pytest.approx([1.5, 0], abs=0.35)
    assert (probability <= plain.probability(opacity) + 1e-6).all()
    assert probability.mean() == pytest.approx(0.4, abs=1e-3)


@pytest.mark.parametrize("negative", ["normal", "negative"])
def test_the_threshold_and_the_probabilities_hold_on_new_films(negative):
    rng, sources = np.random.default_rng(0), {"b": ["covid", "normal", "normal", "normal"]}
    seen, new = cases(rng, sources), cases(rng, sources, 1000)
    for case in seen:
        case.film.label = case.film.label.replace("normal", negative)
    head, positive = fit_classes(seen, GOAL), np.arange(4000) < 1000
    probability = head.probability(logits_of(new, GOAL), np.zeros(len(new)))
    assert np.mean(probability[positive] >= head.calibration.threshold) == pytest.approx(0.9, abs=0.04)
    assert Bootstrap(["a"] * 4000).calibration_error(probability, positive, np.ones(4000, bool))[0] < 0.03


@given(st.floats(-2, 2), st.floats(-50, 50))
def test_calibration_does_not_depend_on_the_size_of_a_models_logits(exponent, offset):
    positive = np.arange(200) < 50
    logits = np.random.default_rng(0).normal(2.0 * positive)
    plain, scaled = (
        calibrate("covid", each, positive, [], GOAL).probability(each)
        for each in (logits, logits * 10**exponent + offset)
    )
    assert scaled == pytest.approx(plain, abs=0.01)


def test_a_member_speaks_of_classes_that_it_does_not_know():
    assert align(np.array([1.0, 5]), ("negative", "covid"), CLASSES, "covid").tolist() == [5, 1, 1]
    assert align(np.array([1.0, 5]), ("normal", "covid"), CLASSES, "covid").tolist() == [5, 1, 3]


@given(st.floats(0.001, 0.999), st.integers(0, 2**32 - 1))
def test_prevalence_follows_bayes_and_changes_no_decision(prevalence, seed):
    before = Calibration(slope=0.8, intercept=-0.3, prevalence=0.1, threshold=0.05, target_sensitivity=0.85, films={})
    after, log_odds = before.at_prevalence(prevalence), np.random.default_rng(seed).normal(0, 3, 50)
    old, new = before.probability(log_odds), after.probability(log_odds)
    evidence = old / (1 - old) * (1 - before.prevalence) / before.prevalence
    assert new == pytest.approx(sigmoid(np.log(evidence * prevalence / (1 - prevalence))))
    assert ((old >= before.threshold) == (new >= after.threshold)).all()


def test_prevalence_options():
    conditions = ["covid", "Effusion"]
    assert read_prevalences(["0.04", "effusion=sample"], conditions, "covid") == {"covid": 0.04, "Effusion": None}
    assert read_prevalences(["sample"], conditions, "covid") == {"covid": None, "Effusion": None}
    for option, words in {"4%": "between 0 and 1", "nan": "between 0 and 1", "mass=0.1": "only covid"}.items():
        with pytest.raises(LungateError, match=words):
            read_prevalences([option], conditions, "covid")
    with pytest.raises(LungateError, match="say which finding"):
        read_prevalences(["0.1"], ["Effusion", "Mass"], None)
