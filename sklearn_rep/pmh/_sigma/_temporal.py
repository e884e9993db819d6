"""D6: the nuisance is drift along a sequence."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar

import numpy as np

from ..._core import Attributes, Interval, Random
from .._data._metadata import Metadata
from .._data._pairs import consecutive, require_pairs
from .._data._sample import Sample
from .._data._targets import Targets
from .._training._nuisance import Nuisance
from ._base import SigmaTaskEstimator
from ._displacements import differences, sample
from ._trials import Unseen


def _runs(n_rows: int, targets: Targets | None, domain: Any, group: Any) -> np.ndarray:
    """Return a code for the rows of one sequence and class, or -1 for none."""
    if group is not None:
        require_pairs(group)
        sequence = group
    elif targets is None or domain is None:
        sequence = np.zeros(n_rows, dtype=np.intp)
    else:
        sequence = domain
    if targets is None:
        return sequence
    y = targets.values
    label = y + 1 if targets.are_classes else np.isnan(y[:, 0]).astype(np.intp)
    return np.where(sequence < 0, -1, sequence * (label.max() + 1) + label)


def _steps(X: Any, targets: Targets | None, pairs: np.ndarray) -> np.ndarray:
    """Return the pairs' differences, less the part that follows a continuous y."""
    steps = differences(X, pairs)
    if targets is not None and not targets.are_classes:
        moves = np.nan_to_num(differences(targets.values, pairs))
        steps -= moves @ np.linalg.lstsq(moves, steps, rcond=None)[0]
    return steps


def _keep_what_builds_up(attributes: Attributes) -> None:
    """Leave format 2, which stored its sum with one step."""
    if (total := attributes.pop("accumulated_variance_", None)) is not None:
        step = attributes["_variances_"] + attributes["_floor_"]
        attributes["_built_up_"] = np.maximum(total - step, 0)


class D6Temporal(SigmaTaskEstimator):
    r"""Drift along sequences.

    .. math:: \Sigma = \mathrm{mean} \, (x_t - x_{t-1})(x_t - x_{t-1})^T

    over consecutive rows among those that share a `sample_group` and a class. Rows
    must be in time order. Without `sample_group`, the labelled rows are one sequence.
    With a continuous y, the part of each step that follows y linearly is taken out.

    Sigma has the size of one step, but drift builds up. So along each direction, a PMH
    model is penalised for one step plus `horizon` times what builds up within a
    sequence. White noise does not build up. See :class:`SigmaTaskEstimator` for the
    other attributes.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" drops only a flat tail of noise.
    horizon : float, default=10.0
        How many times longer than a training sequence the drift may go on. At 0 a
        PMH model is penalised with Sigma itself, as published.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of steps taken on large data.

    Attributes
    ----------
    accumulated_variance_ : ndarray of shape (`n_components_`,)
        Along each direction, the mean square of the difference between any two rows
        of a sequence and class; at least that of one step.

    Examples
    --------
    >>> from sklearn_rep import D6Temporal
    >>> X = [[0, 0], [0, 1], [0, 2], [5, 0], [5, 1]]
    >>> D6Temporal().fit(X, sample_group=[0, 0, 0, 1, 1]).components_
    array([[0., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "horizon": [Interval(Real, 0, None, closed="left")],
    }
    _migrations: ClassVar = {2: _keep_what_builds_up}
    _takes_scaled_rows: ClassVar[bool] = True
    _training_parameters: ClassVar = ("horizon",)

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        horizon: float = 10.0,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.horizon = horizon

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return the steps within each sequence and label."""
        targets = None if y is None else Targets.of(y)
        pairs = consecutive(_runs(X.shape[0], targets, sample_domain, sample_group))
        if len(pairs) == 0:
            return self._no_nuisance(X, "no two rows of a sequence share a label")
        return _steps(X, targets, sample(pairs, X.shape[1], rng))

    def _subtracts_rows(self, known: Metadata) -> bool:
        return True

    def _is_from_rows(self, known: Metadata) -> bool:
        return True

    def _unseen(self, train: Sample, held_out: Sample) -> Unseen:
        factor = np.sqrt(self.horizon * self._built_up_)[:, None] * self._axes_
        return [(Nuisance(factor), np.ones(held_out.X.shape[0], bool))]

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        super()._estimate(X, targets, known, random)
        # Rows that are neighbours in a random order are any two rows of a run.
        order = random.numpy.permutation(X.shape[0])
        runs = _runs(X.shape[0], targets, known.domain, known.group)
        pairs = order[consecutive(runs[order])]
        scaled = self._columns.scaled(X)
        moves = _steps(scaled, targets, sample(pairs, X.shape[1], random.numpy))
        variance = np.square(moves @ self._axes_.T).sum(axis=0) / max(len(moves), 1)
        self._built_up_ = np.maximum(variance - self._variances_ - self._floor_, 0)

    @property
    def accumulated_variance_(self) -> np.ndarray:
        columns = self._columns
        built_up = columns.to_user(np.sqrt(self._built_up_)[:, None] * self._axes_)
        along = np.square(built_up @ self._user_axes()[0].T).sum(axis=0)
        return self.explained_variance_ + along

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        variance = self._variances_ + self.horizon * self._built_up_
        return Nuisance(np.sqrt(variance)[:, None] * self._axes_, self._floor_)
