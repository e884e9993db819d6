"""What a selection knows of the columns before it sees a label: groups, and trust."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ..._core import Preprocessor, as_array, sparse_chunks, to_tensor
from ._examples import Examples

# A column whose variance lies in this many rows is half trusted.
TRUSTED_ROWS = 10


def number_groups(labels: Any, n_features: int) -> np.ndarray:
    """Return each column's group as a number, in the order of first appearance."""
    if labels is None:
        return np.arange(n_features)
    labels = as_array(labels, "feature_groups")
    if labels.shape != (n_features,):
        raise ValueError(
            f"feature_groups needs one label for each of the {n_features} feature(s) "
            f"of X; got shape {labels.shape}."
        )
    numbers: dict[Any, int] = {}
    index = [numbers.setdefault(label, len(numbers)) for label in labels.tolist()]
    if any(label is None or (label == label) is not True for label in numbers):
        raise ValueError(
            "feature_groups has a missing label. Give a column that stands alone a "
            "label of its own, such as its name."
        )
    return np.array(index)


def column_trust(
    X: Any, standardising: Preprocessor, examples: Examples | None = None
) -> np.ndarray:
    """Return a factor for each column: near 1, or less if few rows hold its variance.

    Scaled to unit variance, a rare or heavy-tailed column separates those few rows
    from all others, whatever their class. Their number is n / kurtosis.
    """
    n_rows, n_features = X.shape
    weights = np.ones(n_rows)
    if examples is not None:
        n_rows, weights = examples.n_units, examples.evidence
    factors = standardising.factors
    zeros = (standardising.offset * factors) ** 4
    if sparse.issparse(X):
        sums, n_stored = np.zeros((2, n_features))
        for rows, chunk in sparse_chunks(X):
            j, own = chunk.indices, weights[rows].repeat(np.diff(chunk.indptr))
            values = (chunk.data - standardising.offset[j]) * factors[j]
            sums += np.bincount(j, own * np.square(values**2), n_features)
            n_stored += np.bincount(j, own, n_features)
        sums += (n_rows - n_stored) * zeros
    else:
        chunks = standardising.chunks(X)
        sums = sum(weights[rows] @ np.square(x**2) for rows, x in chunks)
    kurtosis = np.maximum(sums / n_rows, 1)
    return np.sqrt((n_rows + 3 * TRUSTED_ROWS) / (n_rows + kurtosis * TRUSTED_ROWS))


@dataclass(frozen=True)
class Columns:
    """Some columns of X, each in one of ``n_groups`` groups that have a gate each."""

    features: Tensor
    groups: Tensor
    trust: Tensor
    n_groups: int

    @classmethod
    def of(cls, groups: np.ndarray, trust: np.ndarray, device: torch.device) -> Columns:
        """Return all columns."""
        return cls(
            torch.arange(len(groups), device=device),
            to_tensor(groups, device, torch.int64),
            to_tensor(trust, device, torch.float64),
            int(groups.max()) + 1,
        )

    def total(self, values: Tensor) -> Tensor:
        """Sum a value of each column over each group."""
        return values.new_zeros(self.n_groups).index_add(0, self.groups, values)

    def costs(self) -> Tensor:
        """Return what each group's gate counts in the norm of all.

        At equal costs the noise of many columns would win, and at a cost for each
        column no variable of many levels could. Noise spreads as the root.
        """
        return self.total(torch.ones_like(self.trust)).sqrt()

    def keep(self, order: Tensor, size: int) -> tuple[Tensor, Columns]:
        """Keep the first groups of an order; return their columns' positions too."""
        ranks = order.argsort()[self.groups]
        are_single = self.n_groups == len(ranks)  # then the device need not be read
        n_kept = size if are_single else int((ranks < size).sum())
        kept = ranks.argsort(stable=True)[:n_kept]
        return kept, Columns(self.features[kept], ranks[kept], self.trust[kept], size)

    def strongest(self, squares: Tensor, size: int) -> tuple[Tensor, Columns]:
        """Keep the groups with the most of a squared effect, for cost and trust."""
        scores = self.total(squares * self.trust.square()) / self.costs()
        return self.keep(scores.argsort(descending=True, stable=True), size)
