"""Random curve-fitting problems, for the built-in bases and the standard errors."""

import numpy as np
import torch

from sklearn_rep.varpro import (
    Exponentials,
    GaussianPeaks,
    LorentzianPeaks,
    Polynomial,
    Sinusoids,
    VoigtPeaks,
)

BASES = Exponentials, GaussianPeaks, LorentzianPeaks, Sinusoids


def decay_curves(rng, n_rows, n_targets, lifetimes):
    """Return X, clean curves, and their amplitudes."""
    x = np.linspace(0, 20, n_rows)[:, None]
    amplitudes = rng.uniform(0, 1, (n_targets, len(lifetimes)))
    return x, np.exp(-x / lifetimes) @ amplitudes.T, amplitudes


def random_x(rng, sampling):
    """Return 200 to 400 values from 0 to 1."""
    n_rows = rng.integers(200, 401)
    if sampling == "replicated":
        x = np.linspace(0, 1, n_rows // 2).repeat(3)
        return np.abs(x + rng.normal(0, 1e-7, len(x)))
    x = np.linspace(0, 1, n_rows)
    if sampling == "gapped":
        for start in rng.uniform(0.1, 0.8, 2):
            x = x[(x < start) | (x > start + 0.1)]
    return x


def random_sum(rng, sampling):
    """Return a sum of two or three bases, X, y and the true theta.

    Each has one or two components. The noise is 0.3% to 3% of the signal.
    """
    x = random_x(rng, sampling)
    kinds = rng.choice([*BASES, VoigtPeaks, Polynomial], rng.integers(2, 4), False)
    parts, theta, y = [], [], 0.3
    for kind in kinds:
        n = int(rng.integers(1, 3))
        widths = 10 ** rng.uniform(-2, -1.3, n)
        own = {
            Exponentials: [rng.uniform(0.1, 0.3) / np.array([1, 5])[:n]],
            Sinusoids: [rng.uniform(3, 40, n)],
            VoigtPeaks: [rng.choice(x[10:-10], n), 0.7 * widths, 0.5 * widths],
            Polynomial: [[]],
        }.get(kind, [rng.choice(x[10:-10], n), widths])
        parts.append(kind(n))
        theta.append(np.concatenate(own))
        columns = kind(n)(torch.tensor(x[:, None]), torch.tensor(theta[-1])).numpy()
        y += columns / columns.max(axis=0) @ rng.uniform(0.3, 1, columns.shape[1])
    y += 10 ** rng.uniform(-2.5, -1.5) * y.std() * rng.normal(size=len(x))
    return sum(parts[1:], parts[0]), x[:, None], y, np.concatenate(theta)
