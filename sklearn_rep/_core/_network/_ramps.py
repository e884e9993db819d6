"""Where the ramps of a table's columns lie."""

from typing import Any, NamedTuple

import numpy as np
import torch

from .._tensors import to_tensor
from ._members import NumberLayer

# Each column gets so many ramps, if all together are no more than the second number.
_RAMPS = 16
_ALL_RAMPS = 512
# In the scales of the columns: the least width of a ramp, and the reach of the clip.
_MIN_WIDTH = 0.05
_REACH = 3


class Blur(NamedTuple):
    """By how many deviations a nuisance moves each column: in all, and along axes."""

    total: np.ndarray
    joint: np.ndarray


class Ramps(NamedTuple):
    """The buffers of a `NumberLayer`, but for its centre."""

    softness: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    slopes: np.ndarray
    heights: np.ndarray

    @classmethod
    def between_quantiles(cls, sample: np.ndarray, blur: Blur | None) -> "Ramps":
        """Place them for some preprocessed rows.

        A ramp narrower than the reach of noise could hide a step from a penalty on
        slopes. A shift along a direction cancels exactly only in a linear map, so the
        columns that it moves get neither ramps nor a clip.
        """
        width = sample.shape[1]
        total, joint = blur or np.zeros((2, width))
        ordered = np.sort(sample.T)
        is_free = joint < _MIN_WIDTH
        has_values = np.count_nonzero(np.diff(ordered), axis=1) > 1
        numbers = np.flatnonzero(is_free & has_values)
        count = min(_RAMPS, _ALL_RAMPS // max(len(numbers), 1))
        parts: list[Any] = [np.empty((4, 0))]
        for j in numbers if count > 1 else ():
            knots = _knots(ordered[j], count, max(_MIN_WIDTH, 2 * total[j]))
            if len(knots) > 2:  # All ramps of a column vary as much as the column.
                heights = np.full(len(knots) - 1, 2 / np.sqrt(count))
                owners = np.full(len(heights), j)
                parts.append([owners, knots[:-1], heights / np.diff(knots), heights])
        owners, *others = np.hstack(parts)
        columns = np.append(np.arange(width), owners)
        return cls(is_free / _REACH, columns, *others)

    @torch.no_grad()
    def set_in(self, layer: NumberLayer, sample: np.ndarray) -> None:
        """Give them to a new layer, and centre its inputs."""
        for name, values in self._asdict().items():
            layer.get_buffer(name).copy_(to_tensor(values))
        layer.centre.copy_(layer.embedded(to_tensor(sample))[0].mean(dim=0))


def _knots(ordered: np.ndarray, count: int, least: float) -> np.ndarray:
    """Return quantiles that lie between the values, where no row meets a kink."""
    values = np.unique(ordered).astype(np.float64)
    gaps = np.diff(values)
    between = np.append(values[0] - gaps[0] / 2, values + np.append(gaps, gaps[-1]) / 2)
    quantiles = ordered[np.linspace(0, len(ordered) - 1, count + 1).astype(int)]
    knots = [between[0]]
    for knot in between[values.searchsorted(quantiles[1:]) + 1]:
        if knot - knots[-1] >= least:
            knots.append(knot)
    return np.array(knots)
