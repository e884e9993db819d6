"""The sampling of x, from which a built-in basis proposes its components."""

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
# Points are replicates if closer than this share of a wide gap: the widest but for so
# many, which may be breaks in the recording.
_REPLICATE_SHARE = 0.05
_N_BREAKS = 7
# Replicates are one point if a cluster is narrower than this share of the finest step.
_UNSEEN_SHARE = 0.2
# Data that start farther from 0, as a share of their range, are measured from their
# start: an amplitude or a phase at 0 would be a long extrapolation.
_NEAR_ZERO = 0.1


def without_far(values: np.ndarray) -> np.ndarray:
    """Return sorted values without a few that lie far from all others."""
    outer = max(1, int(_OUTER_SHARE * len(values)))
    if len(values) <= 4 * outer:
        return values
    low, high = values[outer], values[-1 - outer]
    reach = _FAR * (high - low)
    return values[(values >= low - reach) & (values <= high + reach)]


def near_origin(x: np.ndarray) -> float:
    """Return 0 if x starts within a tenth of its range from 0, and else the least x."""
    values = without_far(np.unique(x))
    is_near = abs(values[0]) <= _NEAR_ZERO * (values[-1] - values[0])
    return 0.0 if is_near else float(values[0])


class Grid:
    """The range and the step of x, which has two values at least."""

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.values = np.unique(x.numpy(force=True))
        bulk = without_far(self.values)
        self.low = float(bulk[0])
        self.span = float(bulk[-1] - bulk[0])
        self.gaps = np.diff(bulk)
        most = max(_MAX_STEPS, _MAX_STEPS_PER_POINT * len(bulk))
        self.step = max(float(np.median(self.gaps)), self.span / most)
        step, spread = self.clusters()
        if spread < _UNSEEN_SHARE * self.step:
            self.step = max(self.step, step)

    def clusters(self) -> tuple[float, float]:
        """Return the step from one cluster of replicates to the next, and its width."""
        wide = np.sort(self.gaps)[-min(_N_BREAKS + 1, len(self.gaps))]
        between = self.gaps > _REPLICATE_SHARE * wide
        width = self.gaps[~between].sum() / between.sum()
        return float(np.median(self.gaps[between])), float(width)

    def binned(self, values: Tensor, width: float) -> Tensor:
        """Sum the last axis by bins of x, which start at `low`."""
        n_bins = round(self.span / width) + 1
        bins = ((self.x - self.low) / width).round().clamp(-1, n_bins).long() + 1
        sums = values.new_zeros(*values.shape[:-1], n_bins + 2)
        return sums.index_add_(-1, bins, values)[..., 1:-1]


def summits(values: Tensor, count: int) -> Tensor:
    """Return the positions of each row's highest local maxima, ends included."""
    padded = torch.nn.functional.pad(values, (1, 1), value=-torch.inf)
    is_top = (values > padded[..., :-2]) & (values >= padded[..., 2:])
    tops = torch.where(is_top, values, -torch.inf)
    return tops.topk(min(count, values.shape[-1])).indices.to(values.dtype)
