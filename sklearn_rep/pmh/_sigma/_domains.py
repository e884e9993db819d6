"""D1 and D4: the nuisance is what differs between domains."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import svdvals

from ..._core import Random, as_float64
from .._data._metadata import Metadata
from .._data._pairs import find_pairs, require_pairs
from .._data._targets import Targets
from .._training._nuisance import FIRM_STRENGTH, Nuisance
from ._base import LEAKED_SHARE, SigmaTaskEstimator
from ._displacements import (
    beyond_noise,
    differences,
    mean_shifts,
    same_domain_signal,
    same_label_shifts,
    sample,
    shift_to_unlabelled,
)
from ._spectrum import (
    EXACT_SIZE,
    max_displacements,
    rank_at_widest_gap,
    zero_rounding_error,
)

# The automatic strength for a subspace that holds all the signal: next to nothing.
_STRENGTH_ON_SIGNAL = 1e-4


class _BetweenDomains(SigmaTaskEstimator):
    """What D1 and D4 share: Sigma may come from the means of labelled rows."""

    _takes_scaled_rows: ClassVar[bool] = True
    _reads_pairs: ClassVar[bool] = True

    def _most_damping(self, X: Any, known: Metadata) -> float:
        """Keep the damped rows independent, for a model that tunes itself on them.

        A row's leverage goes with the sum of the inverse eigenvalues of the Gram
        matrix, so the damped directions may add only a small share to that sum.
        """
        if known.n_labelled_domains < 2 or not self._ties_rows(X, known):
            return np.inf
        n_rows, allowed = len(known.labelled), len(self._axes_) / LEAKED_SHARE
        size = min(EXACT_SIZE, max_displacements(X.shape[1]))
        rows = as_float64(X[known.labelled.index[Random(0).subset(n_rows, size)]])
        values = zero_rounding_error(svdvals(rows - rows.mean(axis=0)) ** 2)
        inverses = n_rows / len(rows) * (1 / values[values > 0]).sum()
        # Two domains that are damped by d lie sqrt(unit / d) apart.
        return float(n_rows / 4 * self._user_unit_ * inverses / allowed)


class D1Subspace(_BetweenDomains):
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
        How hard `transform` damps; ``numpy.inf`` projects the nuisance out.
    device : str, default="auto"
        Where Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of pairs taken on large data.

    Attributes
    ----------
    signal_share_ : float
        The share of the signal that lies in the subspace too: of the squared
        differences between class means within a domain. Ignoring the subspace costs
        that signal, so ``strength="auto"`` is ``1e-4 ** signal_share_``.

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

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        return replace(self._fixed(), strength=_STRENGTH_ON_SIGNAL**self.signal_share_)

    def _auto_rank(self, spectrum: np.ndarray, shape: tuple[int, ...]) -> int:
        return rank_at_widest_gap(spectrum)

    def _decompose(self, rows: np.ndarray, random: Random, wanted: Any) -> None:
        super()._decompose(rows, random, wanted)
        rank = len(self._axes_)
        self._variances_ = np.full(rank, self.spectrum_[:rank].sum() / max(rank, 1))
        self._floor_ = 0.0


class D4DomainShift(_BetweenDomains):
    r"""The shift from one instrument or site to another.

    .. math:: \Sigma = \mathrm{mean} \, (x_T - x_S)(x_T - x_S)^T

    over true pairs: rows of one `sample_group` in different domains. Unpaired rows
    are never subtracted, as that would estimate the signal. Without `sample_group`,
    the displacements are each class's own shift between domains. The classes of an
    unlabelled domain are guessed, and may be missing or differently frequent there.
    With a continuous y, or none, only the shift of its mean is known.

    A difference that sampling noise or other class shares explain is no nuisance:
    `n_components_` is then 0, and a model trains as with ``strength=0``.

    See :class:`SigmaTaskEstimator` for the attributes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" cuts only at a flat floor of noise.
    per_layer : bool, default=False
        Inside a PMH model with ``encoder="mlp"``, also estimate a Sigma at each hidden
        layer from the pairs' activations, and penalise the output's response to it.
    damping : float or "auto", default="auto"
        How hard `transform` damps; ``numpy.inf`` projects the nuisance out.
    device : str, default="auto"
        Where Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of pairs taken on large data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import D4DomainShift
    >>> X = [[1, 0], [2, 0], [1, 3], [2, 3]]
    >>> sigma = D4DomainShift(damping=np.inf)
    >>> sigma.fit_transform(X, sample_domain=[0, 0, -1, -1], sample_group=[0, 1, 0, 1])
    array([[1., 0.],
           [2., 0.],
           [1., 0.],
           [2., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "per_layer": ["boolean"],
    }
    _training_parameters: ClassVar = ("per_layer",)

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        per_layer: bool = False,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.per_layer = per_layer

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return the differences of true pairs, or else of means."""
        if sample_group is not None:
            pairs = require_pairs(sample_group, sample_domain)
            return differences(X, sample(pairs, X.shape[1], rng))
        if sample_domain is None or np.ptp(sample_domain) == 0:
            return self._no_nuisance(
                X,
                "pass a sample_domain with two or more domains, and sample_group if "
                "rows are paired",
            )
        if y is None:
            return mean_shifts(X, sample_domain)
        targets = Targets.of(y)
        shifts = same_label_shifts(X, targets, sample_domain)
        unlabelled = np.unique(sample_domain[sample_domain < 0])
        if not len(shifts) + len(unlabelled):
            return self._no_nuisance(
                X, "no class occurs in two domains; pass pairs in sample_group"
            )
        return np.vstack(
            [beyond_noise(shifts, X, sample_domain, targets)]
            + [shift_to_unlabelled(X, targets, sample_domain == d) for d in unlabelled]
        )

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        super()._estimate(X, targets, known, random)
        self._is_shift_of_mean_ = (
            known.group is None
            and targets is not None
            and not targets.are_classes
            and len(known.labelled) < X.shape[0]
        )

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        nuisance = super()._nuisance(X, known, rng)
        domain, group = known.domain, known.group
        if self.per_layer:
            if group is None:
                raise ValueError("per_layer=True needs true pairs: pass sample_group.")
            pairs = sample(find_pairs(group, domain), X.shape[1], rng)
            return replace(nuisance, pairs=(X[pairs[:, 0]], X[pairs[:, 1]]))
        if self._is_shift_of_mean_ and known.n_labelled_domains < 2:
            return replace(nuisance, strength=FIRM_STRENGTH)
        return nuisance
