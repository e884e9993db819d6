"""Random curve-fitting problems, for the built-in bases and the standard errors."""

import numpy as np
import torch

from sklearn_rep.varpro import Exponentials, GaussianPeaks, LorentzianPeaks, Sinusoids

BASES = Exponentials, GaussianPeaks, LorentzianPeaks, Sinusoids


def random_problem(kind, rng):
    """Return a basis, X, y and the true theta.

    There are 1 to 4 components (3 decays), which may overlap, on 100 to 400 even or
    uneven x, with noise of 0.3% to 5% of the signal. x is scaled by up to 1e6 either
    way, and half the time shifted by up to 1e6 ranges.
    """
    n_rows, n = (
        rng.integers(100, 401),
        int(rng.integers(1, 4 if kind is Exponentials else 5)),
    )
    u = np.linspace(0, 1, n_rows) if rng.random() < 0.7 else np.sort(rng.random(n_rows))
    u -= u[0]
    scale = 10 ** rng.uniform(-6, 6)
    shift = rng.integers(2) * rng.choice([-1, 1]) * scale * 10 ** rng.uniform(0, 6)
    amplitudes = rng.uniform(0.3, 1, n)
    if kind is Exponentials:
        steps = np.cumprod(rng.uniform(2, 5, n))
        unit = steps / steps[-1] * rng.uniform(0.2, 0.6)
        theta = unit * scale
    elif kind is Sinusoids:
        unit = rng.uniform(1, 0.3 * n_rows, n)
        theta, phases = unit / scale, rng.uniform(0, 2 * np.pi, n)
        amplitudes = (amplitudes * [np.cos(phases), np.sin(phases)]).T.ravel()
    else:
        centers, widths = rng.uniform(0.1, 0.9, n), 10 ** rng.uniform(-2, -1, n)
        unit, theta = (
            np.append(centers, widths),
            np.append(shift + scale * centers, scale * widths),
        )
    signal = kind(n)(torch.tensor(u[:, None]), torch.tensor(unit)).numpy() @ amplitudes
    noise = 10 ** rng.uniform(-2.5, -1.3) * signal.std() * rng.normal(size=n_rows)
    y = 10 ** rng.uniform(-6, 6) * (signal + rng.uniform(0, 0.5) + noise)
    return kind(n), (shift + scale * u)[:, None], y, theta


def decay_curves(rng, n_rows, n_targets, lifetimes):
    """Return X, clean curves, and their amplitudes."""
    x = np.linspace(0, 20, n_rows)[:, None]
    amplitudes = rng.uniform(0, 1, (n_targets, len(lifetimes)))
    return x, np.exp(-x / lifetimes) @ amplitudes.T, amplitudes
