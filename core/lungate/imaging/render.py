"""From a frame's stored values to the grey image that a viewer would show, without its border."""

import numpy as np

from lungate.arrays import Array
from lungate.imaging.frame import Frame
from lungate.imaging.geometry import centre, content, extremes, resize
from lungate.imaging.image import GreyImage, view_shape
from lungate.imaging.tags import tag_notices
from lungate.limits import MIN_SIDE
from lungate.results.notices import NoticeCode
from lungate.results.reasons import Reason, Refusal
from lungate.results.wording import notice


def render(frame: Frame, size: tuple[int, int], *, preview: bool = False, keep_levels: bool = False) -> GreyImage:
    """With no window, the image is stretched over its own range, or over 0 to 255 if it is to keep its levels."""

    def refusal(reason: Reason, words: str) -> Refusal:
        return Refusal(reason, words, frame.tags.instance_uid, frame.tags.study_uid)

    if min(frame.shape) < MIN_SIDE:
        words = f"the picture is {frame.shape[1]} x {frame.shape[0]} pixels, and each side needs at least {MIN_SIDE}"
        raise refusal(Reason.TOO_SMALL, words)
    top, left, bottom, right = content(frame.values)
    inside = frame.values[top:bottom, left:right]
    small = frame.rescale(resize(inside, size))
    if keep_levels:
        reach = frame.rescale(np.array([0, 255], np.float32))
    else:
        reach = np.concatenate([frame.rescale(np.array(extremes(inside), np.float32)), small.ravel()])
    low, high = reach.min(), reach.max()
    if not np.isfinite(high - low):
        raise refusal(Reason.CORRUPT, "the pixels or the rescale tags give impossible values")
    if np.ptp(small) <= 1e-5 * np.abs(small).max():
        raise refusal(Reason.BLANK, "the picture is blank")

    def own_range(rescaled: Array) -> Array:
        return np.clip((rescaled - low) / (high - low), 0, 1)

    window, notices = frame.window or own_range, tag_notices(frame.tags)
    if frame.window and _saturated(frame.window(small)) - _saturated(own_range(small)) > 0.25:
        window = own_range
        notices += (notice(NoticeCode.WINDOW_IGNORED),)

    def show(rescaled: Array) -> Array:
        brightness = 1 - window(rescaled) if frame.inverted else window(rescaled)
        return brightness.astype(np.float32, copy=False)

    rows, columns = frame.values.shape
    pixels, whole = show(small), None
    if preview:  # stretched over the film's averages, so that one hot pixel or a wide window does not dim it
        whole = show(frame.rescale(resize(frame.values, view_shape(frame.shape), halve_from=2)))
        whole = np.rint(255 * np.clip((whole - pixels.min()) / (np.ptp(pixels) + 1e-9), 0, 1)).astype(np.uint8)
    box = top / rows, left / columns, bottom / rows, right / columns
    return GreyImage(pixels, frame.shape, box, frame.tags, notices, whole)


def _saturated(brightness: Array) -> float:
    """The share of the middle that is black or white."""
    return float(np.mean(np.abs(centre(brightness) - 0.5) > 0.496))
