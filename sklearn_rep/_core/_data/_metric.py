"""Whether rows are compared by their distance or by their angle."""

from typing import Any

import numpy as np
from scipy import sparse

from .._random import Random
from ._chunks import most_rows
from ._moments import column_moments
from ._preprocessor import Preprocessor, of_unit_length, row_lengths

METRICS = {"auto", "euclidean", "cosine"}

# Neighbours are sought on this many principal axes. Further ones add more noise than
# signal to a distance, and the cost of the search grows with them. Data that calls for
# the cosine spreads its signal wider.
GRAPH_AXES = 50
COSINE_AXES = 128

_SAMPLE_ROWS = 1000  # give the shares below to about 0.02
# Rows were normalised if their lengths vary by less than this share of their spread.
_EQUAL_LENGTHS = 0.01
# The first axes hold 0.84 or more of the variance of images, and 0.2 to 0.8 of that of
# text, cells and learned features.
_DIFFUSE_SHARE = 0.8
# Lengths that vary this much, beside the first principal axis, may be what tells rows
# apart.
_TELLING_LENGTHS = 0.75
# In counts, most of which are 0, a length is only the size of a document or a cell. So
# their spread is judged at length 1, where that of ink on a blank page is near 0.8.
_COUNT_FILL = 0.5
_DIFFUSE_COUNT_SHARE = 0.75


def metric_name(is_cosine: bool) -> str:
    """Return the value of `metric` that stands for a choice."""
    return "cosine" if is_cosine else "euclidean"


def graph_axes(is_cosine: bool) -> int:
    """Return the number of principal axes on which neighbours are sought."""
    return COSINE_AXES if is_cosine else GRAPH_AXES


def calls_for_cosine(X: Any) -> bool:
    """Tell whether a validated X is like embeddings, word counts or cells.

    Those are wide, and either normalised already, or spread over many directions with
    lengths that say little.
    """
    if X.shape[1] <= GRAPH_AXES:
        return False
    random = Random(0)  # the answer depends on X alone
    X = X[random.subset(X.shape[0], min(_SAMPLE_ROWS, most_rows(X.shape[1])))]
    total = column_moments(X)[1].sum()
    if total == 0:
        return False
    lengths = row_lengths(X)
    length_variance = lengths[lengths > 0].var()
    if length_variance < _EQUAL_LENGTHS**2 * total:
        return True

    n_filled = X.count_nonzero() if sparse.issparse(X) else np.count_nonzero(X)
    if X.min() >= 0 and n_filled < _COUNT_FILL * X.shape[0] * X.shape[1]:
        return bool(_spectrum(of_unit_length(X), random).sum() < _DIFFUSE_COUNT_SHARE)
    shares = _spectrum(X, random)
    is_telling = length_variance >= _TELLING_LENGTHS * shares[0] * total
    return bool(shares.sum() < _DIFFUSE_SHARE and not is_telling)


def _spectrum(X: Any, random: Random) -> np.ndarray:
    """Return the share of the variance on each of the first principal axes."""
    reduced = Preprocessor.fit(X).with_pca(X, GRAPH_AXES, random)
    norms = np.square(np.asarray(reduced.projection)).sum(axis=0)
    return reduced.as_float32(X).var(axis=0) / norms / X.shape[1]
