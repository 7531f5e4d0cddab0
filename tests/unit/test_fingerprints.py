"""Knowing a film again."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lungate.imaging.decode import decode
from lungate.imaging.fingerprints import fingerprint, matches
from tests.kit import forms, phantoms


def of(file):
    return fingerprint(decode(file).pixels)


@given(st.integers(200, 700), st.integers(200, 700), st.floats(0.7, 1.4), st.integers(60, 100))
def test_a_film_is_known_at_another_size_contrast_and_quality(rows, columns, gamma, quality):
    pixels = forms.enlarge(forms.sample() ** gamma, (rows, columns), noise=0)
    copy = forms.pillow(forms.eight_bit(pixels), "JPEG", quality=quality)
    assert matches([of(copy)], [of(forms.png(forms.sample()))]) == [(0, 0)]


def test_different_films_do_not_match_and_pairs_are_found_across_chunks():
    rng = np.random.default_rng(0)
    chests = [of(forms.png(phantoms.chest(rng, "normal")[0])) for _ in range(20)]
    assert matches(chests, chests) == [(number, number) for number in range(20)]
    strangers = [rng.bytes(32) for _ in range(2100)]
    assert matches(strangers + chests[:1], strangers[5:6] + chests) == [(5, 0), (2100, 1)]


def test_the_fingerprint_is_fixed_for_good():
    """Stored releases hold fingerprints, so a change would let them be measured on their training films."""
    assert matches(
        [of(forms.png(forms.sample()))],
        [bytes.fromhex("b55c505341138616caf0d567f5aaea42175a4aedf9aefdf6b40600022df35fbf")],
    ) == [(0, 0)]
