"""D4: the nuisance is the shift from one domain or batch to another."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ..._core import Random
from .._batches._batches import Batches
from .._data._metadata import Metadata, Sources
from .._data._pairs import require_pairs
from .._data._sample import Sample
from .._data._targets import Targets
from .._training._nuisance import Nuisance
from ._base import SigmaTaskEstimator
from ._between import BetweenDomains
from ._displacements import (
    beyond_noise,
    differences,
    mean_shifts,
    same_label_shifts,
    sample,
    shifts_to_unlabelled,
    spread,
)


class D4DomainShift(BetweenDomains):
    r"""The shift from one instrument or site to another.

    .. math:: \Sigma = \mathrm{mean} \, (x_T - x_S)(x_T - x_S)^T

    over true pairs: rows of one `sample_group` in different domains. Unpaired rows are
    never subtracted, as that would estimate the signal. Without `sample_group`, the
    domains are compared within matched groups of rows: classes, rows of equal y, or
    groups that are found in X. What sampling noise, another mix of the groups or a
    change of y explains does not count as a nuisance, so `n_components_` may be 0.

    Without pairs, `transform` corrects batches: it moves each onto the others, which
    keeps any signal along the shift. `sample_domain` may have a column for each source
    of change, such as donor and protocol.

    See :class:`SigmaTaskEstimator` for the attributes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The largest rank of Sigma. "auto" drops only a flat tail of noise.
    match_groups : bool, default=True
        Whether to compare unpaired domains within matched groups. False is as
        published: Sigma then holds the plain differences of the domains' means, by
        class where they have labels, and `transform` only damps.
    per_layer : bool, default=False
        Inside a PMH model with ``encoder="mlp"``, also estimate a Sigma at each hidden
        layer from the pairs' activations, and penalise the output's response to it.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out. Where it moves the batches, "auto" is 0.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of pairs taken on large data, and the search for groups. With
        None, that search is the same in every fit.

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
        "match_groups": ["boolean"],
        "per_layer": ["boolean"],
    }
    __metadata_request__transform: ClassVar[dict[str, bool]] = {"sample_domain": True}
    _training_parameters: ClassVar = ("per_layer",)

    # The state of its `Batches`, if it was fitted as a transformer.
    _batches_: dict[str, Any] | None = None

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        match_groups: bool = True,
        per_layer: bool = False,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.match_groups = match_groups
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
        if y is None and self.match_groups:
            codes = np.unique(sample_domain, return_inverse=True)[1]
            sources = Sources(codes[:, None], [list(range(codes.max() + 1))], None)
            return _spread_of(Batches.fit(X, sources, None, rng))
        if y is None:
            return mean_shifts(X, sample_domain)
        targets = Targets.of(y)
        shifts = same_label_shifts(X, targets, sample_domain)
        if not len(shifts) and (sample_domain >= 0).all():
            return self._no_nuisance(
                X, "no class occurs in two domains; pass pairs in sample_group"
            )
        if self.match_groups:
            shifts = beyond_noise(shifts, X, sample_domain, targets)
        return np.vstack([shifts, self._to_unlabelled(X, targets, sample_domain)])

    def _to_unlabelled(self, X: Any, targets: Targets, domain: Any) -> np.ndarray:
        if self.match_groups:
            return shifts_to_unlabelled(X, targets, domain)
        return mean_shifts(X, domain.clip(max=0))

    def _to_targets(self, train: Sample) -> Nuisance:
        X = self._columns.scaled(train.X)
        shifts = self._to_unlabelled(X, train.targets, train.known.domain)
        return Nuisance(shifts / max(len(shifts), 1) ** 0.5)

    def _must_gain(self, known: Metadata) -> bool:
        return known.group is None and len(known.labelled) < known.labelled.n_rows

    def _fit_alone(self, X: Any, targets: Targets | None, known: Metadata) -> None:
        moves = self.match_groups and known.group is None and known.sources is not None
        if self.match_groups:
            # Where nothing is moved, a new batch is compared with all rows as one.
            seed = 0 if self.random_state is None else self.random_state
            sources, rng = known.sources, Random(seed).numpy
            if sources is None:
                sources = Sources(np.zeros((X.shape[0], 1), np.intp), [], None)
            self._batches_ = Batches.fit(X, sources, targets, rng, moves).state
        if not moves:
            super()._fit_alone(X, targets, known)
            return
        self._fit_validated(X, targets, known)
        if self.damping == "auto":
            self.damping_ = 0.0

    def _scaled_displacements(self, X: Any, *rest: Any) -> np.ndarray:
        y, domain, group, _ = rest
        is_unpaired = group is None and domain is not None and np.ptp(domain) > 0
        if self._batches_ and y is None and is_unpaired:
            return _spread_of(Batches.of(self._batches_))
        return super()._scaled_displacements(X, *rest)

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        nuisance = super()._nuisance(X, known, rng)
        if not self.per_layer:
            return nuisance
        if known.group is None:
            raise ValueError("per_layer=True needs true pairs: pass sample_group.")
        pairs = sample(self._pairs(known), X.shape[1], rng)
        return replace(nuisance, pairs=(X[pairs[:, 0]], X[pairs[:, 1]]))

    def transform(self, X: Any, *, sample_domain: Any = None) -> np.ndarray:
        """Move the rows by the shift of their batch, and damp the nuisance.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        sample_domain : array-like of shape (n_samples,) or (n_samples, n_sources)
            Their batches, as in `fit`. The shift of a batch that is new is estimated
            from these rows, so pass all of it at once. By default, each row is moved by
            its probable shift, judged from the fitted batches.

        Returns
        -------
        X_corrected : ndarray of shape (n_samples, n_features)
            The rows, in the units of X. They are dense, and not centred.
        """
        X = self._checked_rows(X)
        if self._batches_ is None:
            if sample_domain is not None and self.match_groups:
                raise ValueError(
                    "This D4DomainShift keeps no batches: it was fitted inside another "
                    "estimator, or saved by an earlier release. Fit it again, or leave "
                    "out sample_domain."
                )
            return self._damp(X)
        batches = Batches.of(self._batches_)
        moved = batches.moved(X, self._columns.used, sample_domain)
        return self._damp(moved) if self.damping_ or moved is X else moved

    def fit_transform(
        self, X: Any, y: Any = None, sample_domain: Any = None, sample_group: Any = None
    ) -> np.ndarray:
        """Fit, and return ``transform(X, sample_domain=sample_domain)``.

        Parameters
        ----------
        X, y, sample_domain, sample_group : array-like
            As for `fit`.

        Returns
        -------
        X_corrected : ndarray of shape (n_samples, n_features)
            The rows, in the units of X.
        """
        self.fit(X, y, sample_domain, sample_group)
        return self.transform(X, sample_domain=sample_domain)


def _spread_of(batches: Batches) -> np.ndarray:
    """Return rows whose second moment is that of the shifts between levels."""
    rows = np.vstack([spread(shifts) for shifts in batches.shifts_by_source()])
    return rows if rows.any() else rows[:0]
