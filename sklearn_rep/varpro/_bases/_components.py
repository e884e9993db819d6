"""The base of the built-in bases: sums of like components of one variable."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..._core import Saved
from .._problem._parameters import Theta

# Grids are made from the step of x, so this bounds their size.
_MAX_STEPS_IN_RANGE = 100_000
# Data that start farther from 0, as a share of their range, are measured from their
# start: an amplitude or a phase at 0 would be a long extrapolation.
_NEAR_ZERO = 0.1


class ComponentBasis(Saved, ABC):
    """`n` components, each with the parameters `_names`, and perhaps some shared ones.

    As a flat vector, theta holds all components' first parameter, then their second,
    then the shared ones. The first parameter orders the components.
    """

    _names: ClassVar[tuple[str, ...]]

    def __init__(self, n: int = 1) -> None:
        self.n = n

    def __call__(self, X: Tensor, theta: Tensor | Mapping[str, Tensor]) -> Tensor:
        """Return the basis matrix for the one column of X."""
        if isinstance(theta, Mapping):
            theta = torch.cat([theta[name].reshape(-1) for name in self._all_names])
        return self._evaluate(X, theta).flatten(1)

    @abstractmethod
    def _columns(self, x: Tensor, *parameters: Tensor) -> Tensor:
        """Return (n_samples, n_components), or a third axis for several columns."""

    @abstractmethod
    def _candidates(
        self, x: np.ndarray, residual: np.ndarray, found: np.ndarray
    ) -> np.ndarray:
        """Propose components, one a row, that might explain the residual."""

    def _halves(self, component: np.ndarray) -> list[np.ndarray]:
        """Return two components that together resemble this one, if there are such."""
        return []

    def _splits(self, found: np.ndarray) -> list[np.ndarray]:
        """Propose sets of components in which one of `found` has become two."""
        return [
            np.vstack([np.delete(found, i, axis=0), *halves])
            for i, component in enumerate(found)
            if (halves := self._halves(component))
        ]

    @property
    def _shared_names(self) -> tuple[str, ...]:
        return ()

    def _shared_start(self, x: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return np.empty(0)

    def _origin(self, x: np.ndarray) -> float:
        """Return the x from which this basis measures, given the training values."""
        return 0.0

    def _check(self) -> None:
        if not (isinstance(self.n, Integral) and self.n >= 1):
            raise ValueError(f"n of basis {self!r} must be a positive integer.")

    @property
    def _all_names(self) -> tuple[str, ...]:
        return self._names + self._shared_names

    def _split(self, flat: Any) -> tuple[Any, Any]:
        """Return the components, one a row, and the shared parameters."""
        n_own = len(flat) - len(self._shared_names)
        return flat[:n_own].reshape(
            len(self._names), n_own // len(self._names)
        ).T, flat[n_own:]

    def _evaluate(self, X: Tensor, flat: Tensor) -> Tensor:
        components, shared = self._split(flat)
        return torch.atleast_3d(self._columns(X, *components.T, *shared))

    def _theta(self, flat: np.ndarray) -> Theta:
        """Return a flat vector as `theta_` shows it."""
        if len(self._all_names) == 1:
            return flat
        components, shared = self._split(flat)
        blocks = map(np.array, [*components.T, *shared])
        return dict(zip(self._all_names, blocks, strict=True))

    def _checked(self, theta0: Theta) -> Theta:
        """Return the user's start in this basis's order of blocks."""
        sizes = dict.fromkeys(self._names, self.n) | dict.fromkeys(
            self._shared_names, 1
        )
        if isinstance(theta0, dict):
            if {name: block.size for name, block in theta0.items()} == sizes:
                return {name: theta0[name] for name in sizes}
        elif theta0.ndim <= 1 and theta0.size == sum(sizes.values()):
            return theta0.reshape(-1)
        raise ValueError(
            f"theta0 for {self!r} must be a dict of blocks with the sizes {sizes}, or "
            "a vector of those values in that order."
        )


def positive(values: Tensor) -> Tensor:
    """Return NaN for what is not positive, so that a solver rejects the step."""
    return torch.where(values > 0, values, torch.nan)


def extent(x: np.ndarray) -> tuple[float, float]:
    """Return the usual distance between neighbouring x, and the range of x."""
    span = float(np.ptp(x))
    return max(
        float(np.median(np.diff(np.unique(x)))), span / _MAX_STEPS_IN_RANGE
    ), span


def near_origin(x: np.ndarray) -> float:
    """Return 0 if x starts within a tenth of its range from 0, and else the least x."""
    return 0.0 if abs(x.min()) <= _NEAR_ZERO * np.ptp(x) else float(x.min())


def binned(bins: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return each column's sums by bin, as rows."""
    return np.array([np.bincount(bins, column) for column in values.T])


def summits(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the highest local maxima, ends included."""
    padded = np.concatenate([[-np.inf], values, [-np.inf]])
    tops = np.flatnonzero((values > padded[:-2]) & (values >= padded[2:]))
    return tops[np.argsort(-values[tops])[:count]]
