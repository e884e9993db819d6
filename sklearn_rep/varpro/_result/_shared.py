"""The errors of linked groups: each one's own, and what the shared numbers add."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._linear import finite
from .._parameters._parameters import Parameters
from .._solvers._linked import Reduced
from .._solvers._trust_region import State


class Shared(NamedTuple):
    """Factors of inverse normal matrices, from a state that QR has linearised."""

    own_factor: np.ndarray  # of each group's own entries, at fixed shared numbers
    null: np.ndarray  # the directions of each group's theta that do not change the fit
    rank: np.ndarray  # of each group's theta, with its share of the shared numbers
    shared_factor: np.ndarray
    reduced: Reduced

    @classmethod
    def of(cls, parameters: Parameters, state: State) -> Shared:
        links, theta = parameters.links, state.theta
        assert links is not None
        reduced, free = Reduced.of(parameters, state), parameters.free(theta)
        F, null = state.model.inverted(own := free & ~parameters.fixed(theta.shape))
        moves: Any = free[:, links.entries].any(0, keepdims=True)
        L, lost = reduced.model.inverted(moves)
        lost = lost * moves[:, :, None]
        lost = reduced.slopes @ (lost * finite(reduced.model.effects**-0.5)[:, :, None])
        null = np.concatenate(
            [null * own[:, :, None], lost * np.sqrt(state.model.effects)[:, :, None]], 2
        )
        counts = reduced.slopes.any((1, 2)) & state.model.effects.any(1)
        rank = F.any(1).sum(1) + L.any(1).sum() * counts / max(counts.sum(), 1)
        return cls(F, null, rank, L[0], reduced)

    def factor(self, deviation: np.ndarray) -> np.ndarray:
        """Return what the shared numbers add to the factor of each group's covariance.

        It is the sandwich: each group moves them by as much as its own noise allows.
        """
        L, rows = self.shared_factor, self.reduced.model.root
        rows = rows.reshape(len(deviation), -1, len(L)) * finite(deviation)[:, :, None]
        middle: Any = np.linalg.qr(rows.reshape(-1, len(L)) @ L, mode="r")
        return self.reduced.slopes @ (L @ middle.T)
