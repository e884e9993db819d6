"""D7: the nuisance is chosen by an adversary, or shown by rewrites."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from ..._core import Interval, Random, as_float64
from .._data._columns import Sizes
from .._data._metadata import Metadata, labelled_by
from .._data._pairs import require_pairs
from .._data._targets import Targets
from .._training._attack import worst_cases
from .._training._nuisance import Nuisance
from ._base import SigmaTaskEstimator
from ._displacements import differences, sample
from ._spectrum import max_displacements
from ._structure import DEFAULT_NOISE

# Keeps the plain network's training a small part of a fit on large data.
_MAX_ROWS = 2048


class D7Adversarial(SigmaTaskEstimator):
    r"""Worst-case perturbations, or rewrites that change only the style.

    .. math:: \Sigma = \mathrm{mean} \, \delta \delta^T, \qquad
        \delta = \arg\max_{|\delta|_\infty \le \epsilon} L(f(x + \delta), y)

    where f is a plain network, fitted first on up to 2,048 labelled rows, and
    :math:`\delta` is found by projected gradient ascent. With `sample_group`, the
    displacements are instead the differences between the rewrites in each group, and
    y is not needed. See :class:`SigmaTaskEstimator` for the other attributes.

    Parameters
    ----------
    epsilon : float, default=None
        The largest change of a column, in the units of X. By default, a tenth of the
        root mean variance of the columns, or of each column's own scale where a PMH
        model gives it one.
    n_steps : int, default=10
        The steps of the ascent.
    adaptive : bool, default=True
        Inside a PMH network, penalise each row along its own one-step perturbation
        of the network as it trains. False penalises along the fixed Sigma, as
        published; an attacker of the new network then moves to other directions.
        Rewrites and the closed-form regressor always use the fixed Sigma.
    n_components : int or "auto", default="auto"
        The largest rank to keep. "auto" drops only a flat tail of noise.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        Where the network is trained and attacked: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the network and the sample of rows.

    Attributes
    ----------
    epsilon_ : float, ndarray of shape (n_features,) or None
        The size of the perturbations, by column if it differs. It is None if Sigma
        came from rewrites.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import D7Adversarial
    >>> sigma = D7Adversarial(0.1, random_state=0).fit(*load_iris(return_X_y=True))
    >>> sigma.get_covariance().diagonal().round(2)
    array([0.01, 0.01, 0.01, 0.01])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SigmaTaskEstimator._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="neither"), None],
        "n_steps": [Interval(Integral, 1, None, closed="left")],
        "adaptive": ["boolean"],
    }
    _takes_scaled_rows: ClassVar[bool] = True
    _reads_pairs: ClassVar[bool] = True
    _training_parameters: ClassVar = ("adaptive",)

    epsilon_: Any

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        n_steps: int = 10,
        adaptive: bool = True,
        n_components: int | str = "auto",
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components, damping=damping, device=device, random_state=random_state
        )
        self.epsilon = epsilon
        self.n_steps = n_steps
        self.adaptive = adaptive

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return the differences of rewrites, or else a plain network's worst cases."""
        if sample_group is not None:
            attack = ["epsilon", "n_steps", "adaptive"]
            self._warn_of_unused("with rewrites in sample_group", attack)
            self.epsilon_ = None
            return differences(X, sample(require_pairs(sample_group), X.shape[1], rng))
        if y is None:
            raise ValueError(
                "D7Adversarial requires y to be passed, but the target y is None. "
                "Without labels, pass rewrites in sample_group."
            )
        size = self._scaled_epsilon()
        self.epsilon_ = float(self.epsilon or 0) or self._columns.size_to_user(size)
        targets = Targets.of(y)
        rows = rng.permutation(labelled_by(sample_domain, len(y)).index)
        if (
            targets.are_classes
        ):  # One row of each comes first, so that none is left out.
            first = rows[np.unique(y[rows], return_index=True)[1]]
            rows = np.concatenate([first, rows[~np.isin(rows, first)]])
        rows = np.sort(rows[: min(_MAX_ROWS, max_displacements(X.shape[1]))])
        return worst_cases(
            as_float64(X[rows]),
            targets._replace(values=y[rows]),
            size,
            self.n_steps,
            Random(int(rng.integers(2**31 - 1)), self._fit_device(X)),
        )

    def _scaled_epsilon(self) -> Sizes:
        if self.epsilon is None:
            return DEFAULT_NOISE * self._unit_**0.5
        return self._columns.size_from_user(float(self.epsilon))

    def _is_given(self) -> bool:
        return self.epsilon is not None and self.epsilon_ is not None

    def _ties_rows(self, X: Any, known: Metadata) -> bool:
        # Worst cases are no sums of rows, and each trial would train a network.
        return self.epsilon_ is None and super()._ties_rows(X, known)

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        if not self.adaptive or self.epsilon_ is None:
            return super()._nuisance(X, known, rng)
        return Nuisance(np.empty((0, X.shape[1])), epsilon=self._scaled_epsilon())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
