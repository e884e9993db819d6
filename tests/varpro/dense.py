"""A fit of all parameters at once by scipy, which knows nothing of their structure."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.special import xlogy


class Dense(NamedTuple):
    values: dict
    errors: dict
    chi2: float  # for counts, the deviance
    dof: int


def dense_fit(curve, named, start, y, sigma=None, poisson=False, **options):
    """Fit a vector, of which `named` makes the dict that `curve` turns into y.

    The errors are those of a deviation `sigma`, of counts, or else of the residual.
    """

    def fitted(free):
        return curve(named(free)).ravel()

    def residual(free):
        mean, seen = fitted(free), y.ravel()
        if not poisson:
            return (seen - mean) / (sigma or 1)
        mean = np.maximum(mean, 1e-9)
        squares = 2 * (xlogy(seen, seen / mean) - seen + mean)
        return np.sign(seen - mean) * np.sqrt(abs(squares))

    def slopes(f):
        steps = np.diag(1e-6 * np.maximum(abs(best), 1e-2))
        return np.array([(f(best + h) - f(best - h)) / (2 * h.sum()) for h in steps])

    tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-13) | {"x_scale": "jac"}
    fit = least_squares(residual, np.array(start, float), **tight | options)
    best, dof = fit.x, y.size - len(fit.x)
    deviation = (
        np.sqrt(fitted(best)) if poisson else sigma or (2 * fit.cost / dof) ** 0.5
    )
    factor = np.linalg.pinv(slopes(fitted) / deviation)
    errors = {
        name: np.linalg.norm(
            factor @ slopes(lambda f, n=name: np.array(named(f)[n])), axis=0
        )
        for name in named(best)
    }
    return Dense(named(best), errors, 2 * fit.cost, dof)


def assert_same_fit(model, dense, rtol=1e-3):
    """Compare every parameter within a share of its error. A known one has NaN."""
    assert set(model.params_) == set(dense.values)
    for name, value in model.params_.items():
        error = dense.errors[name]
        assert np.shape(value) == np.shape(dense.values[name]), name
        assert np.all(abs(value - dense.values[name]) <= 5 * rtol * error), name
        expected = np.where(error > 0, error, np.nan)
        assert_allclose(model.params_stderr_[name], expected, rtol, err_msg=name)
    assert_allclose(np.sum(model.statistics_["deviance"]), dense.chi2, 1e-7)
    assert_allclose(np.sum(model.statistics_["dof"]), dense.dof)
    assert np.all(model.converged_)
