"""Deep discriminants: Dorfer's objective, its batches, and the head on top."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._core import CPU, Objective, Random, Rows, identity_like, shared, to_tensor
from ._calibration import calibrate
from ._data import Standardised
from ._discriminant import shrinkage_discriminants
from ._head import Head, make_head
from ._scatter import TINY, class_sums

# Keeps a batch's covariance solvable, given features that were computed in float32.
MIN_SHRINKAGE = 1e-6
# The head sees only C - 1 trained features, so it needs little.
HEAD_SHRINKAGE = 1e-3
# The typical distance to a neighbour is that of so many rows, within so many cells.
SPACING_ROWS = 200
SPACING_CELLS = 200_000


def discriminant_eigenvalues(
    features: Tensor, labels: Tensor, n_classes: int, shrinkage: float
) -> Tensor:
    """Return the C - 1 largest eigenvalues of (S_b, shrunk S_w), in rising order."""
    features = features.double() - features.double().mean(0)
    n_rows, width = features.shape
    counts, sums = class_sums(features, labels, n_classes)
    between = sums / (counts.clamp(min=1) * n_rows).sqrt()  # S_b = between between^T
    total = features.T @ features / n_rows
    # A ridge in proportion to the total variance cannot be escaped by growing.
    ridge = max(shrinkage, MIN_SHRINKAGE) * total.diagonal().mean() + TINY
    within = (1 - shrinkage) * (total - between @ between.T)
    factor, _ = torch.linalg.cholesky_ex(within + ridge * identity_like(total))
    whitened = torch.linalg.solve_triangular(factor, between, upper=False)
    return torch.linalg.eigvalsh(whitened.T @ whitened)[-min(n_classes - 1, width) :]


def eigenvalue_loss(
    features: Tensor,
    labels: Tensor,
    n_classes: int,
    *,
    shrinkage: float = 0.1,
    margin: float = 1.0,
) -> Tensor:
    """Return minus the mean of the smallest discriminant eigenvalues of a batch.

    This is the objective of Dorfer, Kelz and Widmer (2016). It raises the directions
    that separate the classes least, so that none of the C - 1 is neglected.

    Parameters
    ----------
    features : Tensor of shape (n_samples, n_outputs)
        A network's output for a batch that holds every class.
    labels : Tensor of shape (n_samples,)
        Integers from 0 to ``n_classes - 1``.
    n_classes : int
        The number of classes, C.
    shrinkage : float, default=0.1
        S_w is replaced by ``(1 - shrinkage) S_w + shrinkage v I``, where v is the
        mean variance of the features.
    margin : float, default=1.0
        The eigenvalues within this distance of the smallest are averaged.

    Returns
    -------
    loss : Tensor of shape ()
        In the dtype of ``features``.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.deep_lda import eigenvalue_loss
    >>> features = torch.tensor([[-3.0], [-1.0], [1.0], [3.0]])
    >>> eigenvalue_loss(features, torch.tensor([0, 0, 1, 1]), 2, shrinkage=0.25)
    tensor(-2.)
    """
    values = discriminant_eigenvalues(features, labels, n_classes, shrinkage)
    is_small = (values <= values[0] + margin).to(values.dtype)
    return (-(values * is_small).sum() / is_small.sum()).to(features.dtype)


class EigenvalueObjective(Objective):
    """Dorfer's objective on batches of shape (n_classes, rows of each)."""

    def __init__(
        self, encoder: nn.Module, rows: Callable[[Tensor], Any], shrinkage: float
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.rows = rows
        self.shrinkage = shrinkage

    def forward(self, batch: Tensor) -> dict[str, Tensor]:
        features = shared(self.encoder, self.rows(batch.flatten()))
        labels = batch_labels(batch, features.device)
        loss = eigenvalue_loss(features, labels, len(batch), shrinkage=self.shrinkage)
        return {"loss": loss}


def smoothing_noise(rows: Rows, labels: np.ndarray, random: Random) -> float:
    """Return how much noise keeps a network from learning standardised rows by heart.

    It takes a row half way to its neighbour. Where classes overlap it must reach
    further, and is the share of a class's rows whose neighbour is of another.
    """
    index = random.subset(len(rows), max(SPACING_CELLS // rows.width, SPACING_ROWS))
    points = torch.from_numpy(rows.preprocessor.as_float32(rows.source[index]))
    labels = np.unique(labels[index], return_inverse=True)[1]
    some = next(
        stratified_batches(np.arange(len(index)), labels, SPACING_ROWS, random)
    ).flatten()
    distances = torch.cdist(points[some], points).scatter(1, some[:, None], torch.inf)
    nearest, neighbours = distances.min(dim=1)
    overlap = np.mean(labels[neighbours.numpy()] != labels[some.numpy()])
    return max(float(nearest.median()) / rows.width**0.5 / 2, float(overlap))


def jittered(rows: Rows, size: float, random: Random) -> Callable[[Tensor], Tensor]:
    """Return a function from row indices to those rows with Gaussian noise."""
    return lambda index: rows[index] + size * random.normal(len(index), rows.width)


def stratified_batches(
    rows: np.ndarray, labels: np.ndarray, batch_size: int, random: Random
) -> Iterator[Tensor]:
    """Draw equally many of ``rows`` from each class, and at least two, without end."""
    by_class = rows[np.argsort(labels[rows], kind="stable")]
    counts = np.bincount(labels[rows])[:, None]
    starts = counts.cumsum(axis=0) - counts
    shape = len(counts), max(2, batch_size // len(counts))
    while True:
        drawn = by_class[starts + random.numpy.integers(counts, size=shape)]
        yield to_tensor(drawn, CPU, torch.int64)


def batch_labels(batch: Tensor, device: torch.device) -> Tensor:
    """Return the class of each row of one of `stratified_batches`, flattened."""
    classes = torch.arange(len(batch), device=device)
    return classes[:, None].expand(batch.shape).flatten()


def fit_head(
    features: np.ndarray, labels: np.ndarray, held_out: np.ndarray, device: torch.device
) -> Head:
    """Fit LDA on a network's output, and calibrate it on the rows held out."""
    data = Standardised(features, labels, device)
    X, y = data[held_out]
    scatter = data.scatter().without(to_tensor(held_out, device, torch.int64), X, y)
    (discriminant,) = shrinkage_discriminants(scatter, [HEAD_SHRINKAGE])
    cv = calibrate(discriminant.scores(X)[None], y, scatter.priors)
    return make_head(
        discriminant, data.preprocessor, cv.sharpness[0], cv.prior_weight[0]
    )
