"""The one object that tells the solvers and the result what theta may do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from ..._core import sent
from .._constraints import Box, ConstraintSet, unit
from .._tables import beside, rows_of
from ._layout import Layout
from ._moves import Moves
from ._ties import Links, Ties

# How near to a set's surface counts as on it: about the rounding of a float32 start.
_SURFACE = 1e-6

Block = tuple[slice, tuple[int, ...], ConstraintSet]


class Parameters(NamedTuple):
    """The bounds, constraint sets and ties of a flat theta, and its kinds of step.

    Bounds and marks are vectors, or have a row for each group. An entry whose bounds
    are equal is fixed. A tied entry follows another: a start meets the tie, and every
    step keeps it. The remaining entries are the free vector, which a solver moves.
    Those that are linked move in all groups together.

    The bounds stay on the host, where Gauss-Newton needs them at every step.
    """

    lower: Tensor | None = None  # both bounds, or neither
    upper: Tensor | None = None
    sets: tuple[Block, ...] = ()  # those that are no boxes; only for one group
    scales: np.ndarray | None = None  # marks the entries that change by factors
    squares: np.ndarray | None = None  # and those that enter by their square
    ties: Ties | None = None
    links: Links | None = None
    device: torch.device | None = None  # where the sets work

    @classmethod
    def constrained(
        cls, layout: Layout, constraint: Any, device: torch.device
    ) -> Parameters:
        """Validate the user's `constraint`."""
        bounds = np.full((2, layout.size), [[-np.inf], [np.inf]])
        sets = []
        for where, shape, member in _blocks(layout, constraint):
            if not isinstance(member, ConstraintSet):
                raise ValueError(
                    f"constraint must hold sets such as Box, got {member!r}."
                )
            member._check(shape)
            if isinstance(member, Box):
                bounds[:, where] = [side.ravel() for side in member._bounds(shape)]
            elif where.stop > where.start:
                sets.append((where, shape, member))
        return cls(sets=tuple(sets), device=device).within(bounds)

    def within(self, bounds: np.ndarray) -> Parameters:
        """Replace the bounds by these two rows."""
        if np.isinf(bounds).all():
            return self._replace(lower=None, upper=None)
        lower, upper = (torch.from_numpy(side) for side in bounds)
        return self._replace(lower=lower, upper=upper)

    def box(self, size: int) -> np.ndarray:
        """Return the bounds as two rows on the host; of several groups, the widest."""
        if self.lower is None:
            return np.full((2, size), [[-np.inf], [np.inf]])
        lower, upper = map(np.atleast_2d, self.moves()[:2])
        return np.stack([lower.min(0), upper.max(0)])

    @property
    def is_constrained(self) -> bool:
        return self.lower is not None or bool(self.sets) or self.ties is not None

    def take(self, groups: Any) -> Parameters:
        """Return the parameters of some groups."""
        own = {
            name: rows_of(values, groups)
            for name in ("lower", "upper", "scales")
            if (values := getattr(self, name)) is not None and values.ndim == 2
            if len(values) > 1
        }
        if self.links is not None:
            own["links"] = self.links._replace(terms=rows_of(self.links.terms, groups))
        return self._replace(**own) if own else self

    def apart(self, theta: Tensor) -> Parameters:
        """Fix the linked entries at these values, which leaves each group to itself."""
        if self.links is None:
            return self
        theta = theta.cpu()
        is_linked = beside(self.links.marks(theta.shape[1]), theta)
        return self.fixed_at(theta.where(is_linked, torch.nan))._replace(links=None)

    def bounds(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bounds in the shape of theta, infinite where there are none."""
        wide = torch.full_like(theta, torch.inf)
        return self.clip(-wide), self.clip(wide)

    def fixed_at(self, values: Tensor) -> Parameters:
        """Fix the entries for which `values` are not NaN."""
        values = values.cpu()
        is_free = values.isnan()
        lower, upper = (
            b.where(is_free, self.clip(values)) for b in self.bounds(values)
        )
        return self._replace(lower=lower, upper=upper)

    def clip(self, theta: Tensor) -> Tensor:
        return theta if self.lower is None else theta.clamp(*self._sides(theta))

    def _sides(self, theta: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bounds on theta's device."""
        lower, upper = cast(tuple[Tensor, Tensor], self[:2])
        if theta.is_cpu:
            return lower, upper
        return sent(lower, theta.device), sent(upper, theta.device)

    def tied(self, theta: Tensor) -> Tensor:
        return theta if self.ties is None else self.ties.imposed(theta)

    def project(self, theta: Tensor) -> Tensor:
        """Return the nearest feasible theta. Tied entries follow, however far."""
        theta = theta.clone() if self.lower is None else self.clip(theta)
        for where, shape, member in self.sets:
            block = theta[..., where].reshape(shape)
            theta[..., where] = member.project(block).flatten()
        return self.tied(theta)

    def contains(self, theta: Tensor) -> Tensor:
        """Tell for each theta if it is feasible, to the rounding of a float32 start."""
        size = theta.norm() if self.sets else theta.abs()
        is_near = (self.project(theta) - theta).abs() <= _SURFACE * size
        return (is_near & (self.tied(theta) == theta)).all(-1)

    def direction(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """Return the block Frank-Wolfe direction.

        It leads to the vertex on compact blocks, and down the normalised gradient on
        free ones and on the open sides of a box.
        """
        vertex = torch.full_like(theta, torch.inf)
        if self.lower is not None:
            vertex = torch.where(gradient > 0, *self._sides(theta))
        for where, shape, member in self.sets:
            block = gradient[..., where].reshape(shape)
            vertex[..., where] = member.vertex(block).flatten()
        free = vertex.isinf()
        return torch.where(free, -unit(gradient * free, -1), vertex - theta)

    def gap(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """Return the Frank-Wolfe gap, which is zero exactly at a stationary point."""
        if not self.is_constrained:
            return torch.linalg.vector_norm(gradient, dim=-1)
        slope = torch.linalg.vecdot(gradient, self.direction(theta, gradient))
        return (-slope).clamp(min=0)

    def moves(self) -> Moves:
        """Return the view that Gauss-Newton and the errors work with."""
        lower, upper = (
            a if a is None else a.numpy(force=True) for a in (self.lower, self.upper)
        )
        return Moves(lower, upper, self.scales, self.squares, self.ties)

    def fixed(self, shape: tuple[int, ...]) -> np.ndarray:
        """Mark the entries that a group cannot move by itself, in this shape."""
        marks, (lower, upper, *_) = np.zeros(shape, bool), self.moves()
        if lower is not None:
            marks |= lower == upper
        if self.links is not None:
            marks |= self.links.marks(shape[-1])
        return marks if self.ties is None else marks[..., self.ties.sources]

    def free(self, theta: np.ndarray) -> np.ndarray:
        """Mark the entries that are not tied, on a bound or on a set's surface."""
        marks, (lower, upper, *_, ties) = np.isfinite(theta), self.moves()
        if lower is not None:
            marks = (theta > lower) & (theta < upper)
        for where, shape, member in self.sets:
            block = theta[..., where].reshape(shape) * (1 + _SURFACE)
            outward = torch.from_numpy(block).to(self.device)
            marks[..., where] = bool((member.project(outward) == outward).all())
        return marks if ties is None else marks & ~ties.follows

    def by_free(self, rows: Tensor) -> Tensor:
        """Turn rows of derivatives by theta into those by the free vector."""
        return rows if self.ties is None else self.ties.gathered(rows)


def _blocks(layout: Layout, constraint: Any) -> Iterator[Block]:
    """Yield each constrained block's place, shape and set."""
    if isinstance(constraint, Mapping):
        for name, member in constraint.items():
            if not layout.named or name not in layout.shapes:
                known = f"has {list(layout.shapes)}" if layout.named else "is one array"
                raise ValueError(
                    f"constraint names the block {name!r}, but theta {known}."
                )
            yield layout.slices[name], layout.shapes[name], member
    elif constraint is not None:
        shapes = list(layout.shapes.values())
        shape = shapes[0] if len(shapes) == 1 else (layout.n_shown,)
        yield slice(0, layout.n_shown), shape, constraint
