"""Cross-validation splits that respect domains and groups."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from ..._core import as_array
from ._metadata import Codes, Metadata, Sources, canonical, encode

# Each trial costs a fit. So many tested rows tell errors apart to a few per cent.
_TRIAL_SPLITS = 10
_TRIAL_ROWS = 1000


def domain_splits(
    sample_domain: ArrayLike,
    sample_group: ArrayLike | None = None,
    *,
    n_splits: int = 5,
    test_domain: Any = None,
) -> list[tuple[Codes, Codes]]:
    """Make cross-validation splits that respect domains and groups.

    Ordinary cross-validation scores the placeholder labels of unlabelled rows, and
    tests on a sample whose other measurement it trained on. Here an unlabelled row is
    never tested, and no partner of a tested row is trained on. The splits are
    deterministic. Any `n_splits` consecutive rows go to different folds, which balances
    data that is sorted by class.

    Parameters
    ----------
    sample_domain : array-like of shape (n_samples,)
        The domain of each row. A negative integer marks an unlabelled row. With a
        column for each source of change, a domain is a tuple of their values.
    sample_group : array-like of shape (n_samples,), default=None
        Rows with one value stay on one side of each split. A negative value means
        no partner.
    n_splits : int, default=5
        The number of folds.
    test_domain : int, str or tuple, default=None
        Test only the rows of this labelled domain. By default every labelled row
        is tested once.

    Returns
    -------
    splits : list of (train, test) index arrays
        For the `cv` argument of scikit-learn's searches. Partners of tested rows
        that cannot be tested themselves are in neither array.

    Examples
    --------
    >>> from sklearn_rep.pmh import domain_splits
    >>> splits = domain_splits([0, 0, -1, -1], [7, 8, 7, -1], n_splits=2)
    >>> sorted((train.tolist(), test.tolist()) for train, test in splits)
    [([0, 2, 3], [1]), ([1, 3], [0])]
    """
    check_scalar(n_splits, "n_splits", Integral, min_val=2)
    n_samples = len(np.atleast_1d(as_array(sample_domain, "sample_domain")))
    sources = Sources.read(sample_domain, n_samples)
    domain = sources.domain
    testable = domain >= 0
    if test_domain is not None:
        codes, first = np.unique(domain[testable], return_index=True)
        labelled = [sources.name_of(row) for row in np.flatnonzero(testable)[first]]
        if not isinstance(test_domain, tuple):
            test_domain = canonical(test_domain, "test_domain")
        if test_domain not in labelled:
            raise ValueError(
                f"test_domain={test_domain!r} is not among the labelled domains "
                f"{labelled}. Unlabelled rows cannot be scored."
            )
        testable = domain == codes[labelled.index(test_domain)]

    unit = units_of(encode(sample_group, "sample_group", n_samples), n_samples)
    if (n_units := len(np.unique(unit[testable]))) < n_splits:
        raise ValueError(
            f"n_splits={n_splits} exceeds the {n_units} labelled rows or groups "
            "that can be tested."
        )
    return _splits(unit, testable, n_splits)


def trial_splits(known: Metadata) -> list[tuple[Codes, Codes]]:
    """Return splits of the same kind for a choice inside `fit`; none of one group."""
    n_rows, n_labelled = known.labelled.n_rows, len(known.labelled)
    unit = units_of(known.group, n_rows)
    n_splits = min(_TRIAL_SPLITS, len(np.unique(known.labelled.rows(unit))))
    if n_splits < 2:
        return []
    testable = known.labelled.spread(np.ones(n_labelled, bool), False)
    n_needed = math.ceil(n_splits * _TRIAL_ROWS / n_labelled)
    return _splits(unit, testable, n_splits)[:n_needed]


def units_of(group: Codes | None, n_samples: int) -> Codes:
    """Return a code for each group, and one for each row that is in none."""
    rows = np.arange(n_samples)
    return rows if group is None else np.where(group >= 0, group, n_samples + rows)


def _splits(
    unit: Codes, testable: np.ndarray, n_splits: int
) -> list[tuple[Codes, Codes]]:
    tested = np.unique(unit[testable])
    # A fresh order in each round, or labels that cycle would fill whole folds.
    rounds = np.tile(np.arange(n_splits), (-(-len(tested) // n_splits), 1))
    fold = np.random.default_rng(0).permuted(rounds, axis=1).ravel()[: len(tested)]
    held_out = [np.isin(unit, tested[fold == k]) for k in range(n_splits)]
    return [(np.flatnonzero(~out), np.flatnonzero(out & testable)) for out in held_out]
