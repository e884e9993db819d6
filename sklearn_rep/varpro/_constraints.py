"""Convex sets for the nonlinear parameters."""

from abc import ABC, abstractmethod
from numbers import Real

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._core import Saved, plain


class ConstraintSet(Saved, ABC):
    """A closed convex set, which the solvers use through two methods on tensors.

    Subclass it and write `vertex` and `project` to add a set.

    Examples
    --------
    >>> from sklearn_rep.varpro import ConstraintSet, L1Ball
    >>> isinstance(L1Ball(1.0), ConstraintSet)
    True
    """

    @abstractmethod
    def vertex(self, gradient: Tensor) -> Tensor:
        """Return a point s of the set that minimises ``<gradient, s>``."""

    @abstractmethod
    def project(self, point: Tensor) -> Tensor:
        """Return the point of the set that is nearest to `point`."""

    def _check(self, shape: tuple[int, ...]) -> None:
        """Raise ValueError unless the set can hold a block of this shape."""


class Box(ConstraintSet):
    """Bounds on each parameter: ``lower <= theta <= upper``.

    Parameters
    ----------
    lower, upper : float or array-like, default=-inf and inf
        They are broadcast to the block's shape. None means no bound. Equal bounds hold
        a parameter fixed.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import Box
    >>> Box(0, [1, 2]).project(torch.tensor([-1.0, 5.0]))
    tensor([0., 2.])
    """

    def __init__(
        self, lower: ArrayLike | None = -np.inf, upper: ArrayLike | None = np.inf
    ) -> None:
        self.lower = lower
        self.upper = upper

    def vertex(self, gradient: Tensor) -> Tensor:
        """Return the corner against the gradient; infinite on an open side."""
        return torch.where(gradient > 0, *self._bounds_like(gradient))

    def project(self, point: Tensor) -> Tensor:
        """Return the point clipped to the bounds."""
        return point.clamp(*self._bounds_like(point))

    def _bounds(self, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        def fill(bound: ArrayLike | None, default: float) -> np.ndarray:
            given = np.asarray(plain(bound, "A bound"))
            if given.dtype == object:
                given = np.where(np.equal(given, np.array(None)), default, given)
            return np.full(shape, given, dtype=np.float64)

        return fill(self.lower, -np.inf), fill(self.upper, np.inf)

    def _bounds_like(self, point: Tensor) -> tuple[Tensor, Tensor]:
        lower, upper = self._bounds(tuple(point.shape))
        return point.new_tensor(lower), point.new_tensor(upper)

    def _check(self, shape: tuple[int, ...]) -> None:
        try:
            lower, upper = self._bounds(shape)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The bounds of constraint {self!r} must be numbers that broadcast to "
                f"the parameters' shape {shape}."
            ) from error
        if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
            raise ValueError(f"constraint {self!r} is empty: it needs lower <= upper.")


class _Ball(ConstraintSet):
    def __init__(self, radius: float = 1.0) -> None:
        self.radius = radius

    def _check(self, shape: tuple[int, ...]) -> None:
        if not (isinstance(self.radius, Real) and 0 < float(self.radius) < np.inf):
            raise ValueError(
                f"The radius of constraint {self!r} must be positive and finite."
            )


class L1Ball(_Ball):
    """The set ``sum |theta| <= radius``, which favours sparse parameters.

    Parameters
    ----------
    radius : float, default=1.0
        The bound on the sum, over the whole block.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import L1Ball
    >>> L1Ball(2.0).project(torch.tensor([3.0, 0.5]))
    tensor([2., 0.])
    """

    def vertex(self, gradient: Tensor) -> Tensor:
        """Return the signed axis along which the gradient is steepest."""
        return -self.radius * gradient.sign() * _indicator_of_largest(gradient.abs())

    def project(self, point: Tensor) -> Tensor:
        """Return the point soft-thresholded onto the ball."""
        size = point.abs()
        size = (size - _threshold(size, self.radius).clamp(min=0)).clamp(min=0)
        # Rounding in the threshold of a distant point can leave it just outside.
        return point.sign() * size / (size.sum() / self.radius).clamp(min=1)


class L2Ball(_Ball):
    """The set ``sum theta^2 <= radius^2``: for a matrix, the Frobenius ball.

    Parameters
    ----------
    radius : float, default=1.0
        The bound on the norm of the whole block.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import L2Ball
    >>> L2Ball(5.0).project(torch.tensor([6.0, 8.0]))
    tensor([3., 4.])
    """

    def vertex(self, gradient: Tensor) -> Tensor:
        """Return the point of the sphere opposite the gradient."""
        return -self.radius * unit(gradient)

    def project(self, point: Tensor) -> Tensor:
        """Return the point shrunk onto the ball."""
        return point / (point.norm() / self.radius).clamp(min=1)


class NuclearBall(_Ball):
    """Matrices whose singular values sum to at most `radius`, which favours low rank.

    Parameters
    ----------
    radius : float, default=1.0
        The bound on the sum of the singular values.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import NuclearBall
    >>> NuclearBall(2.0).project(torch.tensor([[3.0, 0.0], [0.0, 0.5]])).diag()
    tensor([2., 0.])
    """

    def vertex(self, gradient: Tensor) -> Tensor:
        """Return the rank-one matrix opposite the gradient's leading singular pair."""
        left, _, right = torch.linalg.svd(gradient, full_matrices=False)
        return -self.radius * torch.outer(left[:, 0], right[0])

    def project(self, point: Tensor) -> Tensor:
        """Return the matrix with its singular values soft-thresholded."""
        left, values, right = torch.linalg.svd(point, full_matrices=False)
        return point - left * (values - L1Ball(self.radius).project(values)) @ right

    def _check(self, shape: tuple[int, ...]) -> None:
        super()._check(shape)
        if len(shape) != 2:
            raise ValueError(
                f"constraint {self!r} needs a matrix, but its parameters have shape "
                f"{shape}. Give it one two-dimensional block."
            )


class Simplex(ConstraintSet):
    """Non-negative parameters that sum to 1.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import Simplex
    >>> Simplex().project(torch.tensor([1.0, 1.0, -3.0]))
    tensor([0.5000, 0.5000, 0.0000])
    """

    def vertex(self, gradient: Tensor) -> Tensor:
        """Return the corner where the gradient is least."""
        return _indicator_of_largest(-gradient)

    def project(self, point: Tensor) -> Tensor:
        """Return the point shifted and clipped onto the simplex."""
        point = point - point.max()  # which keeps the digits of a distant point
        return (point - _threshold(point, 1.0)).clamp(min=0)


def unit(vector: Tensor, dim: int | None = None) -> Tensor:
    """Return the vector, or each along `dim`, at length 1; or zeros for zeros."""
    length = torch.linalg.vector_norm(vector, dim=dim, keepdim=True)
    return vector / length.clamp(min=torch.finfo(vector.dtype).tiny)


def _indicator_of_largest(values: Tensor) -> Tensor:
    positions = torch.arange(values.numel(), device=values.device).reshape(values.shape)
    return (positions == values.argmax()).to(values.dtype)


def _threshold(values: Tensor, total: float) -> Tensor:
    """Return the t at which ``sum max(values - t, 0) = total``."""
    sums = values.flatten().sort(descending=True).values.cumsum(0)
    counts = torch.arange(1, len(sums) + 1, dtype=sums.dtype, device=sums.device)
    return ((sums - total) / counts).max()
