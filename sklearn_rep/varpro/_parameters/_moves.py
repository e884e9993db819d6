"""What a Gauss-Newton step may do to theta, in arrays on the host."""

from typing import Any, NamedTuple

import numpy as np

from ._ties import Ties

# In one step a scale changes by at most e to this power.
_MAX_FOLDS = 1.0


class Moves(NamedTuple):
    """The bounds, kinds of step and ties of `Parameters`, which makes this view."""

    lower: Any
    upper: Any
    scales: Any
    squares: Any
    ties: Ties | None

    def clip(self, theta: np.ndarray) -> np.ndarray:
        if self.lower is None:
            return theta
        return np.minimum(np.maximum(theta, self.lower), self.upper)

    def unblocked(self, theta: np.ndarray, pull: np.ndarray) -> np.ndarray | None:
        """Mark the entries that are not pulled against a bound, if there are bounds."""
        if self.lower is None:
            return None
        can_fall, can_rise = theta > self.lower, theta < self.upper
        return (can_fall | (pull > 0)) & (can_rise | (pull < 0))

    def moved(self, theta: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Take a step: in the logarithm of a scale, or in a marked square."""
        moved = theta + step
        if self.squares is not None:
            root = np.sqrt(np.maximum(1 + 2 * step / theta, 0.0))
            moved = np.where(self.squares, theta * root, moved)
        if self.scales is not None:
            folds = np.minimum(np.maximum(step / theta, -_MAX_FOLDS), _MAX_FOLDS)
            moved = np.where(self.scales, theta * np.exp(folds), moved)
        return moved

    def step_to(self, theta: np.ndarray, moved: np.ndarray) -> np.ndarray:
        """Return the step that `moved` takes to these values."""
        step, ratio = moved - theta, moved / theta
        if self.scales is not None:
            step = np.where(self.scales, theta * np.log(ratio), step)
        if self.squares is not None:
            step = np.where(self.squares, theta * (ratio**2 - 1) / 2, step)
        return step

    def tied(self, theta: np.ndarray) -> np.ndarray:
        """Let the tied entries follow the free ones."""
        return theta if self.ties is None else self.ties.imposed(theta)

    def from_free(self, changes: np.ndarray) -> np.ndarray:
        """Turn changes of the free vector, on the last axis, into those of theta."""
        if self.ties is None:
            return changes
        return changes[..., self.ties.sources] * self.ties.factors
