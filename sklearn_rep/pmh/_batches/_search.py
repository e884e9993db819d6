"""The search among mixtures: for the number of groups, the start, and any shift."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..._core import kmeans, nearest_centre
from ._design import Design
from ._mixture import Fitter, Mixture
from ._neighbours import matched_shifts

# Few groups may be distinct types, and then their exact number matters.
_GROUP_COUNTS = (*range(1, 13), 14, 16, 20, 24, 32, 48, 64)
_ROWS_PER_GROUP = 8
_LLOYD_STEPS = 5
# Fits from other starts differ by about so many nats for each entry of the groups'
# means. A shift must gain more than that, and a Bayes factor of 20 besides.
_LUCK = 1 / 16
_DECISIVE = 3


def best_mixture(
    scores: np.ndarray,
    design: Design,
    classes: np.ndarray | None,
    rng: np.random.Generator,
) -> Mixture:
    """Return the fit with the most evidence. One without shifts wins a near tie.

    `scores` are centred. `classes` is one-hot, with rows of zeros where unlabelled.
    """
    fit = Fitter(scores, design, classes)
    still = max(_searched(fit, scores, False, rng), key=_support)
    if len(design.sizes) == 1:
        return still
    near, centred = matched_shifts(scores, design, rng)[:, design.batch]
    fits = [*_searched(fit, scores - near, True, rng)]
    if np.square((centred - near) @ still.whitening).sum(axis=1).mean() > 1:
        fits += _searched(fit, scores - centred, True, rng)
    # Each kind starts from the other's groups too, so that no lucky start decides.
    fits.append(fit(still.members, True))
    rival = fit(max(fits, key=_support).members, False)
    still = max(still, rival, key=_support)
    n_axes, best = scores.shape[1], max(fits, key=_support)
    if _support(best) - still.evidence < _DECISIVE + _LUCK * still.means.size:
        return still
    # Any two groups can be moved onto each other. So of the fits that are level to
    # within about one group's mean, the one that moves least is taken.
    level = [
        found
        for found in fits
        if _support(found) > still.evidence + _DECISIVE
        and found.evidence >= best.evidence - n_axes
    ]
    return min(level, key=lambda found: np.square(found.shifts).sum())


def _support(fit: Mixture) -> float:
    return fit.evidence + fit.credit


def _searched(
    fit: Fitter, start: np.ndarray, moves: bool, rng: np.random.Generator
) -> Iterator[Mixture]:
    """Fit from the classes, and from ever more groups of the rows at `start`.

    Those are small cells, joined by Ward's method, which misses no distinct group.
    """
    from scipy.cluster.hierarchy import cut_tree, ward  # slow to import

    if (classes := fit.classes) is not None:
        centres = classes.T @ start / classes.sum(axis=0)[:, None]
        guesses = np.eye(len(centres))[nearest_centre(start, centres)]
        yield fit(np.where(classes.any(axis=1, keepdims=True), classes, guesses), moves)
    counts = [n for n in _GROUP_COUNTS if n == 1 or n * _ROWS_PER_GROUP <= len(start)]
    centres = kmeans(start, counts[-1], [int(rng.integers(2**31))], _LLOYD_STEPS)
    cells = nearest_centre(start, centres)
    cuts = np.zeros((1, 1), np.intp)
    if len(centres) > 1:
        cuts = cut_tree(ward(centres))[:, ::-1]
    best = -np.inf, 1
    for count in counts:
        yield (found := fit(np.eye(count)[cuts[cells, count - 1]], moves))
        best = max(best, (_support(found), count))
        if count > 2 * best[1] + 2:
            return
