"""Figures and their intervals, against scikit-learn, SciPy and worked examples."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta
from sklearn.metrics import average_precision_score, roc_auc_score

from lungate_training.evaluation.bootstrap import Bootstrap, estimate

seeds = st.integers(0, 2**32 - 1)


def one_film_each(count):
    return Bootstrap([str(number) for number in range(count)]), np.ones(count, bool)


@given(seeds)
def test_figures_match_scikit_learn(seed):
    (bootstrap, _), positive = one_film_each(40), np.arange(40) % 3 == 0
    scores = np.random.default_rng(seed).integers(0, 8, 40) + 2.0 * positive  # with ties
    assert bootstrap.auc(scores, positive, ~positive)[0] == pytest.approx(roc_auc_score(positive, scores))
    assert bootstrap.average_precision(scores, positive, ~positive)[0] == pytest.approx(
        average_precision_score(positive, scores)
    )


@pytest.mark.parametrize(("right", "count"), [(3, 3), (0, 5), (29, 30), (50, 100)])
def test_a_share_of_independent_films_gets_jeffreys_interval(right, count):
    bootstrap, everyone = one_film_each(count)
    found, share = estimate(bootstrap.share(np.arange(count) < right, everyone)), right / count
    low, high = beta.interval(0.95, right + 0.5, count - right + 0.5)
    assert found == pytest.approx({"value": share, "low": min(low, share), "high": max(high, share)}, abs=0.04)


@given(seeds, st.integers(2, 30), st.floats(0, 20))
def test_every_interval_holds_its_figure_and_none_claims_certainty(seed, count, separation):
    rng, (bootstrap, everyone) = np.random.default_rng(seed), one_film_each(count)
    positive = np.arange(count) % 2 == 0
    scores = 1 / (1 + np.exp(rng.normal(separation * (0.5 - positive))))
    bounded = [
        bootstrap.auc(scores, positive, ~positive),
        bootstrap.average_precision(scores, positive, ~positive),
        bootstrap.share(scores > 0.5, positive),
        bootstrap.balanced_accuracy(positive, scores > 0.5),
    ]
    for found in map(estimate, bounded):
        assert 0 <= found["low"] <= found["value"] <= found["high"] <= 1 + 1e-6
        assert found["high"] - found["low"] > 0.05
    error = estimate(bootstrap.calibration_error(scores, positive, everyone))
    assert 0 <= error["low"] <= error["value"] <= error["high"]


def test_one_patient_gives_a_mean_no_interval():
    found = estimate(Bootstrap(["a", "a"]).mean(np.array([0.96, 0.97]), np.ones(2, bool)))
    assert (found["low"], found["high"]) == pytest.approx((0, 1), abs=0.03)


def test_inside_sources_a_source_detector_scores_chance():
    source, positive = np.repeat([0, 1], 10), np.array([1] + [0] * 9 + [1] * 9 + [0], bool)
    bootstrap, _ = one_film_each(20)
    assert bootstrap.auc(source, positive, ~positive)[0] == pytest.approx(0.9)
    assert bootstrap.auc(source, positive, ~positive, source)[0] == pytest.approx(0.5)


def test_calibration_error():
    stated, positive = np.array([0.25] * 4 + [0.95] * 4), np.array([1, 0, 0, 0, 1, 1, 0, 0], bool)
    bootstrap, everyone = one_film_each(8)
    assert bootstrap.calibration_error(stated, positive, everyone)[0] == pytest.approx(0.225)


def test_more_films_of_the_same_patients_do_not_narrow_an_interval():
    def interval(films_each):
        patients = np.repeat(np.arange(30), films_each)
        return estimate(Bootstrap(patients.tolist()).share(patients % 2 == 0, patients >= 0))

    assert interval(1) == pytest.approx(interval(10), abs=1e-5)


def test_a_figure_with_nothing_to_count_is_undefined():
    bootstrap, everyone = one_film_each(4)
    assert estimate(bootstrap.share(everyone, ~everyone)) is None
    assert estimate(bootstrap.auc(np.arange(4), everyone, ~everyone)) is None


@pytest.mark.parametrize("positives", [40, 20_000])
def test_an_archives_figures_are_exact_and_its_interval_is_delongs(positives):
    bootstrap, _ = one_film_each(60_000)
    positive = np.arange(60_000) < positives
    scores = np.random.default_rng(0).normal(1.5 * positive)
    found = estimate(bootstrap.auc(scores, positive, ~positive))
    assert found["value"] == pytest.approx(roc_auc_score(positive, scores), abs=1e-12)
    assert bootstrap.average_precision(scores, positive, ~positive)[0] == pytest.approx(
        average_precision_score(positive, scores), abs=1e-12
    )
    sides = np.sort(scores[positive]), np.sort(scores[~positive])
    placements = [np.searchsorted(other, own) / len(other) for own, other in (sides, sides[::-1])]
    error = np.sqrt(sum(each.var() / len(each) for each in placements))
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * error, rel=0.25 if positives < 100 else 0.1)


def test_an_archives_patients_still_count_once():
    patients = np.repeat(np.arange(15_000), 4)
    found = estimate(Bootstrap(patients).share(patients % 2 == 0, patients >= 0))
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 15_000), rel=0.1)
