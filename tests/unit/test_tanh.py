import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from lungate.pipeline.tanh import tanh


@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e6, 1e6, width=32)))
def test_it_agrees_with_numpys(values):
    np.testing.assert_allclose(tanh(values), np.tanh(values), rtol=0, atol=5e-7, strict=True)
