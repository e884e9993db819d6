"""The groups that batches share, as a mixture of Gaussians that each batch shifts.

A row of group k is ``mean[k] + shifts of its levels + noise``. Each batch has its own
shares of the groups, so a change of the mix is no shift. A fit's evidence is its
likelihood with the parameters integrated out.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaln

from ._design import Design, rows_in

# How far a group may deviate from its batch's shift, over the gap between groups. The
# more groups agree on a match, the less can it be a coincidence.
_DEVIATION_PER_GROUP = 0.15
_MAX_STEPS = 12
_TOLERANCE = 2e-3  # in nats a row
# A group with fewer rows would be a copy of a training row, and is dissolved.
_LEAST_ROWS = 2.5
# A Dirichlet prior has one of these for each share: from any shares to equal ones.
_CONCENTRATIONS = np.logspace(0, 3.5, 8)
# Those of the classes within a group are so many times that, as it may hold only one.
_PURITY = 0.1
# The variance of the shifts over that of the noise: at the start, and at least.
_FIRST_VARIANCE = 1e3
_LEAST_VARIANCE = 1e-9


class Mixture(NamedTuple):
    """A fit. `means` and `shifts` are in the coordinates that `whitening` leads to."""

    evidence: float  # under a white prior on the shifts, which favours a short one
    credit: float  # what it gains if the shifts' prior has the shape of the means'
    whitening: np.ndarray
    means: np.ndarray
    shifts: np.ndarray  # of the levels
    ridges: np.ndarray | None  # of the levels; None if nothing has shifted
    shares: np.ndarray  # of the groups, in each batch
    members: np.ndarray  # each row's probability of each group


class Fitter:
    """Expectation maximisation, from given groups."""

    def __init__(
        self, scores: np.ndarray, design: Design, classes: np.ndarray | None
    ) -> None:
        self.scores, self.design, self.classes = scores, design, classes
        self.scatter = scores.T @ scores
        self.level_sums = design.in_level @ scores
        # One row's worth of noise in every direction keeps the covariance regular.
        variances = self.scatter.diagonal() / len(scores)
        self.floor = np.diag(np.where(variances > 0, variances, 1))

    def __call__(self, members: np.ndarray, moves: bool) -> Mixture:
        ridges = np.full(len(self.level_sums), 1 / _FIRST_VARIANCE) if moves else None
        fit = self._step(members, ridges)
        for _ in range(_MAX_STEPS):
            before, fit = fit, self._step(fit.members, fit.ridges)
            if abs(fit.evidence - before.evidence) < _TOLERANCE * len(members):
                break
        return fit._replace(evidence=fit.evidence + self._of_deviations(fit))

    def _of_deviations(self, fit: Mixture) -> float:
        """Return what a fit gains if each group may deviate from a batch's shift.

        Their prior is a multiple of the noise. It is no wider than that of the shifts,
        and narrow beside the gaps between groups, or distinct types would be joined.
        """
        design, members = self.design, fit.members
        n_free = (len(design.sizes) - 1) * (len(fit.means) - 1)
        if fit.ridges is None or not n_free:
            return 0.0
        rows = self.scores @ fit.whitening - design.by_row(fit.shifts)
        sizes, n_axes = design.in_batch @ members, rows.shape[1]
        scatter = np.zeros((n_axes, n_axes))
        for size, index in zip(sizes, rows_in(design.in_batch), strict=True):
            sums = members[index].T @ rows[index] - size[:, None] * fit.means
            scatter += sums.T @ (sums / (size[:, None] + 1e-9))
        explained = np.linalg.eigvalsh(scatter / (len(rows) + 1)).clip(0, 1)
        gap = np.median(np.sort(cdist(fit.means, fit.means), axis=1)[:, 1])
        reach = gap * min(_DEVIATION_PER_GROUP * (len(fit.means) - 1), 1 / 2)
        widest = min(1 / fit.ridges.min(), reach**2 / n_axes)
        ratios = np.geomspace(1, 1 + sizes.mean() * widest, 12)
        left = np.log1p(-np.outer(1 - 1 / ratios, explained)).sum(axis=1)
        return float(-(len(rows) * left + n_free * n_axes * np.log(ratios)).min() / 2)

    def _step(self, members: np.ndarray, ridges: np.ndarray | None) -> Mixture:
        scores, design = self.scores, self.design
        members = without_small_groups(members)
        sizes, sums = members.sum(axis=0), members.T @ scores
        if ridges is None:
            means, shifts = sums / sizes[:, None], np.zeros_like(self.level_sums)
            explained = means.T @ sums
        else:
            both = np.vstack([sums, self.level_sums])
            means, shifts = design.regress(members, both, ridges)
            explained = np.vstack([means, shifts]).T @ both
        noise = (self.scatter - explained + self.floor) / (len(scores) + 1)
        whitening = np.linalg.inv(np.linalg.cholesky(noise)).T
        means, shifts = means @ whitening, shifts @ whitening

        # The means have the rows' own covariance as their prior.
        spread, axes = np.linalg.eigh(whitening.T @ self.scatter @ whitening)
        spread = (spread / len(scores)).clip(1)
        cost = (np.log1p(np.outer(sizes, spread)) + 1).sum() / 2
        credit = 0.0
        if ridges is not None:
            ridges, of_shifts = _shift_prior(shifts, np.ones_like(spread), design)
            credit = max(of_shifts - _shift_prior(shifts @ axes, spread, design)[1], 0)
            cost += of_shifts
        shares, of_shares = _shares(design.in_batch @ members)
        offsets = shifts[design.batch_levels].sum(axis=1)
        constants = np.log(shares) + nearness(-offsets, means)
        logits = scores @ (whitening @ means.T)
        logits += constants[design.batch]
        if self.classes is not None:
            labels, of_labels = _shares(members.T @ self.classes, _PURITY)
            logits += self.classes @ np.log(labels).T
            cost += of_labels
        top = logits.max(axis=1, keepdims=True)
        members = np.exp(np.subtract(logits, top, out=logits), out=logits)
        totals = members.sum(axis=1, keepdims=True)
        squares = np.vdot(whitening, self.scatter @ whitening)
        squares += design.sizes @ np.square(offsets).sum(axis=1)
        squares -= 2 * np.vdot(self.level_sums @ whitening, shifts)
        likelihood = (top + np.log(totals)).sum() - squares / 2
        likelihood += len(scores) * np.log(whitening.diagonal()).sum()
        evidence = float(likelihood - cost - of_shares)
        members /= totals
        return Mixture(
            evidence, credit, whitening, means, shifts, ridges, shares, members
        )


def nearness(rows: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return each row's log density about each mean, up to a term of the row's."""
    return rows @ means.T - np.square(means).sum(axis=1) / 2


def without_small_groups(members: np.ndarray) -> np.ndarray:
    """Spread the rows of the groups that are too small over the others."""
    sizes = members.sum(axis=0)
    if (is_kept := sizes >= min(_LEAST_ROWS, sizes.max())).all():
        return members
    members = members[:, is_kept] + 1e-12
    return members / members.sum(axis=1, keepdims=True)


def _shift_prior(
    shifts: np.ndarray, shape: np.ndarray, design: Design
) -> tuple[np.ndarray, float]:
    """Fit a normal prior to each source's shifts; return the ridges, and their cost.

    Its variances are a multiple of `shape`. A mean of n rows has the variance 1 / n,
    so a small batch's shift is shrunk more.
    """
    source, sizes = design.source, design.level_sizes[:, None]
    counts = np.bincount(source)
    free = np.maximum(counts - 1, 1)  # The shifts of a source add up to 0.
    noise = (free / counts)[source, None] / sizes
    factors = np.bincount(source, ((shifts**2 - noise) / shape).mean(axis=1)) / free
    factors = factors.clip(_LEAST_VARIANCE)[source]
    variances = factors[:, None] * shape
    costs = np.log1p(sizes * variances) * sizes * noise
    costs += shifts**2 * np.minimum(1 / variances, sizes)
    return 1 / factors, float(costs.sum() / 2)


def _shares(counts: np.ndarray, factor: float = 1) -> tuple[np.ndarray, float]:
    """Return each row's shares of the columns, and what it costs to have fitted them.

    They are drawn from a Dirichlet prior about the common shares.
    """
    common = counts.sum(axis=0) + 1e-9
    totals = counts.sum(axis=1)
    strengths = factor * (len(common) + 1) * _CONCENTRATIONS[:, None]
    priors = strengths[..., None] * common / common.sum()
    evidences = (gammaln(priors + counts) - gammaln(priors)).sum(axis=(1, 2))
    evidences -= (gammaln(strengths + totals) - gammaln(strengths)).sum(axis=1)
    shares = counts + priors[evidences.argmax()]
    shares /= shares.sum(axis=1, keepdims=True)
    return shares, float(np.vdot(counts, np.log(shares)) - evidences.max())
