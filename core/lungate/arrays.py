"""The type of every NumPy array here."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
