"""The reduced problem: the loss of theta alone, and its exact gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._linear import CholeskySolution, QRSolution, Rules

# Past this many rows, compressing the targets costs more than the iterations it
# shortens.
_MAX_COMPRESSED_ROWS = 1024
MAX_JACOBIAN_ENTRIES = 200_000_000  # 1.6 GB in float64
# About the root of float64's precision, which balances a difference's two errors.
DIFFERENCE_STEP = 1e-7
# A squared pivot above this share of the trace keeps about seven digits.
_SAFE_PIVOT = 1e-9


@dataclass
class Point:
    """The problem at one theta. Where the basis is not finite, nor is the loss."""

    theta: Tensor
    leaf: Tensor  # theta as autograd knows it
    design: Tensor  # the basis, then the intercept's and the offset's columns
    solution: QRSolution | CholeskySolution | None = None
    upper_residual: Tensor | None = None
    loss: float = math.inf
    penalty: float = 0.0


@dataclass
class Problem:
    """Minimise f_U(w(theta), theta), where w(theta) solves the lower least squares.

    The first `n_lower` rows are the lower level and the others the upper. Without
    `n_lower` all rows are both, and the loss includes the ridge penalty.
    """

    basis: Callable[[Tensor], Tensor]
    Y: Tensor  # (n, n_targets)
    rules: Rules
    offset: Callable[[Tensor], Tensor] | None = None
    root: Tensor | None = None  # square roots of the weights, (n, 1) or (n, n_targets)
    n_lower: int | None = None
    decay: float = 0.0  # a penalty decay |theta|^2 / 2
    precise: bool = True  # asks for QR even where Cholesky would do

    def design(self, theta: Tensor) -> Tensor:
        """Return the basis, with the intercept's and offset's columns if any."""
        columns = [self.basis(theta.to(self.Y.dtype)).to(self.Y.dtype)]
        if self.rules.intercept:
            columns.append(self.Y.new_ones(len(self.Y), 1))
        if self.offset is not None:
            columns.append(self.offset(theta).to(self.Y.dtype).reshape(-1, 1))
        return torch.cat(columns, dim=1) if len(columns) > 1 else columns[0]

    @property
    def needs_qr(self) -> bool:
        per_cell = self.root is not None and self.root.shape[1] > 1
        return self.precise or per_cell or not self.rules.unconstrained

    def trace(self, theta: Tensor) -> Point:
        """Return the design at theta, with its graph for derivatives."""
        leaf = theta.detach().requires_grad_()
        with torch.enable_grad():
            return Point(theta, leaf, self.design(leaf))

    def evaluate(self, theta: Tensor) -> Point:
        """Solve the lower level at theta."""
        point = self.trace(theta)
        design = point.design.detach()
        lower = slice(self.n_lower)
        A = design[lower]
        Y = self._weighted_targets
        if self.offset is not None:
            Y = Y - self.weigh(A[:, -1:], lower)
            A = A[:, :-1]
        A = A[None] if self.root is None else A * self.root[lower].T[:, :, None]
        if self.needs_qr and not math.isfinite(design.abs().max()):
            return point
        solution = (QRSolution if self.needs_qr else CholeskySolution)(A, Y, self.rules)
        residual = solution.residual
        penalty = self.decay * _square(theta) if self.decay else 0.0
        if self.n_lower is not None:
            upper = slice(self.n_lower, None)
            fitted = design[upper] @ self.extend(solution.coef).T
            point.upper_residual = residual = self.weigh(fitted - self.Y[upper], upper)
        elif self.rules.alpha:
            n_basis = solution.coef.shape[1] - self.rules.intercept
            penalty += self.rules.alpha * _square(solution.coef[:, :n_basis])
        loss = (_square(residual) + penalty) / 2
        if math.isfinite(loss):
            point.solution = solution
            point.loss = loss
            point.penalty = penalty / 2
        return point

    def fitted(self, point: Point) -> Tensor:
        """Return the fitted values, (n, n_targets)."""
        assert point.solution is not None
        return point.design.detach() @ self.extend(point.solution.coef).T

    def cotangent(self, point: Point) -> Tensor:
        """Return the derivative of the reduced loss by the design matrix M.

        With one level it is r w^T, since w is optimal. With two, the adjoint
        v = (M_L^T M_L + alpha I)^-1 M_U^T r_U adds -(r_L v^T + M_L v w^T) on the lower
        rows.
        """
        assert point.solution is not None
        lower = slice(self.n_lower)
        upper = slice(self.n_lower, None)
        w = self.extend(point.solution.coef)
        r_lower = self.weigh(point.solution.residual, lower)
        if point.upper_residual is None:
            return r_lower @ w
        M = point.design.detach()
        r_upper = self.weigh(point.upper_residual, upper)
        m = point.solution.coef.shape[1]
        v = self.extend(point.solution.inverse(r_upper.T @ M[upper, :m]), 0.0)
        moved = self.weigh(self.weigh(M[lower] @ v.T, lower), lower)
        return torch.cat([-(r_lower @ v + moved @ w), r_upper @ w])

    def gradient(self, point: Point) -> Tensor:
        """Return the exact reduced gradient, by one vector-Jacobian product."""
        gradient = self.decay * point.theta
        if not point.design.requires_grad:
            return gradient
        cotangent = self.cotangent(point)
        pulled = pull_back(point.design, point.leaf, cotangent)
        if not math.isfinite(pulled.sum()):
            pulled = torch.einsum(
                "nm,nmp->p", cotangent, self.derivatives(self.trace(point.theta))
            )
        return gradient + pulled

    def derivatives(self, point: Point) -> Tensor:
        """Return the (n, m, p) derivatives of the design by theta.

        They come from double backward, since forward mode is not safe under threads.
        """
        design = point.design
        size = len(point.theta)
        check_jacobian_size(design.numel() * size)
        if not design.requires_grad or not size:
            return design.new_zeros(*design.shape, size)
        with torch.enable_grad():
            probe = torch.zeros_like(design, requires_grad=True)
            pulled = pull_back(design, point.leaf, probe, create_graph=True)
            slices = [
                torch.autograd.grad(
                    entry, probe, retain_graph=True, materialize_grads=True
                )[0]
                for entry in pulled.unbind()
            ]
        result = torch.stack(slices, dim=2)
        if math.isfinite(result.sum()):
            return result
        return torch.where(result.isfinite(), result, self._differences(point))

    def _differences(self, point: Point) -> Tensor:
        """Stand in for a finite basis's NaN derivative, as of (x / a)^b at x = 0."""
        steps = DIFFERENCE_STEP * torch.where(point.theta == 0, 1.0, point.theta)
        moved = torch.stack(
            [self.design(point.theta + row) for row in torch.diag(steps)], dim=2
        )
        return (
            ((moved - point.design[:, :, None]) / steps)
            .detach()
            .nan_to_num(0.0, 0.0, 0.0)
            .to(moved.dtype)
        )

    def compressed(self) -> "Problem":
        """Return a problem with the same loss and fewer targets, if there is one."""
        n, n_targets = self.Y.shape
        linear_in_y = self.rules.unconstrained and self.offset is None
        shared = self.root is None or self.root.shape[1] == 1
        if not (
            linear_in_y and shared and 2 * n <= n_targets and n <= _MAX_COMPRESSED_ROWS
        ):
            return self
        # A factor of Y Y^T is twice as quick as QR, but squares the condition number.
        # It serves where noise keeps every pivot far above that product's rounding.
        Y = self.Y.double()
        gram = Y @ Y.T
        factor, failed = torch.linalg.cholesky_ex(gram)
        if (
            failed
            or not factor.diagonal().min() ** 2 > _SAFE_PIVOT * gram.diagonal().sum()
        ):
            factor = torch.linalg.qr(Y.T, mode="r").R.T
        return replace(self, Y=factor.to(self.Y.dtype).contiguous())

    def of_targets(self, chosen: np.ndarray) -> "Problem":
        """Return the problem of the targets in a mask."""
        index = torch.as_tensor(np.flatnonzero(chosen), device=self.Y.device)
        root = self.root
        if root is not None and root.shape[1] > 1:
            root = root.index_select(1, index)
        return replace(self, Y=self.Y.index_select(1, index), root=root)

    def lowered(self, dtype: torch.dtype) -> "Problem":
        """Return the problem in a quicker precision, with Y centred first."""
        if dtype == self.Y.dtype:
            return self
        Y = self.Y - self.Y.mean(dim=0) if self.rules.intercept else self.Y
        return replace(
            self, Y=Y.to(dtype), root=None if self.root is None else self.root.to(dtype)
        )

    def extend(self, coef: Tensor, value: float = 1.0) -> Tensor:
        """Append the offset's fixed coefficient, if there is an offset."""
        return (
            coef
            if self.offset is None
            else torch.nn.functional.pad(coef, (0, 1), value=value)
        )

    def weigh(self, values: Tensor, rows: slice = slice(None)) -> Tensor:
        return values if self.root is None else values * self.root[rows]

    @cached_property
    def _weighted_targets(self) -> Tensor:
        return self.weigh(self.Y[: self.n_lower], slice(self.n_lower))

    @cached_property
    def target_norm(self) -> float:
        return math.sqrt(_square(self._weighted_targets))


def pull_back(
    output: Tensor, leaf: Tensor, cotangent: Tensor, **options: Any
) -> Tensor:
    """Return the vector-Jacobian product. Passing `grad_outputs` would import sympy."""
    with torch.enable_grad():
        inner = output.reshape(-1) @ cotangent.reshape(-1)
    return torch.autograd.grad(inner, leaf, materialize_grads=True, **options)[0]


def check_jacobian_size(
    n_entries: int, remedy: str = "Use solver='lbfgs', which needs only gradients."
) -> None:
    """Refuse derivatives that would take several gigabytes."""
    if n_entries > MAX_JACOBIAN_ENTRIES:
        raise ValueError(
            f"The Jacobian of this fit has {n_entries:,} entries, and the limit is "
            f"{MAX_JACOBIAN_ENTRIES:,}. {remedy}"
        )


def _square(values: Tensor) -> float:
    if values.dtype == torch.float64:
        flat = values.reshape(-1)
        return float(flat @ flat)
    # Unlike a dot product, `sum` adds pairwise, which float32 needs.
    return float(values.square().sum())
