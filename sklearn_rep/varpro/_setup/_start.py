"""The search by which a built-in basis finds its own start."""

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from ..._core import Random, to_numpy, to_tensor
from .._bases._components import ComponentBasis
from .._problem._linear import QRSolution, Rules
from .._problem._parameters import Layout, Region
from .._problem._reduced import Point, Problem
from .._solvers._gauss_newton import gauss_newton

_MAX_ROWS = 20_000  # each candidate is a column of this length
# An exchange must lower the loss by this share, or it has found the same minimum.
_LEAST_GAIN = 1e-3
# Gains assume that the other components stay put, so a few of the best are tried.
_SHORTLIST = 3
# A start need only be in the right valley, so it is refined briefly.
_REFINING_STEPS = 12
_REFINING_TOL = 1e-2
# A candidate that adds less than this share of itself to the span gains only noise.
_LEAST_NOVELTY = 1e-6


class StartSearch:
    """Add components one at a time, then exchange them while that lowers the loss.

    It works on the host, on a sample of the rows and the leading directions of the
    targets.
    """

    def __init__(
        self,
        basis: ComponentBasis,
        x: np.ndarray,
        Y: np.ndarray,
        root: np.ndarray,
        rules: Rules,
        random: Random,
    ) -> None:
        if len(x) > _MAX_ROWS:
            rows = random.subset(len(x), _MAX_ROWS)
            x = x[rows]
            Y = Y[rows]
            root = root[rows]
        if np.ptp(x) == 0:
            raise ValueError(
                f"{basis!r} cannot find a start from 1 sample or one value of x."
            )
        positive = rules.positive
        rank = 2 * basis.n + 1
        if Y.shape[1] > rank:
            centred = Y - np.average(Y, 0, root**2) if rules.intercept else Y
            left, values, _ = randomized_svd(
                centred * root[:, None], rank, n_iter=1, random_state=0
            )
            Y = left * values / root[:, None]
            positive = False
        self.basis = basis
        self.x = x
        self.X = to_tensor(x[:, None], dtype=torch.float64)
        self.shared = basis._shared_start(x, Y)
        self.problem = Problem(
            lambda flat: basis._evaluate(self.X, flat).flatten(1),
            self.X.new_tensor(Y),
            Rules(intercept=rules.intercept, positive=positive),
            root=None if np.all(root == 1) else self.X.new_tensor(root[:, None]),
        )

    def best(self) -> np.ndarray:
        point = None
        for _ in range(self.basis.n):
            point = self._grown(point)
        assert point is not None
        for _ in range(self.basis.n if self.basis.n > 1 else 0):
            other = self._shrunk(self._grown(point))
            if not other.loss < (1 - _LEAST_GAIN) * point.loss:
                break
            point = other
        return to_numpy(point.theta)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Return a random start, for a restart."""
        none = np.empty((0, len(self.basis._names)))
        pool = self.basis._candidates(self.x, to_numpy(self._residual(None)), none)
        chosen = rng.choice(pool, self.basis.n, replace=len(pool) < self.basis.n)
        return to_numpy(self._flat(chosen, self.shared))

    def _grown(self, point: Point | None) -> Point:
        """Add the best new component, or split one in two, whichever fits better."""
        found, shared = self.basis._split(
            self.shared if point is None else to_numpy(point.theta)
        )
        residual = self._residual(point)
        pool = self.basis._candidates(self.x, to_numpy(residual), found)
        columns = self.basis._evaluate(self.X, self._flat(pool, shared))
        order = self._gains(columns, point, residual).argsort(descending=True)
        added = [
            np.vstack([found, pool[index]]) for index in order[:_SHORTLIST].tolist()
        ]
        groups = [added]
        splits = self.basis._splits(found)
        if len(found) == self.basis.n - 1:
            # The loss before refining says little, so the last component tries each.
            groups += [[split] for split in splits]
        elif splits:
            groups.append(splits)
        fits = [self._refined(options, shared) for options in groups]
        return min(fits, key=lambda fit: fit.loss)

    def _shrunk(self, point: Point) -> Point:
        found, shared = self.basis._split(to_numpy(point.theta))
        return self._refined(
            [np.delete(found, i, axis=0) for i in range(len(found))], shared
        )

    def _refined(self, options: list[np.ndarray], shared: np.ndarray) -> Point:
        """Take the best of several sets of components a few steps further."""
        points = [
            self.problem.evaluate(self._flat(option, shared)) for option in options
        ]
        best = min(points, key=lambda point: point.loss)
        if best.solution is None:
            raise ValueError(
                f"{self.basis!r} is not finite on these data. Rescale x and y."
            )
        region = Region(Layout(to_numpy(best.theta)))
        return gauss_newton(
            self.problem, region, best.theta, _REFINING_STEPS, _REFINING_TOL
        ).point

    def _residual(self, point: Point | None) -> Tensor:
        if point is not None and point.solution is not None:
            return -point.solution.residual
        Y = self.problem.weigh(self.problem.Y)
        span = self._span(None)
        return Y - span @ (span.T @ Y)

    def _span(self, point: Point | None) -> Tensor:
        """Return an orthonormal basis of what the fit already spans."""
        if point is not None and isinstance(point.solution, QRSolution):
            return point.solution.Q[0]
        ones = self.problem.weigh(torch.ones_like(self.X))
        return self.problem.rules.intercept * ones / ones.norm()

    def _gains(self, columns: Tensor, point: Point | None, residual: Tensor) -> Tensor:
        """Return how far each candidate's columns would lower the squared residual."""
        flat = self.problem.weigh(columns.flatten(1).nan_to_num(0.0, 0.0, 0.0))
        span = self._span(point)
        new = flat - span @ (span.T @ flat)
        overlap = new.T @ residual
        if self.problem.rules.positive:
            overlap = overlap.clamp(min=0)
        sizes = new.square().sum(0) + _LEAST_NOVELTY * flat.square().sum(0) + 1e-300
        return (overlap.square().sum(1) / sizes).reshape(columns.shape[1:]).sum(1)

    def _flat(self, components: np.ndarray, shared: np.ndarray) -> Tensor:
        return self.X.new_tensor(np.concatenate([components.T.ravel(), shared]))
