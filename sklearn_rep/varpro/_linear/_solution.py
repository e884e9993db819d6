"""What every way of solving for the coefficients takes and gives."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor

from ._algebra import apply
from ._small import dot, finite, identity, whitening

# A combination of parameters with less than this share of its effect left over is not
# identified: its step and its error would rest on the last digits of the Jacobian.
_LEAST_EFFECT = 1e-10


class Rules(NamedTuple):
    """What the coefficients pay and obey. Only an equality can bind the intercept."""

    alpha: float = 0.0
    intercept: bool = False
    positive: bool = False
    equality: tuple[Tensor, Tensor] | None = None
    signed: tuple[int, ...] = ()  # further columns that `positive` leaves alone
    # If names alone make the equality: a and B, for its solutions ``a + w B``.
    span: tuple[np.ndarray, np.ndarray] | None = None
    # The columns whose coefficients are the last entries of theta. The solve keeps them
    # at 0 by its equality, and the problem adds their terms.
    held: tuple[int, ...] = ()

    def bounded(self, n_columns: int) -> np.ndarray:
        """Mark the coefficients that cannot be negative."""
        marks = (np.arange(n_columns) < n_columns - self.intercept) & self.positive
        marks[list(self.signed)] = False
        return marks

    @property
    def unconstrained(self) -> bool:
        return not self.positive and self.equality is None

    def ridge(self, n_columns: int) -> np.ndarray:
        """Return the penalty of each coefficient."""
        return float(self.alpha) * (np.arange(n_columns) < n_columns - self.intercept)

    def exact(self, coef: np.ndarray) -> np.ndarray:
        """Take the rounding of a solve out of the fixed and tied coefficients."""
        if self.span is None:
            return coef
        origin, rows = self.span
        is_free = rows.diagonal() > 0
        is_free[list(self.held)] = True
        return np.where(is_free, coef, origin + coef @ rows)


class Linearisation(NamedTuple):
    """Each group's Gauss-Newton model, with the coefficients eliminated.

    J is Kaufman's Jacobian: the derivative of the weighted fit by theta, less the part
    that the coefficients can undo. J^T J is the joint problem's Schur complement.
    """

    normal: np.ndarray  # J^T J, (n_groups, p, p)
    pull: np.ndarray  # J^T r, the negated gradient
    squares: np.ndarray  # r^T r, with any penalties
    effects: np.ndarray  # the squared norm of each parameter's whole effect on the fit
    # These have a second axis over the targets, or of length 1.
    sizes: np.ndarray  # the squared norm of each weighted column
    factor: np.ndarray
    # Times K^T, the coefficients that undo each effect, and then their own rounding.
    absorbed: np.ndarray
    # From QR come a factor of `normal` that has all its digits, and marks of the
    # coefficients that the data do not determine.
    root: Any = None
    lost: Any = None

    def inverted(self, free: Any, added: Any = None) -> tuple[np.ndarray, Any]:
        """Return F, for which F F^T inverts J^T J + diag(added) on the `free` entries.

        From QR there also come the directions that F leaves out, as columns, in units
        of each entry's whole effect.
        """
        if self.root is None:
            added = 0.0 if added is None else added
            return whitening(self.normal, self.effects, added, free), None
        units = np.where(self.effects > 1e-280, self.effects**-0.5, 0.0)
        units = units if free is None else units * free
        rows = np.concatenate([self.root * units[:, None], 0 * self.normal], 1)
        _, values, right = np.linalg.svd(finite(rows), False)
        kept, right = (values > _LEAST_EFFECT)[:, None], right.swapaxes(1, 2)
        factor = np.where(kept, right / values[:, None], 0.0) * units[:, :, None]
        if added is not None:  # It must not revive the directions that were left out.
            _, values, turn = np.linalg.svd(finite(np.sqrt(added)[:, :, None] * factor))
            factor = factor @ turn.swapaxes(1, 2) / np.hypot(1, values)[:, None]
        return factor, right * ~kept

    def penalised(self, decay: float, theta: np.ndarray) -> "Linearisation":
        """Add ``decay |theta|^2 / 2`` to the loss."""
        rows = np.broadcast_to(decay**0.5 * identity(theta.shape[1]), self.normal.shape)
        return self._replace(
            normal=self.normal + rows**2,
            pull=self.pull - decay * theta,
            squares=self.squares + decay * dot(theta, theta),
            effects=self.effects + decay,
            root=np.concatenate([self.root, rows], 1),
        )


class Solution(ABC):
    """The coefficients that minimise ``|root * (Y - coef @ A)|`` under some `Rules`.

    A is (n_designs, m, n), with any intercept's row last, and Y is (n_designs, k, n)
    for the k targets of each design. `root` holds the square roots of any weights.
    """

    is_precise: ClassVar[bool] = False
    coef: Tensor  # (n_designs, k, m)
    residual: Tensor  # weighted, in the shape of Y
    # K, for each design or each target. The inverse Hessian on the active set is K K^T.
    factor: Tensor

    def __init__(self, A: Tensor, Y: Tensor, root: Tensor | None, rules: Rules) -> None:
        self.rules = rules
        self._solve(*((A, Y) if root is None else (A * root, Y * root)))

    @abstractmethod
    def _solve(self, A: Tensor, Y: Tensor) -> None:
        """Solve the weighted problem."""

    def inverse(self, rows: Tensor) -> Tensor:
        """Apply the inverse Hessian, on the active set, to rows shaped like `coef`."""
        moved = apply(self.factor, apply(self.factor.mT, rows.flatten(0, 1).double()))
        return moved.reshape(rows.shape).to(rows.dtype)

    def linearise(
        self, effects: Tensor, mixing: Tensor | None, n_groups: int
    ) -> Linearisation:
        """Eliminate the coefficients from the fit's weighted derivatives by theta.

        They are (n_designs, k, p, n). A precise solution also takes fewer than k, with
        each target's `mixing` of them. The fields may be tensors, which are still to be
        read.
        """
        raise NotImplementedError
