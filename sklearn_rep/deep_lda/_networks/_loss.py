"""Dorfer's objective: the smallest discriminant eigenvalues of a batch."""

from __future__ import annotations

import torch
from torch import Tensor

from ..._core import identity_like, in_float64
from .._lda._scatter import TINY, class_sums

# Keeps a batch's covariance solvable, given features that were computed in float32.
MIN_SHRINKAGE = 1e-6


def discriminant_eigenvalues(
    features: Tensor, labels: Tensor, n_classes: int, shrinkage: float
) -> Tensor:
    """Return the C - 1 largest eigenvalues of (S_b, shrunk S_w), in rising order."""
    features = in_float64(features)
    features, labels = features - features.mean(0), labels.to(features.device)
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
    loss = -(values * is_small).sum() / is_small.sum()
    return loss.to(features.dtype).to(features.device)
