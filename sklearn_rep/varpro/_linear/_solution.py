"""What every way of solving for the coefficients takes and gives."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ._algebra import apply, cholesky, inverse_factor, jittered, squared

# A combination of parameters with less than this share of its effect left over is not
# identified: its step and its error would rest on the last digits of the Jacobian.
_LEAST_EFFECT = 1e-10


class Rules(NamedTuple):
    """What the coefficients pay and obey. The intercept is exempt from all of it."""

    alpha: float = 0.0
    intercept: bool = False
    positive: bool = False
    equality: tuple[Tensor, Tensor] | None = None
    signed: tuple[int, ...] = ()  # further columns that `positive` leaves alone

    def bounded(self, n_columns: int) -> np.ndarray:
        """Mark the coefficients that cannot be negative."""
        marks = (np.arange(n_columns) < n_columns - self.intercept) & self.positive
        marks[list(self.signed)] = False
        return marks

    @property
    def unconstrained(self) -> bool:
        return not self.positive and self.equality is None

    def ridge(self, like: Tensor) -> Tensor:
        """Return the penalty of each entry on the last axis of `like`."""
        ridge = like.new_full(like.shape[-1:], self.alpha)
        ridge[len(ridge) - self.intercept :] = 0
        return ridge


class Linearisation(NamedTuple):
    """Each group's Gauss-Newton model, with the coefficients eliminated.

    J is Kaufman's Jacobian: the derivative of the weighted fit by theta, less the part
    that the coefficients can undo. J^T J is the joint problem's Schur complement.
    """

    normal: Tensor  # J^T J, (n_groups, p, p)
    pull: Tensor  # J^T r, the negated gradient
    squares: Tensor  # r^T r, with any penalties
    effects: Tensor  # the squared norm of each parameter's whole effect on the fit
    # These have a second axis over the targets, or of length 1.
    sizes: Tensor  # the squared norm of each weighted column
    factor: Tensor
    # Times K^T, the coefficients that undo each effect, and then their own rounding.
    absorbed: Tensor
    # From QR come a factor of `normal` that has all its digits, and marks of the
    # coefficients that the data do not determine.
    root: Tensor | None = None
    lost: Tensor | None = None

    def inverted(
        self, free: Tensor | None, added: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return F, for which F F^T inverts J^T J + diag(added) on the `free` entries.

        From QR there also come the directions that F leaves out, as columns, in units
        of each entry's whole effect.
        """
        if self.root is None:
            L = cholesky(jittered(self.normal, self.effects, added), free)
            return inverse_factor(L, free), None
        units = self.effects.rsqrt().where(self.effects > 1e-280, 0.0)
        units = units if free is None else units * free
        rows = pad(self.root * units[:, None], (0, 0, 0, units.shape[1]))
        _, values, right = torch.linalg.svd(rows.nan_to_num(0, 0, 0), False)
        kept = (values > _LEAST_EFFECT)[:, None]
        factor = (right.mT / values[:, None]).where(kept, 0.0) * units[:, :, None]
        if added is not None:  # It must not revive the directions that were left out.
            rows = (added.sqrt()[:, :, None] * factor).nan_to_num(0, 0, 0)
            _, values, turn = torch.linalg.svd(rows)
            factor = factor @ turn.mT * (1 + values.square()).rsqrt()[:, None]
        return factor, right.mT * ~kept

    def penalised(self, decay: float, theta: Tensor) -> "Linearisation":
        """Add ``decay |theta|^2 / 2`` to the loss."""
        assert self.root is not None
        rows = torch.full_like(theta, decay**0.5).diag_embed()
        return self._replace(
            normal=self.normal + rows.square(),
            pull=self.pull - decay * theta,
            squares=self.squares + decay * squared(theta),
            effects=self.effects + decay,
            root=torch.cat([self.root, rows], 1),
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
        each target's `mixing` of them.
        """
        raise NotImplementedError
