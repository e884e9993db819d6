"""Cheap models that are fitted to each fold of the labels, in place of a costly one."""

from typing import Any

import numpy as np

from ..._core import Random, Table
from .._lda._examples import Examples
from .._lda._head import project
from .._linear._problem import LinearProblem
from .._linear._shrinkage import fit_shrinkage

# The kernel machine's time grows with the square of its rows.
_KERNEL_ROWS = 3000
_INVERSE_PENALTY = 10


def linear_classes(
    X: Any, examples: Examples, new: Any, table: Table, random: Random
) -> np.ndarray:
    """Return the classes that shrinkage LDA gives the `new` rows."""
    head = fit_shrinkage(LinearProblem(X, examples, table, random), None).head
    return (project(head, new) @ head["slopes"] + head["bias"]).argmax(axis=1)


def kernel_classes(
    points: np.ndarray, examples: Examples, new: np.ndarray, random: Random
) -> np.ndarray:
    """Return the classes that a support vector machine gives the `new` points."""
    from sklearn.svm import SVC  # slow to import

    rows = examples.sample(_KERNEL_ROWS, random)
    # scikit-learn warns where most labels differ, so few rows are given several times.
    copies = 1 + 2 * (examples.labels.max() + 1) // len(rows)
    rows = rows.repeat(copies)
    model = SVC(C=_INVERSE_PENALTY / copies, random_state=0)
    model.fit(points[rows], examples.labels[rows], examples.weights[rows])
    return model.predict(new)
