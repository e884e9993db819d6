"""The reduced problem: the loss of theta alone, its gradient and its linearisation."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..._core import to_floats
from .._bases._models import Design, Model
from .._linear import (
    Linearisation,
    NormalSolution,
    QRSolution,
    Rules,
    Solution,
    combined,
    host,
    qr,
    squared,
)
from .._parameters._parameters import Parameters
from .._tables import beside, on_host, rows_of
from ._noise import Noise

# Past this many rows, compressing the targets costs more than the iterations it
# shortens.
_MAX_COMPRESSED_ROWS = 1024
# A squared pivot above this share of the trace keeps about seven digits.
_SAFE_PIVOT = 1e-9


class Point(NamedTuple):
    """The problem at each group's theta, with the best coefficients there."""

    theta: Tensor
    design: Design
    solution: Solution
    coef: Tensor  # (n_groups, n_targets, m)

    @property
    def residual(self) -> Tensor:
        """The weighted y - fit, (n_groups, n_targets, n)."""
        residual = self.solution.residual
        is_by_target = residual.shape[0] > self.coef.shape[0]
        return residual.transpose(0, 1) if is_by_target else residual


class Problem(NamedTuple):
    """Minimise f_U(w(theta), theta), where w(theta) solves the lower least squares.

    Each group has its own theta. One curve is one group with one target, a global fit
    is one group with many, and a map is many groups. Without `upper`, all rows are both
    levels, and the loss includes the ridge penalty.
    """

    model: Model
    Y: Tensor  # (n_groups, n_targets, n)
    rules: Rules
    linear: type[Solution]
    parameters: Parameters = Parameters()
    root: Tensor | None = None  # the weights' roots; an axis of 1 stands for all
    upper: Tensor | None = None  # the same for the upper level
    noise: Noise = Noise()
    level: Tensor | None = None  # what the noise holds constant, for each target
    decay: float = 0.0  # a penalty decay |theta|^2 / 2
    has_gaps: bool = False  # whether a group has no weight in some of the rows
    # What each target's known coefficients differ by from those in the one theta.
    departures: Tensor | None = None

    def take(self, groups: Any) -> Problem:
        """Return the problem of some groups."""
        root, level = (
            part if part is None or len(part) == 1 else rows_of(part, groups)
            for part in (self.root, self.level)
        )
        parameters = self.parameters.take(groups)
        return self._replace(
            Y=rows_of(self.Y, groups), root=root, level=level, parameters=parameters
        )

    def of_targets(self, targets: Any) -> Problem:
        """Return the problem of some of one group's targets."""
        root, upper = (
            part if part is None or part.shape[1] == 1 else part[:, targets]
            for part in (self.root, self.upper)
        )
        return self._replace(Y=self.Y[:, targets], root=root, upper=upper)

    def keeping(self, theta: np.ndarray, marks: np.ndarray) -> Problem:
        """Return the problem with the marked entries of a theta fixed."""
        values = torch.from_numpy(np.where(marks, theta, np.nan))
        return self._replace(parameters=self.parameters.fixed_at(values))

    def unlinked(self) -> Problem:
        """Return the problem in which the groups share nothing."""
        return self._replace(parameters=self.parameters._replace(links=None))

    def pooled(self) -> Problem:
        """Return a map's curves as the targets of one group, within median bounds."""
        own: Any = self.parameters
        lower, upper = (
            b if b is None or b.ndim == 1 else b.median(0).values for b in own[:2]
        )
        departures, held, span = None, list(self.rules.held), self.rules.span
        if span and held and lower is not own.lower:
            departures = self.Y.new_zeros(1, len(self.Y), len(span[0]))
            departures[0][:, held] = (
                (own.lower - lower)[:, -len(held) :].nan_to_num().to(self.Y.device)
            )
        return self._replace(
            departures=departures,
            Y=self.Y.transpose(0, 1),
            root=None if self.root is None else self.root.transpose(0, 1),
            linear=QRSolution,
            parameters=own._replace(lower=lower, upper=upper, links=None),
            has_gaps=False,
        )

    def weigh(self, values: Tensor) -> Tensor:
        return values if self.root is None else values * self.root

    @property
    def weights(self) -> Tensor:
        """The weights of both levels, with ones where there are none."""
        if self.root is None:
            return torch.ones_like(self.Y[:1, :1])
        return (self.root if self.upper is None else self.root + self.upper).square()

    def steady(self, order: Tensor | None) -> Problem:
        """Return the problem under weights that do not depend on the fit."""
        return self.reweighted(self.noise.first_weights(self.Y, self.weights, order))

    def reweighted(self, factors: Tensor) -> Problem:
        """Return the problem of constant noise with these factors on the weights."""
        root = factors.sqrt()
        upper = None if self.upper is None else self.upper * root
        return self._replace(root=self.weigh(root), upper=upper, noise=Noise())

    def design(self, theta: Tensor) -> Design:
        """Return the basis, with nothing infinite in the cells that have no weight."""
        design = self.model(theta)
        if self.rules.held:
            design = design.holding(list(self.rules.held))
        if not self.has_gaps or self.root is None:
            return design
        is_spared = self.Y.is_cpu and design.is_finite()  # A GPU is not asked.
        return design if is_spared else design.only_at(self.root != 0)

    def evaluate(self, theta: Tensor, design: Design | None = None) -> Point:
        """Solve the lower level at each group's theta."""
        design = design or self.design(theta)
        A, root = design.columns, self.root
        Y = self.Y if design.offset is None else self.Y - design.offset
        if held := list(self.rules.held):
            known = A.new_zeros(len(A), 1, A.shape[1])
            known[:, 0, held] = theta[:, -len(held) :].to(A.dtype)
            known = known if self.departures is None else known + self.departures
            Y = Y - combined(known, A)
        if root is not None and root.shape[1] > 1:  # each target has its own design
            solution = self.linear(
                A, Y.transpose(0, 1), root.transpose(0, 1), self.rules
            )
            coef = solution.coef.transpose(0, 1)
        else:
            solution = self.linear(A, Y, root, self.rules)
            coef = solution.coef
        return Point(theta, design, solution, coef + known if held else coef)

    def started(self, theta: Tensor) -> Tensor:
        """Make a start feasible. Coefficients in it take their least-squares values."""
        if held := list(self.rules.held):
            plain = self._replace(rules=Rules(), linear=NormalSolution)
            theta = self.parameters.clip(theta)
            coef = plain.evaluate(theta).coef.mean(1)[:, held].nan_to_num(0, 0, 0)
            theta = torch.cat([theta[:, : -len(held)], coef], 1)
        return self.parameters.project(theta)

    def penalty(self, theta: Tensor, coef: Tensor) -> Any:
        """Return each group's penalty, or 0 if there is none."""
        total: Any = squared(theta).mul_(self.decay / 2) if self.decay else 0.0
        if self.rules.alpha and self.upper is None:
            if held := self.rules.held:  # which are a part of theta
                coef = coef.index_fill(2, beside(np.array(held), coef), 0.0)
            penalised = coef[..., : coef.shape[2] - self.rules.intercept]
            total = squared(penalised, (1, 2)).mul_(self.rules.alpha / 2).add_(total)
        return total

    def upper_residual(self, point: Point) -> Tensor:
        if self.upper is None:
            return point.residual
        return (self.Y - point.design.fitted(point.coef)) * self.upper

    def loss(self, point: Point) -> tuple[float, float]:
        """Return one group's loss, infinite if it is not finite, and its penalty."""
        squares, penalty = to_floats(
            squared(self.upper_residual(point), None),
            self.penalty(point.theta, point.coef),
        )
        loss = squares / 2 + penalty
        return loss if math.isfinite(loss) else math.inf, penalty

    def gradient(self, point: Point) -> Tensor:
        """Return the exact reduced gradient, by one vector-Jacobian product.

        With one level the fit's cotangent is -r, since w is optimal. With two, the
        adjoint v = (M_L^T M_L + alpha I)^-1 M_U^T r_U adds -r_L v^T + M_L v w^T.
        """
        design = point.design
        coef, curves = design.extended(point.coef), self.weigh(point.residual)
        if self.upper is not None:
            r_upper = self.upper_residual(point) * self.upper
            right = (r_upper @ design.columns.mT).reshape(point.solution.coef.shape)
            v = point.solution.inverse(right).reshape(point.coef.shape)
            moved = self.weigh(self.weigh(combined(v, design.columns)))
            coef = torch.cat([coef, design.extended(v, 0.0)], 1)
            curves = torch.cat([r_upper - moved, curves], 1)
        gradient = self.decay * point.theta - design.pulled(coef, curves)
        return self.parameters.by_free(gradient[..., None])[..., 0]

    def linearise(self, point: Point, factors: Tensor | None = None) -> Linearisation:
        """Linearise in the free vector, with any `factors` on the targets' effects."""
        return self.read(point, factors=factors)[0]

    def read(
        self, point: Point, *others: Tensor, factors: Tensor | None = None
    ) -> tuple[Any, ...]:
        """Return `linearise`, and some other tensors as arrays, in one wait."""
        solution, theta = point.solution, point.theta
        coef = point.design.extended(point.coef)
        coef = coef if factors is None else coef * factors
        n_designs, k, _ = solution.coef.shape
        mixing = None
        if solution.is_precise and k > coef.shape[2]:
            # Effects are linear in the coefficients, so a few span all targets'.
            mixing, coef = qr(coef)
        effects = self.parameters.by_free(point.design.effects(coef))
        if self.root is not None:
            effects = effects * self.root.unsqueeze(2)
        if n_designs > (n_groups := theta.shape[0]):
            effects = effects.transpose(0, 1)
        model = solution.linearise(effects, mixing, n_groups)
        if isinstance(model.normal, np.ndarray):
            arrays = list(map(host, others))
        else:
            arrays = on_host(*model, *others)
            model, arrays = Linearisation(*arrays[: len(model)]), arrays[len(model) :]
        model = model.penalised(self.decay, host(theta)) if self.decay else model
        return model, *arrays

    def compressed(self) -> Problem:
        """Return a problem with the same loss and fewer targets, if there is one."""
        _, n_targets, n = self.Y.shape
        is_linear_in_y = self.rules.unconstrained and self.model.offset is None
        has_one_design = self.root is None or self.root.shape[1] == 1
        is_short = n <= min(n_targets / 2, _MAX_COMPRESSED_ROWS)
        if not (is_linear_in_y and has_one_design and is_short):
            return self
        # A factor of Y^T Y is twice as quick as QR, but squares the condition number.
        # It serves where noise keeps every pivot far above that product's rounding.
        Y = self.Y[0].double()
        gram = Y.T @ Y
        factor, failed = torch.linalg.cholesky_ex(gram, upper=True)
        if failed or not factor.diagonal().min() ** 2 > _SAFE_PIVOT * gram.trace():
            factor = torch.linalg.qr(Y, mode="r").R
        return self._replace(Y=factor.to(self.Y.dtype).contiguous()[None])

    def lowered(self, dtype: torch.dtype) -> Problem:
        """Return a network's problem in a quicker precision, with Y centred first."""
        if dtype == self.Y.dtype or self.linear.is_precise:
            return self
        model: Any = self.model
        Y = self.Y - self.Y.mean(2, keepdim=True) if self.rules.intercept else self.Y
        root, upper = (a if a is None else a.to(dtype) for a in (self.root, self.upper))
        offset = model.offset and replace(model.offset, dtype=dtype)
        model = replace(model, dtype=dtype, offset=offset)
        return self._replace(model=model, Y=Y.to(dtype), root=root, upper=upper)
