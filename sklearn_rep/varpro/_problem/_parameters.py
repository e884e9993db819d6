"""The solvers' flat vector, and the user's named blocks and constraints on it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import plain
from .._constraints import Box, ConstraintSet, unit

Theta = np.ndarray | dict[str, np.ndarray]

# How near to a set's surface counts as on it: about the rounding of a float32 start.
_SURFACE = 1e-6


def as_theta(theta0: Any) -> Theta:
    """Return a float64 copy of the user's array, or dict of arrays."""

    def convert(block: Any) -> np.ndarray:
        block = plain(block, "theta0")
        try:
            array = np.asarray(block).astype(np.float64, order="C", casting="same_kind")
        except (TypeError, ValueError) as error:
            raise ValueError(
                "theta0 must be an array of real numbers, or a dict of such arrays."
            ) from error
        if not np.isfinite(array).all():
            raise ValueError("theta0 contains NaN or infinity.")
        return array

    if isinstance(theta0, Mapping):
        return {name: convert(block) for name, block in theta0.items()}
    return convert(theta0)


class Layout:
    """Where each block of theta lies in one flat vector."""

    def __init__(self, theta: Theta) -> None:
        self.named = isinstance(theta, dict)
        blocks = theta if isinstance(theta, dict) else {"theta": theta}
        self.shapes: dict[str, tuple[int, ...]] = {
            name: block.shape for name, block in blocks.items()
        }
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, block in blocks.items():
            self.slices[name] = slice(self.size, self.size + block.size)
            self.size += block.size

    def flatten(self, theta: Theta, leading: tuple[int, ...] = ()) -> np.ndarray:
        blocks = theta if isinstance(theta, dict) else {"theta": theta}
        rows = [blocks[name].reshape(*leading, -1) for name in self.slices]
        return np.concatenate([np.empty((*leading, 0)), *rows], axis=-1)

    def unflatten(self, flat: Any) -> Any:
        """Return the last axis in the form of theta0: an array, or a dict of arrays."""
        leading = tuple(flat.shape[:-1])
        blocks = {
            name: flat[..., self.slices[name]].reshape(leading + shape)
            for name, shape in self.shapes.items()
        }
        return blocks if self.named else blocks["theta"]

    def labels(self, unnamed: str = "theta") -> Iterator[str]:
        """Yield a name for each entry, such as ``width[1]``."""
        for name, shape in self.shapes.items():
            for index in np.ndindex(shape):
                yield f"{name if self.named else unnamed}{list(index) if index else ''}"


class Region:
    """The product of constraint sets and free blocks, as a set of flat vectors."""

    def __init__(self, layout: Layout, constraint: Any = None) -> None:
        self.size = layout.size
        self.parts: list[tuple[slice, tuple[int, ...], ConstraintSet]] = []
        if isinstance(constraint, Mapping):
            for name, member in constraint.items():
                if not layout.named or name not in layout.shapes:
                    known = (
                        f"has {list(layout.shapes)}" if layout.named else "is one array"
                    )
                    raise ValueError(
                        f"constraint names the block {name!r}, but theta {known}."
                    )
                self.parts.append((layout.slices[name], layout.shapes[name], member))
        elif constraint is not None:
            shapes = list(layout.shapes.values())
            shape = shapes[0] if len(shapes) == 1 else (layout.size,)
            self.parts.append((slice(0, layout.size), shape, constraint))
        for _, shape, member in self.parts:
            if not isinstance(member, ConstraintSet):
                raise ValueError(
                    f"constraint must hold sets such as Box, got {member!r}."
                )
            member._check(shape)
        self.parts = [part for part in self.parts if math.prod(part[1])]
        self.is_box = all(isinstance(member, Box) for _, _, member in self.parts)

    def add_floors(self, floors: np.ndarray) -> None:
        """Bound theta from below, where the user's own upper bounds leave room."""
        box = Box(np.minimum(floors, self.bounds()[1]))
        self.parts.insert(0, (slice(0, self.size), (self.size,), box))

    def project(self, theta: Tensor) -> Tensor:
        result = theta.clone()
        for where, shape, member in self.parts:
            result[where] = member.project(result[where].reshape(shape)).flatten()
        return result

    def contains(self, theta: Tensor) -> bool:
        """Tell whether theta is feasible, to the rounding of a float32 start."""
        size = theta.abs() if self.is_box else theta.norm()
        return bool(((self.project(theta) - theta).abs() <= _SURFACE * size).all())

    def direction(self, theta: Tensor, gradient: Tensor) -> Tensor:
        """Return the block Frank-Wolfe direction.

        It leads to the vertex on compact blocks, and down the normalised gradient on
        free ones and on the open sides of a box.
        """
        if not self.parts:
            return -unit(gradient)
        vertex = torch.full_like(theta, torch.inf)
        for where, shape, member in self.parts:
            vertex[where] = member.vertex(gradient[where].reshape(shape)).flatten()
        free = vertex.isinf()
        return torch.where(free, -unit(gradient * free), vertex - theta)

    def gap(self, theta: Tensor, gradient: Tensor) -> float:
        """Return the Frank-Wolfe gap, which is zero exactly at a stationary point."""
        return max(-float(gradient @ self.direction(theta, gradient)), 0.0)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds that the boxes set; infinite elsewhere."""
        lower = np.full(self.size, -np.inf)
        upper = np.full(self.size, np.inf)
        for where, shape, member in self.parts:
            if isinstance(member, Box):
                least, most = member._bounds(shape)
                lower[where] = np.maximum(lower[where], least.ravel())
                upper[where] = most.ravel()
        return lower, upper

    def on_boundary(self, theta: Tensor) -> np.ndarray:
        """Mark entries on a bound, and whole blocks on another set's surface."""
        lower, upper = self.bounds()
        values = theta.cpu().numpy()
        marked = (values <= lower) | (values >= upper)
        for where, shape, member in self.parts:
            if not isinstance(member, Box):
                outward = theta[where].reshape(shape) * (1 + _SURFACE)
                marked[where] = bool((member.project(outward) != outward).any())
        return marked
