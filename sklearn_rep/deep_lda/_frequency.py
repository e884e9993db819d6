"""How often each column is selected, over resamples of the rows."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from .._core import HasMethods, Interval, Random, as_array, plain, validate_params
from ._lda._folds import two_halves

# In lists of q among p columns, about q^2 / (0.4 p) false ones at most reach a
# frequency of 0.7 (Meinshausen and Buehlmann, 2010).
_SQUARED_LENGTH_PER_COLUMN = 0.4
# Among few columns that bound would leave no room for the true ones.
_MIN_LENGTH = 20


@validate_params(
    {
        "estimator": [HasMethods(["fit", "get_support"])],
        "X": ["array-like", "sparse matrix"],
        "y": ["array-like"],
        "n_resamples": [Interval(Integral, 2, None, closed="left")],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=False,
)
def selection_frequency(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    n_resamples: int = 50,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Return how often each column is selected on stratified halves of the rows.

    This is stability selection: the rows are repeatedly split in two, and a copy of the
    estimator is fitted to each half. Columns that reach 0.7 are seldom noise.

    Parameters
    ----------
    estimator : estimator
        A :class:`~sklearn_rep.DeepLDATransformer`, or any selector with
        ``get_support``. It is not changed. Without ``n_features_to_select`` the gated
        encoder may keep most columns, which would make noise look stable. So of p
        features only the ``max(20, sqrt(0.4 p))`` that last longest on its path count.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        Their classes. If a class has only one row, that row is in every half.
    n_resamples : int, default=50
        The number of fits.
    n_jobs : int, default=None
        The number of fits to run at once; -1 is one for each core.
    random_state : int, RandomState instance or None, default=None
        Seeds the halves, and each fit if the estimator has no seed of its own.

    Returns
    -------
    frequency : ndarray of shape (n_features,)
        The share of the fits that selected each column.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rep import DeepLDATransformer
    >>> from sklearn_rep.deep_lda import selection_frequency
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = DeepLDATransformer(n_features_to_select=3)
    >>> frequency = selection_frequency(model, X, y, n_resamples=10, random_state=0)
    >>> X.columns[frequency.argmax()]
    'flavanoids'
    """
    X, y = indexable(plain(X, "X"), plain(y, "y"))
    X = sparse.csr_array(X) if sparse.issparse(X) else X
    # As text, a mark for no label is a class like any other, even if it is NaN.
    names = as_array(y, "y").astype(str).reshape(len(y), -1)[:, 0]
    labels = np.unique(names, return_inverse=True)[1]
    random = Random(random_state)
    halves: list[np.ndarray] = []
    while len(halves) < n_resamples:
        halves += two_halves(labels, np.arange(len(labels)), random.numpy)
    masks = Parallel(n_jobs, return_as="generator")(
        delayed(_select)(estimator, X, y, rows, random.seed())
        for rows in halves[:n_resamples]
    )
    return sum(masks, np.zeros(())) / n_resamples


def _select(estimator: Any, X: Any, y: Any, rows: np.ndarray, seed: int) -> np.ndarray:
    model = clone(estimator)
    if model.get_params().get("random_state", 0) is None:
        model.set_params(random_state=seed)
    mask = model.fit(_safe_indexing(X, rows), _safe_indexing(y, rows)).get_support()
    if hasattr(model, "path_") and model.n_features_to_select is None:
        sizes = model.path_["n_features"]
        most = max(_MIN_LENGTH, (_SQUARED_LENGTH_PER_COLUMN * sizes[0]) ** 0.5)
        lasting = model.path_["features"][np.argmax(sizes <= most)]
        mask &= np.isin(np.arange(len(mask)), lasting)
    return mask
