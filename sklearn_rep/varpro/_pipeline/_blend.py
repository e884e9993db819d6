"""The default model: a blend of candidates, by their held-out predictions."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._kernel._model import Member
from .._kernel._rows import Rows
from .._uncertainty._calibration import calibrate
from .._uncertainty._held_out import HeldOut, best_shares
from .._uncertainty._intervals import interval_features

# A candidate with a smaller share is not worth its time in `predict`.
_LEAST_SHARE = 0.03
_IMPORTANCE_ROWS = 1000


class Candidate(NamedTuple):
    member: Member
    held_out: np.ndarray  # its predictions of the sample, or NaN
    alpha: np.ndarray
    # New rows have errors this many times as large, since theta has seen the sample.
    optimism: float = 1.0


class Blend(NamedTuple):
    """The candidates, of which the first is the learned kernel on all rows."""

    candidates: list[Candidate]
    shares: np.ndarray  # (n_targets, n_candidates)
    sample: Rows  # those of its rows that all candidates have held out
    held_out: HeldOut

    @classmethod
    def of(
        cls,
        candidates: list[Candidate],
        sample: Rows,
        signs: tuple[np.ndarray, np.ndarray] | None,
    ) -> Blend:
        """Classes bring the level and the unit of their `signs`, and share a blend."""
        predicted = np.array([candidate.held_out for candidate in candidates])
        rows = np.isfinite(predicted).all(axis=(0, 2))
        predicted, sample = predicted[:, rows], sample.take(rows)
        Y, weights = sample.Y, sample.by_target(sample.upper)
        errors = (Y - predicted) * [[[candidate.optimism]] for candidate in candidates]
        if signs is None:
            shares = best_shares(errors, weights)
        else:
            predicted = Y - errors
            scores, truth = (signs[0] + signs[1] * a for a in (predicted, Y))
            shares = calibrate(scores, truth, weights[:, 0], keeps_order=True)[0]
            shares = np.tile(shares, (Y.shape[1], 1))
        shares *= shares >= _LEAST_SHARE
        shares /= shares.sum(axis=1, keepdims=True)
        fitted, errors = (
            np.einsum("mnt,tm->nt", a, shares) for a in (predicted, errors)
        )
        features = None
        if signs is None:
            features = interval_features(candidates[0].member.features, sample.matrix)
        held_out = HeldOut(fitted, fitted + errors, weights, features)
        return cls(candidates, shares, sample, held_out)

    def members(self, level: np.ndarray, unit: np.ndarray) -> list[Member]:
        """Return the terms whose sum predicts ``level + unit * Y``."""
        pairs = enumerate(zip(self.candidates, self.shares.T, strict=True))
        members = [
            c.member.times(unit * own) for k, (c, own) in pairs if own.any() or not k
        ]
        members[0].experts[0].intercept[:] += level
        return members

    def importances(self, rng: np.random.Generator) -> np.ndarray:
        """Return how far the prediction moves with each column of the matrix."""
        members = [candidate.member for candidate in self.candidates]
        is_local = np.array([member.centres is not None for member in members])
        shares = self.shares * ~is_local
        shares[:, 0] += (
            self.shares @ is_local
        )  # The main kernel speaks for its regions.
        X: Any = self.sample.take(slice(_IMPORTANCE_ROWS)).matrix
        pairs = zip(members, shares.T, strict=True)
        return np.sum(
            [m.times(own).effects(X, rng) for m, own in pairs if own.any()], 0
        )
