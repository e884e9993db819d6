"""The sampling of x, from which a built-in basis proposes its components."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# Grids are made from the step of x. These bound their size, whichever is more.
_MAX_STEPS = 100_000
_MAX_STEPS_PER_POINT = 4
# This share of the points at each end, or one, may lie far off. Far is by more than so
# many ranges of the others.
_OUTER_SHARE = 0.02
_FAR = 10
# Points form a cluster if closer than this share of a wide gap: the widest but for so
# many, which may be breaks in the recording.
_CLUSTER_SHARE = 0.05
_N_BREAKS = 7
# A cluster that is narrower than this share of the range is one point, measured again.
_REPLICATE_SHARE = 1e-6
# Data that start farther from 0, as a share of their range, are measured from their
# start: an amplitude or a phase at 0 would be a long extrapolation.
_NEAR_ZERO = 0.1


def distinct(x: np.ndarray) -> np.ndarray:
    """Return the sorted values of x, without a few that lie far from all others."""
    values = x if (x[1:] > x[:-1]).all() else np.unique(x)
    outer = max(1, int(_OUTER_SHARE * len(values)))
    if len(values) <= 4 * outer:
        return values
    low, high = values[outer], values[-1 - outer]
    reach = _FAR * (high - low)
    return values[(values >= low - reach) & (values <= high + reach)]


def near_origin(x: np.ndarray) -> float:
    """Return 0 if x starts within a tenth of its range from 0, and else the least x."""
    values = distinct(x)
    is_near = abs(values[0]) <= _NEAR_ZERO * (values[-1] - values[0])
    return 0.0 if is_near else float(values[0])


class Grid:
    """The range and the steps of x, which has two values at least."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.values = distinct(x.numpy(force=True))
        self.low = float(self.values[0])
        self.span = float(self.values[-1]) - self.low
        gaps = np.sort(self.values[1:] - self.values[:-1])
        n_within = gaps.searchsorted(_CLUSTER_SHARE * gaps[-1 - _N_BREAKS :][0])
        within, between = gaps[:n_within], gaps[n_within:]
        self.cluster_step = float(between[len(between) // 2])
        are_replicates = within.sum() < _REPLICATE_SHARE * self.span * len(between)
        self.gaps = between if are_replicates else gaps  # sorted

    @cached_property
    def step(self) -> float:
        """The median gap, or else the least step that a grid can have."""
        most = max(_MAX_STEPS, _MAX_STEPS_PER_POINT * len(self.values))
        return max(float(self.gaps[len(self.gaps) // 2]), self.span / most)

    def binned(self, values: Tensor, width: float) -> Tensor:
        """Sum the last axis by bins of x, which start at `low`."""
        n_bins = round(self.span / width) + 1
        bins = ((self.x - self.low) / width).round().clamp(-1, n_bins).long() + 1
        sums = values.new_zeros(*values.shape[:-1], n_bins + 2)
        return sums.index_add_(-1, bins, values)[..., 1:-1]


class Vacancy(NamedTuple):
    """The place of one more component in each of some curves."""

    grid: Grid
    residual: Tensor  # times the weights, (n_curves, n_targets, n_samples)
    weights: Tensor
    found: np.ndarray  # the part's other components, (n_curves, n_names, count)
    bounds: np.ndarray  # the widest of any curve, (2, n_names)
    # The cost of each of some candidates, (n_curves or 1, n_names, n_candidates).
    costs: Callable[[np.ndarray], np.ndarray]


def summits(values: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights and places of each row's highest local maxima, or its ends."""
    padded = torch.nn.functional.pad(values, (1, 1), value=-torch.inf)
    is_top = (values > padded[..., :-2]) & (values >= padded[..., 2:])
    tops = values.where(is_top, -torch.inf).topk(min(count, values.shape[-1]))
    return tops.values.numpy(force=True), tops.indices.numpy(force=True)
