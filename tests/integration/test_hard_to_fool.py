"""The starter on altered films. benchmarks/robustness.py measures this on more films, and these bounds are looser."""

import numpy as np
import pytest
from PIL import ImageOps

from tests.kit import alterations, films


@pytest.fixture(scope="module")
def chests(data):
    rows = [row for row in films.rows(data) if row["age_group"] != "child"]
    chosen = [row for label in ("normal", "covid") for row in [each for each in rows if each["label"] == label][:6]]
    return [alterations.open_film(row["path"]) for row in chosen]


@pytest.fixture(scope="module")
def screen_all(screener):
    return lambda pictures: list(screener.screen_many(map(alterations.save, pictures), pictures=["mask"]))


@pytest.fixture(scope="module")
def clean(screen_all, chests):
    return screen_all(chests)


def firm(result):
    return result.findings["lung_opacity"].decision if result.scores and not result.scores.doubts else None


def codes(result):
    return {notice.code for notice in result.notices}


@pytest.mark.parametrize("change", alterations.CHANGES, ids=lambda change: change.__name__)
def test_an_altered_film_gets_the_clean_films_answer_or_a_doubt(change, screen_all, chests, clean):
    rng = np.random.default_rng(0)
    after = screen_all([change(rng, film) for film in chests])
    pairs = [(firm(one), firm(other)) for one, other in zip(clean, after, strict=True) if firm(one) and firm(other)]
    assert sum(one != other for one, other in pairs) <= 2
    if change is alterations.glare:
        assert sum("glare" in codes(result) for result in after) >= 4
    else:
        assert len(pairs) >= len(chests) / 2


def test_a_gateway_finds_the_film_in_a_screenshot_as_a_screener_does(screener, client, chests):
    screenshot = alterations.save(alterations.viewer(np.random.default_rng(0), chests[-1]))
    result = client.screen(screenshot)
    assert "surround_removed" in codes(result)
    assert result.scores.probability == pytest.approx(screener.screen(screenshot).scores.probability, abs=1e-4)


def test_a_mirrored_film_is_in_doubt_and_keeps_the_patients_sides(screen_all, chests, clean):
    mirrored = screen_all([ImageOps.mirror(film) for film in chests])
    caught = [(one, other) for one, other in zip(clean, mirrored, strict=True) if "mirrored" in codes(other)]
    assert len(caught) >= len(chests) - 1
    assert not any(firm(other) for _, other in caught)
    assert np.mean([abs(one.extent.right - other.extent.right) for one, other in caught]) < 0.2


def test_half_a_chest_or_two_films_get_no_score_and_cut_bases_no_all_clear(screen_all, chests, clean):
    rng = np.random.default_rng(0)
    assert sum(bool(result.scores) for result in screen_all([alterations.half(rng, film) for film in chests])) <= 1
    pairs = screen_all([alterations.side_by_side(film, chests[0]) for film in chests])
    assert sum(result.reason_code == "several_films" for result in pairs) >= len(chests) - 1
    cut = [alterations.without_bases(film, result.pictures["mask"]) for film, result in zip(chests, clean, strict=True)]
    assert sum(firm(result) == "absent" for result in screen_all(cut)) <= 1


def test_a_young_child_is_known_by_the_pixels_unless_an_age_is_given(screener, data):
    children = [row["path"] for row in films.rows(data) if row["source"] == "kermany"][:20]
    caught = [path for path in children if "looks_like_a_child" in codes(screener.screen(path))]
    assert len(caught) >= 18
    assert screener.screen(caught[0]).scores.out_of_range
    assert "looks_like_a_child" not in codes(screener.screen(caught[0], age=30))
