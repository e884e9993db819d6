"""The `sigma` parameter: an estimator, a name, a matrix, or a list to add up."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._core import Random, StrOptions
from .._data._metadata import Metadata
from .._data._sample import Sample
from .._data._targets import Targets
from .._training._nuisance import Nuisance
from ._adversarial import D7Adversarial
from ._augmentation import D3Augmentation
from ._base import RANKLESS_CONSTRAINTS, SigmaTaskEstimator
from ._given import GivenSigma
from ._shift import D4DomainShift
from ._structure import D2Isotropic, D5Compositional
from ._subspace import D1Subspace
from ._temporal import D6Temporal
from ._trials import Unseen

_BY_NAME: dict[str, type[SigmaTaskEstimator]] = {
    "D1": D1Subspace,
    "D2": D2Isotropic,
    "D3": D3Augmentation,
    "D4": D4DomainShift,
    "D5": D5Compositional,
    "D6": D6Temporal,
    "D7": D7Adversarial,
}
SIGMA_CONSTRAINT = [
    StrOptions(set(_BY_NAME)),
    SigmaTaskEstimator,
    "array-like",
    "sparse matrix",
]


def as_estimator(sigma: Any) -> SigmaTaskEstimator:
    """Return the estimator that a value of the `sigma` parameter stands for."""
    if isinstance(sigma, SigmaTaskEstimator):
        return sigma
    if isinstance(sigma, str):
        if sigma not in _BY_NAME:
            raise ValueError(f"sigma names one of {list(_BY_NAME)}; got {sigma!r}.")
        return _BY_NAME[sigma]()
    is_list = isinstance(sigma, list | tuple)
    if is_list and any(isinstance(item, str | SigmaTaskEstimator) for item in sigma):
        return reduce(operator.add, map(as_estimator, sigma))
    return GivenSigma(sigma)


def inner_copy(sigma: Any, owner: Any, random: Random) -> SigmaTaskEstimator:
    """Clone a `sigma`, filling its open seed, device and image shape from `owner`."""
    sigma = clone(as_estimator(sigma))
    seed = random.seed()
    if sigma.random_state is None:
        sigma.random_state = seed
    if sigma.device == "auto":
        sigma.device = owner.device
    for term in sigma._with_terms():
        if isinstance(term, D3Augmentation):
            term._take_image_shape_of(owner)
    return sigma


class SigmaSum(SigmaTaskEstimator):
    """The sum of two Sigmas, for two nuisances at once. ``first + second`` makes one.

    Parameters
    ----------
    first : SigmaTaskEstimator, str or array-like, default="D2"
        One term, in any form that a PMH model's `sigma` takes.
    second : SigmaTaskEstimator, str or array-like, default="D4"
        The other. Both are cloned, and fitted on the same rows and metadata.
    damping : float or "auto", default="auto"
        How strongly `transform` shrinks X along the nuisance; ``numpy.inf`` projects it
        out.
    device : str, default="auto"
        The device on which Sigma is decomposed: "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the terms that have no seed of their own.

    Attributes
    ----------
    terms_ : list of SigmaTaskEstimator
        The two fitted terms, each with its own `eigengap_`. See
        :class:`~sklearn_rep.SigmaTaskEstimator` for the other attributes.

    Examples
    --------
    >>> from sklearn_rep import D2Isotropic, D5Compositional
    >>> sigma = D5Compositional([1]) + D2Isotropic(1.0)
    >>> sigma.fit([[0, -2], [1, 2]]).get_covariance()
    array([[1., 0.],
           [0., 5.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **RANKLESS_CONSTRAINTS,
        "first": SIGMA_CONSTRAINT,
        "second": SIGMA_CONSTRAINT,
    }
    _takes_scaled_rows: ClassVar[bool] = True

    def __init__(
        self,
        first: Any = "D2",
        second: Any = "D4",
        *,
        damping: float | str = "auto",
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.first = first
        self.second = second
        self.damping = damping
        self.device = device
        self.random_state = random_state

    def displacements(
        self, X: Any, y: Any, sample_domain: Any, sample_group: Any, rng: Any
    ) -> np.ndarray:
        """Return rows whose second moment is the sum of the terms' low-rank parts."""
        factor = np.vstack([term._fixed().factor for term in self.terms_])
        return factor * np.sqrt(len(factor))

    def _estimate(
        self, X: Any, targets: Targets | None, known: Metadata, random: Random
    ) -> None:
        self.terms_ = [
            inner_copy(term, self, random)._fit_for(self, X, targets, known)
            for term in (self.first, self.second)
        ]
        for term in self.terms_:
            term._warn_of_unused("as a term of a sum", ["damping"])
        rows = self.displacements(X, None, None, None, random.numpy)
        self._decompose(rows, random, None)
        self._floor_ = sum(term._floor_ for term in self.terms_)
        self._given_noise_ = sum(term._given_noise_ for term in self.terms_)
        self.spectrum_ = self.spectrum_ + np.mean(self._fixed().white)

    def _moves_empty_columns(self) -> bool:
        terms = map(as_estimator, (self.first, self.second))
        return any(term._moves_empty_columns() for term in terms)

    def _is_given(self) -> bool:
        return any(term._is_given() for term in self.terms_)

    def _ties_rows(self, X: Any, known: Metadata) -> bool:
        return any(term._ties_rows(X, known) for term in self.terms_)

    def _pairs(self, known: Metadata) -> np.ndarray:
        return max((term._pairs(known) for term in self.terms_), key=len)

    def _is_from_rows(self, known: Metadata) -> bool:
        return all(term._is_from_rows(known) for term in self.terms_)

    def _is_estimated(self, known: Metadata) -> bool:
        return any(term._is_estimated(known) for term in self.terms_)

    def _must_gain(self, known: Metadata) -> bool:
        return any(term._must_gain(known) for term in self.terms_)

    def _leading_rank(self) -> None:
        """Each term has its own."""

    def _unseen(self, train: Sample, held_out: Sample) -> Unseen:
        everywhere = np.ones(held_out.X.shape[0], bool)
        stated = [term for term in self.terms_ if not term._is_estimated(train.known)]
        found = [(term._fixed(), everywhere) for term in stated]
        for term in self.terms_:
            found += [] if term in stated else term._unseen(train, held_out)
        return found

    def _nuisance(self, X: Any, known: Metadata, rng: Any) -> Nuisance:
        first, second = (t._nuisance(X, known, rng) for t in self.terms_)
        return first + second


SigmaTaskEstimator._sum_class = SigmaSum


class HasSigma(BaseEstimator):
    """An estimator with a `sigma` parameter."""

    sigma: Any

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. Those of `sigma` can be set even where it is a name.

        Parameters
        ----------
        **params : dict
            Estimator parameters, nested ones such as ``sigma__n_components`` too.

        Returns
        -------
        self : object
            This estimator.
        """
        if any(name.startswith("sigma__") for name in params):
            params["sigma"] = as_estimator(params.get("sigma", self.sigma))
        return super().set_params(**params)
