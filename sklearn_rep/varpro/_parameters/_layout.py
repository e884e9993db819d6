"""The user's blocks of theta, and their places and names in one flat vector."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..._core import plain

Theta = np.ndarray | dict[str, np.ndarray]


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
    """Where each block of theta lies in one flat vector.

    The vector ends with the `hidden` entries, which are fitted but are no part of the
    user's theta.
    """

    def __init__(
        self, theta: Theta, unnamed: str = "theta", hidden: Iterable[str] = ()
    ) -> None:
        self.hidden = tuple(hidden)
        self.unnamed = unnamed  # the label of a theta that is one array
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
        self.n_shown = self.size
        self.size += len(self.hidden)

    def extended(self, hidden: list[str]) -> "Layout":
        """Return the layout with more hidden entries."""
        longer = copy.copy(self)
        longer.hidden, longer.size = (*self.hidden, *hidden), self.size + len(hidden)
        return longer

    def flatten(self, theta: Theta, leading: tuple[int, ...] = ()) -> np.ndarray:
        """Return the entries that are shown, on one last axis."""
        blocks = theta if isinstance(theta, dict) else {"theta": theta}
        rows = [blocks[name].reshape(*leading, -1) for name in self.slices]
        return np.concatenate([np.empty((*leading, 0)), *rows], axis=-1)

    def unflatten(self, flat: Any) -> Any:
        """Return the last axis in the form of theta0: an array, or a dict of arrays."""
        leading = tuple(flat.shape[:-1])
        if not (self.named or self.hidden) and len(self.shapes["theta"]) == 1:
            return flat
        blocks = {
            name: flat[..., self.slices[name]].reshape(leading + shape)
            for name, shape in self.shapes.items()
        }
        return blocks if self.named else blocks["theta"]

    def labels(self) -> Iterator[str]:
        """Yield a name for each entry, such as ``width[1]``."""
        for name, shape in self.shapes.items():
            for index in np.ndindex(shape):
                yield label(name if self.named else self.unnamed, index)
        yield from self.hidden


def label(name: str, index: tuple[int, ...]) -> str:
    return f"{name}{list(index) if index else ''}"
