"""The warning that a shift which was taken for nuisance may be a change of y."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import RidgeCV

from ..._core import warn
from ...exceptions import NuisanceWarning
from .._data._columns import Columns
from .._data._sample import Sample
from ._scores import leading_scores, some_rows

# In deviations of y. If y has truly moved so far, ignoring it costs 0.02 of R^2.
_LARGE_CHANGE = 0.15
# Over the number of rows. Spectra have their signal in very weak directions.
_RIDGES = np.logspace(-8, 2, 21)


def warn_if_erased(
    data: Sample,
    columns: Columns,
    predict: Callable[[Any], np.ndarray],
    units: Any = 1.0,
) -> None:
    """Warn if a model ignores a large move of a ridge's mean to an unlabelled domain.

    `predict` takes rows of the matrix, and gives the targets of `data` times `units`,
    plus any constant.
    """
    X, targets, domain = data.X, data.targets, data.known.domain
    assert domain is not None
    source = some_rows(X, domain >= 0)
    y = targets.values[source] * units
    spread = np.where(y.std(axis=0) > 0, y.std(axis=0), np.inf)
    found = []
    for code in np.unique(domain[domain < 0]) if len(source) > 1 else ():
        index = np.r_[source, some_rows(X, domain == code)]
        rows, scores = X[index], leading_scores(columns.scaled(X)[index])
        ridge = RidgeCV(len(y) * _RIDGES, alpha_per_target=True).fit(
            scores[: len(y)], y
        )
        plain, ours = (
            _change_of_mean(p, len(y)) for p in (ridge.predict(scores), predict(rows))
        )
        erased = (np.abs(plain) - np.abs(ours)) / spread
        j = erased.argmax()
        found.append((erased[j], plain[j], ours[j], j))
    if found and max(found)[0] > _LARGE_CHANGE:
        erased, plain, ours, j = max(found)
        name = "y" if y.shape[1] == 1 else f"column {j} of y"
        warn(
            f"The penalty erases a change of the mean prediction of {erased:.2f} "
            f"standard deviations of {name}. From the labelled rows to an unlabelled "
            f"domain, a plain ridge's mean moves by {plain:+.3g}, and this model's by "
            f"{ours:+.3g}. That is right if only X has shifted, and wrong if the mean "
            "of y has, which unlabelled rows cannot show. Check on a few labelled "
            "rows of that domain, or pass pairs in sample_group.",
            NuisanceWarning,
        )


def _change_of_mean(predicted: np.ndarray, n_source: int) -> np.ndarray:
    columns = np.reshape(predicted, (len(predicted), -1))
    return columns[n_source:].mean(axis=0) - columns[:n_source].mean(axis=0)
