"""A synthetic input whose outputs a release records, to prove that a loaded model is the one that was measured."""

import numpy as np

from lungate.arrays import Array
from lungate.errors import ReleaseError
from lungate.inference.backend import Graph, Outputs

# Relative to each output's size. Kernels differ between processors, and more so at low precision.
TOLERANCE = {"fp32": 2e-3, "fp16": 5e-2, "int8": 1e-1}


def phantom(shape: tuple[int, int, int]) -> Array:
    """Two dark, ribbed ovals on grey. Part of the release format: changing it fails every stored self-check."""
    channels, rows, columns = shape
    down, across = np.mgrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    lungs = np.exp(-((((np.abs(across) - 0.42) / 0.3) ** 2 + (down / 0.65) ** 2) ** 2))
    ribs = 0.15 * np.sin(28 * (down - 0.6 * (np.abs(across) - 0.3) ** 2)) + 0.1 * across
    return np.stack([0.8 + lungs * (ribs - 1.6)] * channels).astype(np.float32)


def sample(outputs: Outputs) -> Outputs:
    return {name: values.ravel()[:: values.size // 24 | 1] for name, values in outputs.items()}


def difference(found: Array, expected: Array) -> float:
    if found.shape != expected.shape or not np.isfinite(found).all():
        return np.inf
    return float(np.abs(found - expected).max() / max(1.0, np.abs(expected).max()))


def check(graph: Graph, outputs: Outputs) -> None:
    found = sample(outputs)
    for name, expected in graph.self_check.items():
        if name not in found or difference(found[name], expected) > TOLERANCE[graph.precision]:
            raise ReleaseError(f"{graph.name} version {graph.version} fails its self-check: output {name} differs")
