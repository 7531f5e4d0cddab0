"""The overlay of a release that maps opacity. It draws only lines, so that the opacity itself can be seen."""

import cv2
import numpy as np

from lungate.arrays import Array

# In the order blue, green, red.
_LUNGS, _OPACITY, _WHITE = (235, 190, 60), (0, 165, 255), (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def outline(film: Array, lungs: Array, opacity: Array, legend: str) -> Array:
    """An upright film in colour, with both masks outlined, and the patient's sides and a legend along the bottom."""
    shown = cv2.cvtColor(cv2.convertScaleAbs(film), cv2.COLOR_GRAY2BGR)
    rows, columns = film.shape
    height = max(8, min(rows, columns) // 36)  # of the letters
    thin = max(1, max(rows, columns) // 512)

    # The sides stay out of the top corners, where they would hide the film's own marker of its side.
    shown[-2 * height :] = shown[-2 * height :] // 4
    baseline, large = rows - height // 2 - 1, 3 * height // 2
    _write(shown, "R", (height // 2, baseline + height // 8), large)
    _write(shown, "L", (columns - large, baseline + height // 8), large)
    start = 4 * height
    for words, colour in (("Lungs", _LUNGS), (legend, _OPACITY if opacity.any() else None)):
        if colour:
            middle = baseline - height // 3
            cv2.line(shown, (start, middle), (start + height, middle), colour, 2 * thin)
            start += large
        start += _write(shown, words, (start, baseline), height) + 2 * height

    for mask, colour, thickness in ((lungs, _LUNGS, thin), (opacity, _OPACITY, 2 * thin)):
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(shown, contours, -1, colour, thickness, cv2.LINE_AA)
    return shown


def _write(shown: Array, words: str, corner: tuple[int, int], height: int) -> int:
    """Gives the width of the words."""
    scale, thickness = cv2.getFontScaleFromHeight(_FONT, height), 1 + height // 20
    cv2.putText(shown, words, corner, _FONT, scale, _WHITE, thickness, cv2.LINE_AA)
    return cv2.getTextSize(words, _FONT, scale, thickness)[0][0]
