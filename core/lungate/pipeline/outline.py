"""The overlay of a release that maps opacity. It draws only lines, so that the opacity itself can be seen."""

import cv2
import numpy as np

from lungate.arrays import Array

# In the order blue, green, red.
_LUNGS, _OPACITY, _WHITE, _BLACK = (235, 190, 60), (0, 165, 255), (255, 255, 255), (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def outline(film: Array, lungs: Array, opacity: Array, legend: str) -> Array:
    """An upright film in colour, with both masks outlined, the patient's sides, and a legend along the bottom."""
    shown = cv2.cvtColor(cv2.convertScaleAbs(film), cv2.COLOR_GRAY2BGR)
    rows, columns = film.shape
    height = max(8, min(rows, columns) // 36)  # of the letters
    thin = max(1, max(rows, columns) // 512)

    shown[-2 * height :] = shown[-2 * height :] // 4
    baseline, start = rows - height // 2 - 1, height
    keys = [("Lungs", _LUNGS), (legend, _OPACITY if opacity.any() else None)]
    for words, colour in keys:
        if colour:
            middle = baseline - height // 2
            cv2.line(shown, (start, middle), (start + height, middle), colour, 2 * thin)
            start += 3 * height // 2
        start += _write(shown, words, (start, baseline), height) + height

    _write(shown, "R", (height, 3 * height), 2 * height)
    _write(shown, "L", (columns - 5 * height // 2, 3 * height), 2 * height)
    for mask, colour, thickness in ((lungs, _LUNGS, thin), (opacity, _OPACITY, 2 * thin)):
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(shown, contours, -1, colour, thickness, cv2.LINE_AA)
    return shown


def _write(shown: Array, words: str, corner: tuple[int, int], height: int) -> int:
    """White on a black shadow, to be read on any grey. Gives the width."""
    scale, thickness = cv2.getFontScaleFromHeight(_FONT, height), 1 + height // 24
    x, y = corner
    for colour, offset in ((_BLACK, thickness), (_WHITE, 0)):
        cv2.putText(shown, words, (x + offset, y + offset), _FONT, scale, colour, thickness, cv2.LINE_AA)
    return cv2.getTextSize(words, _FONT, scale, thickness)[0][0]
