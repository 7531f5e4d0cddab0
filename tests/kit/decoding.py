"""What the tests of decoding share."""

import numpy as np
import pytest
from pydicom import uid

from lungate.imaging.decode import decode
from lungate.results.reasons import Refusal
from tests.kit import forms


def reason_for(data):
    with pytest.raises(Refusal) as refusal:
        decode(data)
    return refusal.value.reason


def levels_apart(first, second):
    """The mean difference in grey levels, once each is on the same scale."""
    first, second = ((each - each.mean()) / each.std() for each in (first, second))
    return 60 * np.abs(first - second).mean()


def small_film(syntax):
    pixels = forms.sample((200, 190))
    return forms.dataset(forms.eight_bit(pixels) if syntax == uid.JPEGBaseline8Bit else pixels, syntax)
