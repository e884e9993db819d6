"""How far each batch is moved: the fitted state, and its use on new rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from ..._core import (
    Preprocessor,
    Random,
    by_chunks,
    column_moments,
    most_rows,
    stored_width,
)
from .._data._metadata import batch_codes
from .._data._moments import weighted_sums
from .._data._scores import one_hot
from .._data._signal import Signal
from .._data._targets import Targets
from ._design import Design, even_sample, rows_in
from ._mixture import Mixture, nearness, without_small_groups
from ._search import best_mixture

# The groups are sought among so many rows, on the principal axes that they determine.
_SEARCH_ROWS = 4000
_AXES = 50
_ROWS_PER_AXIS = 4
# The shifts are then measured on more rows.
_ROWS = 40_000
# Many groups are pieces of a continuum. Their own shifts are then measured and applied
# as if the noise had so many times its variance, which makes the correction smooth.
_GROUPS_PER_SOFTNESS = 3
_MAX_SOFTNESS = 16


@dataclass(frozen=True, eq=False)
class Correction:
    """The shift of each level, and of each group of rows within it.

    ``(x - centre) @ forward`` are a row's scores, in which a group's noise is white.
    """

    centre: np.ndarray
    forward: np.ndarray
    means: np.ndarray  # of the groups' scores
    batch_levels: np.ndarray
    weights: np.ndarray  # the rows of each group in each batch, and one more
    shifts: np.ndarray  # (n_levels, n_features)
    signal: tuple[np.ndarray, ...] | None  # a `Signal`, if y is numeric
    variance: float = 0.0  # of a row, in the directions that the scores miss
    deviations: np.ndarray | None = None  # (n_levels, n_groups, n_scores), from shifts

    @classmethod
    def fit(
        cls,
        X: Any,
        sources: np.ndarray,
        targets: Targets | None,
        rng: np.random.Generator,
    ) -> Self:
        """Find the shifts. `sources` is as for `Design`."""
        size = min(_ROWS, most_rows(max(stored_width(X), 1)))
        rows = even_sample(batch_codes(sources), size, rng)
        X, sources = X[rows], sources[rows]
        y = None if targets is None else targets.values[rows]
        is_numeric = y is not None and y.ndim == 2
        classes = None if y is None or is_numeric else one_hot(y)[:, int(y.min() < 0) :]

        space = Preprocessor.fit(X)
        n_axes = min(_AXES, max(len(rows) // _ROWS_PER_AXIS, 1))
        space = space.with_pca(X, n_axes, Random(int(rng.integers(2**31))))
        scores, design = by_chunks(space, X, space.cells_per_row(X)), Design(sources)
        fit = _fitted_mixture(scores, sources, design, classes, rng)
        members = without_small_groups(fit.members)
        forward = space.folded(fit.whitening.T, np.zeros(space.width))[0].T

        shifts, signal = np.zeros((len(design.source), X.shape[1])), None
        if y is not None and is_numeric:
            signal = Signal.fit(X, y)
        if fit.ridges is not None:
            covariates = members if signal is None else np.c_[members, _centred(y)]
            sums = [
                weighted_sums(w, X) for w in (covariates.T, design.in_level.tocsc())
            ]
            shifts = design.regress(covariates, np.vstack(sums), fit.ridges)[1]
        if y is not None and signal is not None:
            shifts = _leaving_y_alone(shifts, design, ~np.isnan(y[:, 0]), signal)

        scores = scores @ fit.whitening
        moved = scores - design.by_row(shifts @ forward)
        means = members.T @ moved / members.sum(axis=0)[:, None]
        weights = design.in_batch @ members + members.mean(axis=0)
        found = cls(
            centre=space.offset,
            forward=forward,
            means=means,
            batch_levels=design.batch_levels,
            weights=weights,
            shifts=shifts,
            signal=signal and tuple(signal),
        )
        inside = np.vdot(scores @ (found.backward @ found.backward.T), scores)
        variance = max(column_moments(X)[1].sum() - inside / len(scores), 0)
        deviations = None
        if fit.ridges is not None and signal is None:  # They could be changes of y.
            soft = found._soft_members(moved)
            deviations = _deviations(moved - members @ means, soft, design)
        return replace(found, variance=float(variance), deviations=deviations)

    @property
    def state(self) -> dict[str, Any]:
        """The arrays to save; ``Correction(**state)`` is this object again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def backward(self) -> np.ndarray:
        """The map from a change of the scores to one of the row."""
        return np.linalg.pinv(self.forward)

    def scores(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.forward

    def moves(self, X: np.ndarray, in_levels: Any) -> np.ndarray:
        """Return what is taken from each row, given its weight in each level."""
        moves = in_levels @ self.shifts
        if self.deviations is None:
            return moves
        soft = self._soft_members(self.scores(X - moves))
        own, weights = (
            np.zeros((len(X), self.means.shape[1])),
            sparse.csc_array(in_levels),
        )
        for level in np.flatnonzero(np.diff(weights.indptr)):
            part = slice(*weights.indptr[level : level + 2])
            rows = weights.indices[part]
            own[rows] += (weights.data[part, None] * soft[rows]) @ self.deviations[
                level
            ]
        return moves + own @ self.backward

    def likely_levels(self, X: np.ndarray) -> np.ndarray:
        """Return the probability that each row is from each level."""
        offsets = (self.shifts @ self.forward)[self.batch_levels].sum(axis=1)
        centres = offsets[:, None] + self.means
        logits = nearness(self.scores(X), centres.reshape(-1, centres.shape[2]))
        logits = logits.reshape(len(X), *self.weights.shape) + np.log(self.weights)
        of_batches = softmax(logits, axis=(1, 2)).sum(axis=2)
        levels = np.zeros((len(self.shifts), len(X)))
        for column in self.batch_levels.T:
            np.add.at(levels, column, of_batches.T)
        return levels.T

    def draw(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return rows like the corrected ones. Outside the scores they are white."""
        shares, (width, n_scores) = self.weights.sum(axis=0), self.forward.shape
        scores = self.means[rng.choice(len(shares), n_rows, p=shares / shares.sum())]
        rows = rng.standard_normal((n_rows, width))
        rows *= (self.variance / max(width - n_scores, 1)) ** 0.5
        scores = scores + rng.standard_normal(scores.shape) - rows @ self.forward
        return self.centre + rows + scores @ self.backward

    def _soft_members(self, moved: np.ndarray) -> np.ndarray:
        softness = np.clip(len(self.means) / _GROUPS_PER_SOFTNESS, 1, _MAX_SOFTNESS)
        logits = nearness(moved, self.means) / softness
        return softmax(logits + np.log(self.weights.sum(axis=0)), axis=1)


def _fitted_mixture(
    scores: np.ndarray,
    sources: np.ndarray,
    design: Design,
    classes: np.ndarray | None,
    rng: np.random.Generator,
) -> Mixture:
    """Fit a mixture to a sample of the rows, and return it with the groups of all."""
    rows = even_sample(design.batch, _SEARCH_ROWS, rng)
    if len(rows) == len(scores):
        return best_mixture(scores, design, classes, rng)
    known = None if classes is None else classes[rows][:, classes[rows].any(axis=0)]
    centre = scores[rows].mean(axis=0)
    fit = best_mixture(scores[rows] - centre, Design(sources[rows]), known, rng)
    moved = (scores - centre) @ fit.whitening - design.by_row(fit.shifts)
    logits = nearness(moved, fit.means) + np.log(fit.shares)[design.batch]
    return fit._replace(members=softmax(logits, axis=1))


def _centred(y: Any) -> np.ndarray:
    """Standardise the targets. An unknown one is taken to be the mean."""
    return np.nan_to_num((y - np.nanmean(y, 0)) / np.maximum(np.nanstd(y, 0), 1e-300))


def _leaving_y_alone(
    shifts: np.ndarray, design: Design, is_labelled: np.ndarray, signal: Signal
) -> np.ndarray:
    """Keep the levels without labels apart from the others by any change of y."""
    counts, shifts = design.in_level @ is_labelled.astype(float), shifts.copy()
    for source in np.unique(design.source):
        is_own = design.source == source
        labelled = np.average(shifts[is_own], 0, counts[is_own])
        rest = is_own & (counts == 0)
        shifts[rest] = labelled + signal.without(shifts[rest] - labelled)
    return shifts


def _deviations(rows: np.ndarray, soft: np.ndarray, design: Design) -> np.ndarray:
    """Return each group's mean residual in each level, shrunk for its noise."""
    found = np.zeros((len(design.source), soft.shape[1], rows.shape[1]))
    members = rows_in(design.in_level)
    for source in np.unique(design.source):
        own = np.flatnonzero(design.source == source)
        sizes = np.array([soft[members[level]].sum(axis=0) for level in own]) + 1e-12
        noise = np.array([np.square(soft[members[i]]).sum(axis=0) for i in own]) / sizes
        sums = np.array([soft[members[i]].T @ rows[members[i]] for i in own])
        shares = sizes / sizes.sum(axis=0)
        means = (sums - shares[..., None] * sums.sum(axis=0)) / sizes[..., None]
        # The variance of the true deviations, from the excess over that of the means.
        excess = sizes * np.square(means).mean(axis=2) - (1 - shares) * noise
        variance = max(excess.sum(), 0) / ((sizes * (1 - shares)).sum() + 1e-12)
        found[own] = means * (sizes * variance / (sizes * variance + 1))[..., None]
        for level in own if source < design.source[-1] else ():
            rows[members[level]] -= soft[members[level]] @ found[level]
    return found
