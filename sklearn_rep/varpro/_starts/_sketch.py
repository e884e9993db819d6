"""Starts for a large map, from fits in the few dimensions that its columns span.

Smooth columns such as decays stay in one small subspace at every theta, and their
values on as many rows tell where. A step there costs a tenth of one on all rows, and
the solver then has little to do but confirm the minimum.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from .._bases._models import Model
from .._linear import finite, host, squared, whitening_across
from .._parameters._moves import Moves
from .._problem._problem import Problem
from .._tables import beside, joined

# The subspace holds the examples' columns to this share, also at e to this power
# times their theta, either way.
_PRECISION = 1e-9
_AROUND = 0.5
_MAX_SHARE = 1 / 3  # of the rows; a larger subspace saves too little
_MAX_STEPS = 10
_BLOCK = 2048  # curves, whose values stay in a CPU's cache
_LAST_STEP = 30  # as a multiple of the tolerance


class Sketch(NamedTuple):
    """Arrays here have the curves on their last axis, along which numpy is quick."""

    model: Model  # on the few rows
    span: np.ndarray  # orthonormal, (rank, n), for weighted curves
    from_rows: np.ndarray  # takes a column's values on the few rows to the subspace

    @classmethod
    def of(
        cls, problem: Problem, examples: np.ndarray, on: Callable[[np.ndarray], Model]
    ) -> Sketch | None:
        """Find the subspace around some fitted thetas. `on` gives the model on rows."""
        factors = np.exp(_AROUND * np.arange(-1, 2))[:, None, None]
        thetas = (examples * factors).reshape(-1, examples.shape[1])
        thetas = beside(problem.parameters.moves().clip(thetas), problem.Y)
        columns = problem.weigh(problem.model(thetas).columns).flatten(0, 1)
        unit = finite(host(columns / columns.norm(dim=1, keepdim=True)))
        _, values, right = np.linalg.svd(unit, False)
        span = right[values > _PRECISION * values[0]]
        if not 0 < len(span) <= _MAX_SHARE * min(unit.shape):
            return None
        rows = np.sort(qr(span, mode="r", pivoting=True)[1][: len(span)])
        root = host(problem.weights)[0, 0, rows] ** 0.5
        return cls(on(rows), span, np.linalg.inv(span[:, rows]).T * root)

    def minima(
        self, problem: Problem, start: np.ndarray, moves: Moves, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take plain Gauss-Newton steps, and mark the curves in which they settle."""
        curves = problem.weigh(problem.Y)[:, 0]
        Y = host(beside(self.span, curves) @ curves.T)
        outside = (host(squared(curves)) - np.einsum("rg,rg->g", Y, Y)).clip(0)
        theta, has_settled = start.copy(), np.zeros(len(start), bool)
        left = np.arange(len(theta))
        for _ in range(_MAX_STEPS):
            at = theta.take(left, 0)
            blocks = (slice(i, i + _BLOCK) for i in range(0, len(at), _BLOCK))
            step, gain, squares = joined(
                [self._step(problem, at[b], Y[:, b]) for b in blocks]
            )
            theta[left] = moves.clip(moves.moved(at, step))
            # The step that was just taken has gained another digit or two.
            is_open = gain > (_LAST_STEP * tol) ** 2 * (squares + outside[left])
            has_settled[left] = ~is_open & np.isfinite(gain)
            if not is_open.all():
                left, Y = left[is_open], Y.compress(is_open, 1)
            if not len(left):
                break
        return theta, has_settled

    def _step(
        self, problem: Problem, theta: np.ndarray, Y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each curve's step, its gain, and the squares in the subspace."""
        design = self.model(beside(theta, problem.Y))
        A = self.from_rows @ host(design.columns).transpose(1, 2, 0)
        K = whitening_across(_gram(A))
        inside = np.einsum("ijg,ig->jg", K, np.einsum("irg,rg->ig", A, Y))
        coef = np.einsum("ijg,jg->ig", K, inside)
        residual = Y - np.einsum("ig,irg->rg", coef, A)
        effects = design.effects(beside(coef.T[:, None].copy(), problem.Y))
        J = self.from_rows @ host(effects)[:, 0].transpose(1, 2, 0)
        absorbed = np.einsum("pig,ijg->pjg", np.einsum("prg,irg->pig", J, A), K)
        F = whitening_across(_gram(J) - _gram(absorbed))
        pull = np.einsum("ijg,ig->jg", F, np.einsum("prg,rg->pg", J, residual))
        squares = np.einsum("rg,rg->g", residual, residual)
        return np.einsum("ijg,jg->ig", F, pull).T, (pull**2).sum(0), squares


def _gram(rows: np.ndarray) -> np.ndarray:
    gram = np.empty((len(rows), len(rows), rows.shape[2]))
    for i, j in combinations_with_replacement(range(len(rows)), 2):
        gram[i, j] = gram[j, i] = np.einsum("rg,rg->g", rows[i], rows[j])
    return gram
