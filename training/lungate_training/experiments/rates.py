"""The papers' figures from a confusion matrix, whose rows are the truth and whose first class is the positive one."""

import numpy as np
from sklearn.metrics import confusion_matrix

from lungate.arrays import Array


def confusion(truth: Array, called: Array, classes: int = 2) -> Array:
    return confusion_matrix(truth, called, labels=range(classes))


def averaged(matrix: Array) -> dict[str, float]:
    """Precision, recall and F1 are means over the classes. A class that is never called has no precision."""
    right, true, called = matrix.diagonal(), matrix.sum(1), matrix.sum(0)
    return {
        "accuracy": right.sum() / true.sum(),
        "precision": np.mean(right / np.maximum(called, 1)),
        "recall": np.mean(right[true > 0] / true[true > 0]),
        "F1": np.mean(2 * right / np.maximum(true + called, 1)),
    }


def binary_view(matrix: Array, positives: list[int]) -> dict[str, float]:
    """Some classes against the others, as if every class were as common, and then both sides."""
    shares, positive = matrix / matrix.sum(1, keepdims=True), np.isin(range(len(matrix)), positives)
    flagged = shares[:, positive].sum(1)
    sensitivity, specificity = flagged[positive].mean(), 1 - flagged[~positive].mean()
    return {
        "precision": sensitivity / (sensitivity + 1 - specificity or 1),
        "accuracy": (sensitivity + specificity) / 2,
        "false omission rate": (1 - sensitivity) / (1 - sensitivity + specificity or 1),
        "specificity": specificity,
        "sensitivity": sensitivity,
        "geometric mean": np.sqrt(sensitivity * specificity),
        "Youden's index": sensitivity + specificity - 1,
    }
