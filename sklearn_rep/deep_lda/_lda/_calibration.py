"""Probabilities from the discriminant's scores on rows that it has not seen."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..._core import to_numpy
from ._scatter import TINY

# The sharpness is an inverse temperature. Its range runs from scores that say nothing
# to ones that are far too small.
LOG_SHARPNESS_RANGE = (-30.0, 6.0)
N_BISECTIONS = 12  # finds the sharpness to 1%
# The nats of held-out likelihood that it takes to exempt the priors from tempering.
PRIOR_EVIDENCE = 2.0
# The imagined mistake lies at this quantile of the margins: a typical near miss, where
# the smallest margin would be too noisy.
_MISTAKE_QUANTILE = 0.25
# A row's scores count with at most this multiple of the spread that this share of the
# rows stay under.
_MAX_SPREAD = 3
_USUAL_ROWS = 0.9


@dataclass(frozen=True)
class Calibration:
    """``logits = sharpness * scores + prior_weight * log priors``, by candidate."""

    sharpness: np.ndarray
    prior_weight: np.ndarray
    log_loss: np.ndarray
    accuracy: np.ndarray
    scores: Tensor  # (n_candidates, n_classes, n_rows)
    labels: Tensor
    weights: Tensor
    n_rows: float  # the weight of all
    spreads: np.ndarray | None = None  # of the folds' scores, if a model's may differ


def fit_sharpness(
    scores: Tensor, offsets: Tensor | float, labels: Tensor, weights: Tensor
) -> Tensor:
    """Maximise the likelihood of ``softmax(t * scores + offsets)`` over t > 0.

    ``scores`` is (n_candidates, n_classes, n_rows). One imagined mistake, at the lower
    quartile of the margins, keeps t finite when every row is classified correctly.
    """
    index = labels.expand(len(scores), 1, -1)
    scores = scores - scores.gather(1, index)
    margins = scores.scatter(1, index, -math.inf).amax(1).abs()
    margin = margins.sort(dim=1).values[:, int(_MISTAKE_QUANTILE * len(labels))]
    low, high = LOG_SHARPNESS_RANGE
    log_t = torch.full_like(margin, (low + high) / 2)
    for halving in range(N_BISECTIONS):  # the loss is convex in t
        t = log_t.exp()
        probabilities = (t[:, None, None] * scores + offsets).softmax(1)
        slope = ((probabilities * scores).sum(1) * weights).sum(1)
        slope = slope + margin * (t * margin).sigmoid()
        log_t = log_t - slope.sign() * (high - low) / 2 ** (halving + 2)
    return log_t.exp()


def shrink_outlying_scores(scores: Tensor) -> Tensor:
    """Scale down the rows whose scores lie far wider apart than is usual.

    A value that the other folds have never seen, in a rare or heavy-tailed column,
    gives one row a huge score. If that is wrong it would flatten all probabilities,
    and a good candidate would look no better than chance.
    """
    spreads = scores.amax(1, keepdim=True) - scores.amin(1, keepdim=True)
    position = int(_USUAL_ROWS * scores.shape[2])
    usual = spreads.sort(dim=2).values[:, :, position : position + 1]
    return scores * (_MAX_SPREAD * usual / spreads.clamp(min=TINY)).clamp(max=1)


def calibrate(
    scores: Tensor, labels: Tensor, weights: Tensor, priors: Tensor
) -> Calibration:
    """Calibrate held-out scores of shape (n_candidates, n_rows, n_classes).

    The whole log posterior is tempered, which changes no prediction. Where the scores
    say little that would flatten the priors too, so these are left whole when the
    held-out rows clearly favour it.
    """
    scores = shrink_outlying_scores(scores.transpose(1, 2).contiguous())
    log_priors = priors.log()[:, None]
    whole = fit_sharpness(scores + log_priors, 0.0, labels, weights)
    apart = fit_sharpness(scores, log_priors, labels, weights)
    total = weights.sum()
    options = []
    for t, weight in (whole, whole), (apart, torch.ones_like(apart)):
        logits = t[:, None, None] * scores + weight[:, None, None] * log_priors
        own = logits.log_softmax(1).gather(1, labels.expand(len(scores), 1, -1))
        hits = (logits.argmax(1) == labels).to(scores.dtype)
        means = ((each * weights).sum(1) / total for each in (-own[:, 0], hits))
        options.append(torch.stack([t, weight, *means]))
    gain = (options[0][2] - options[1][2]) * total
    chosen = torch.where(gain > PRIOR_EVIDENCE, options[1], options[0])
    sharpness, prior_weight, log_loss, accuracy = to_numpy(chosen)
    held_out = scores, labels, weights, float(total)
    return Calibration(sharpness, prior_weight, log_loss, accuracy, *held_out)
