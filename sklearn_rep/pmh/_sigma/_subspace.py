"""D1: the nuisance is the subspace in which labelled domains differ."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._core import Random
from .._data._metadata import Metadata
from .._data._pairs import find_pairs, require_pairs
from .._data._targets import Targets
from ._between import BetweenDomains
from ._displacements import (
    beyond_noise,
    differences,
    same_domain_signal,
    same_label_shifts,
    sample,
)
from ._spectrum import rank_at_widest_gap


class D1Subspace(BetweenDomains):
    r"""The subspace in which labelled domains differ.

    .. math:: \Sigma = \bar{l} \, U U^T

    U holds the top directions of the same-class mean differences between domains,
    and of the differences within `sample_group`, if it has pairs. Sigma is the
    projector on them, times their mean eigenvalue to put it in the units of X. With
    a continuous y, the domains are compared at equal targets by a linear fit. Mean
    differences that sampling noise explains are left out, so the rank may be 0.

    `fit` needs y and a `sample_domain` with two or more labelled domains. See
    :class:`SigmaTaskEstimator` for the other attributes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The rank. "auto" cuts at the widest gap that keeps 80% of the trace.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of pairs taken on large data.

    Attributes
    ----------
    signal_share_ : float
        The share of the signal that lies in the subspace too: of the squared
        differences between class means within a domain. Ignoring the subspace costs
        that signal.

    Examples
    --------
    >>> from sklearn_rep import D1Subspace
    >>> X = [[0, 0], [1, 0], [0, 3], [1, 3]]
    >>> D1Subspace().fit(X, [0, 1, 0, 1], sample_domain=list("aabb")).components_
    array([[0., 1.]])
    """

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return same-class mean differences between domains, and pair differences."""
        shifts = pairs = np.empty((0, X.shape[1]))
        if y is not None and sample_domain is not None:
            shifts = same_label_shifts(X, Targets.of(y), sample_domain)
        if sample_group is not None:
            # Groups may be there only to keep the splits whole.
            pairing = find_pairs if len(shifts) else require_pairs
            rows = pairing(sample_group, sample_domain)
            pairs = differences(X, sample(rows, X.shape[1], rng))
        if len(shifts):
            shifts = beyond_noise(shifts, X, sample_domain, Targets.of(y))
        elif not len(pairs):
            return self._no_nuisance(
                X, "pass y and a sample_domain in which labelled domains share a class"
            )
        return np.vstack([shifts, pairs])

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        super()._estimate(X, targets, known, random)
        self.signal_share_ = 0.0
        if targets is not None and known.domain is not None:
            signal = same_domain_signal(self._columns.scaled(X), targets, known.domain)
            inside = np.square(signal @ self._axes_.T).sum()
            self.signal_share_ = float(inside / (np.square(signal).sum() or 1.0))

    def _leading_rank(self) -> int | None:
        rank = len(self._axes_) // 2
        return rank if rank and self.n_components == "auto" else None

    def _auto_rank(self, spectrum: np.ndarray, shape: tuple[int, ...]) -> int:
        return rank_at_widest_gap(spectrum)

    def _decompose(self, rows: np.ndarray, random: Random, wanted: Any) -> None:
        super()._decompose(rows, random, wanted)
        rank = len(self._axes_)
        self._variances_ = np.full(rank, self.spectrum_[:rank].sum() / max(rank, 1))
        self._floor_ = 0.0
