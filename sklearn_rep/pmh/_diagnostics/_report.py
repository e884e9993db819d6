"""What a correction did: how well the batches mix, and how much structure is left."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from ..._core import (
    Interval,
    Random,
    as_float64,
    encode_classes,
    most_rows,
    plain,
    validate_params,
)
from .._data._metadata import Sources, batch_codes
from .._data._scores import one_hot

# All distances between so many rows are quick to find.
_MAX_ROWS = 3000


@validate_params(
    {"n_neighbors": [Interval(Integral, 1, None, closed="left")]},
    prefer_skip_nested_validation=True,
)
def batch_report(
    X: Any,
    X_corrected: Any,
    sample_domain: Any,
    y: Any = None,
    *,
    n_neighbors: int = 15,
) -> dict[str, np.ndarray]:
    """Measure how well batches mix and what structure is kept, before and after.

    A correction can always mix the batches by erasing everything, so read the figures
    together. They come from the nearest neighbours among at most 3,000 rows.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows before the correction.
    X_corrected : {array-like, sparse matrix} of shape (n_samples, n_features_out)
        The same rows after any correction.
    sample_domain : array-like of shape (n_samples,) or (n_samples, n_sources)
        Their batches. With several sources, each combination is a batch.
    y : array-like of shape (n_samples,), default=None
        The type of every row, such as a cell type, if that is known.
    n_neighbors : int, default=15
        The neighbours of each row.

    Returns
    -------
    report : dict of str to ndarray of shape (2,)
        Ready for a DataFrame, with a row for each "stage": "before" and "after".

        - "mixing" is the share of neighbours from other batches, over the share that
          chance would give. It is 0 for batches that are apart and about 1 for mixed
          ones. Without y, batches of different types cannot and should not reach 1.
          With y, chance is reckoned within each type.
        - "structure" is the share of a row's neighbours within its own batch in X that
          are still its neighbours there.
        - "label_transfer", with y, is the share of rows whose type is the commonest
          among their neighbours in the other batches.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import D4DomainShift
    >>> from sklearn_rep.pmh import batch_report
    >>> batch = np.repeat([0, 1], 100)
    >>> X = np.random.default_rng(0).normal(size=(200, 5)) + 6 * batch[:, None]
    >>> corrected = D4DomainShift(random_state=0).fit_transform(X, sample_domain=batch)
    >>> report = batch_report(X, corrected, batch)
    >>> report["mixing"].round(), report["structure"].round()
    (array([0., 1.]), array([1., 1.]))
    """
    stages, batch, types, _ = sampled(X, X_corrected, sample_domain, y)
    is_own = batch[:, None] == batch
    is_alike = types[:, None] == types
    others = (is_alike & ~is_own).sum(axis=1) / np.maximum(is_alike.sum(axis=1) - 1, 1)
    figures: dict[str, list[float]] = {"mixing": [], "structure": []}
    if y is not None:
        figures["label_transfer"] = []
    before = None
    for rows in stages:
        gaps = euclidean_distances(rows - rows.mean(axis=0), squared=True)
        np.fill_diagonal(gaps, np.inf)
        near = _nearest(gaps, True, n_neighbors)
        found = (near & ~is_own).sum(axis=1) / near.sum(axis=1)
        figures["mixing"].append(found.sum() / others.sum() if others.any() else np.nan)
        within = _nearest(gaps, is_own, n_neighbors)
        before = within if before is None else before
        figures["structure"].append((within & before).sum() / max(before.sum(), 1))
        if y is not None:
            votes = _nearest(gaps, ~is_own, n_neighbors) @ one_hot(types)
            figures["label_transfer"].append(np.mean(votes.argmax(axis=1) == types))
    columns = {name: np.array(values) for name, values in figures.items()}
    return {"stage": np.array(["before", "after"]), **columns}


def sampled(
    X: Any, X_corrected: Any, sample_domain: Any, y: Any = None
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, list[Any]]:
    """Validate; return a sample of both stages, its batches, types and batch names."""
    stages = [
        check_array(plain(rows, name), accept_sparse="csr", input_name=name)
        for name, rows in (("X", X), ("X_corrected", X_corrected))
    ]
    check_consistent_length(*stages, y)
    n_rows = stages[0].shape[0]
    sources = Sources.read(sample_domain, n_rows)
    sources.refuse_ids()
    size = min(_MAX_ROWS, *(most_rows(rows.shape[1]) for rows in stages))
    index = Random(0).subset(n_rows, size)
    _, first, batch = np.unique(
        batch_codes(sources.codes[index]), return_index=True, return_inverse=True
    )
    if len(first) < 2:
        raise ValueError("sample_domain must hold at least two batches to compare.")
    types = np.zeros(len(index), np.intp)
    if y is not None:
        types = encode_classes(column_or_1d(plain(y, "y"))[index])[1]
    names = [sources.name_of(row) for row in index[first]]
    return [as_float64(rows[index]) for rows in stages], batch, types, names


def _nearest(gaps: np.ndarray, is_allowed: Any, n_neighbors: int) -> np.ndarray:
    """Return a mask of each row's nearest rows among those that are allowed."""
    gaps = np.where(is_allowed, gaps, np.inf)
    count = min(n_neighbors, len(gaps) - 1)
    mask = np.zeros(gaps.shape, bool)
    np.put_along_axis(mask, gaps.argpartition(count - 1, axis=1)[:, :count], True, 1)
    return mask & np.isfinite(gaps)
