import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from lungate.pipeline.squashing import sigmoid, tanh


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e6, 1e6, width=32)))
def test_they_agree_with_numpys(values):
    np.testing.assert_allclose(tanh(values), np.tanh(values), rtol=0, atol=5e-7, strict=True)
    np.testing.assert_allclose(sigmoid(values), 0.5 + 0.5 * np.tanh(values / 2), rtol=0, atol=5e-7, strict=True)
