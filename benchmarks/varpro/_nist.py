"""NIST's nonlinear regression problems that are separable, as bases for the regressor.

Of the 27 problems only Chwirut1 and Chwirut2 have no linear parameter as NIST writes
them.
"""

import re
from math import pi
from typing import NamedTuple

import numpy as np
import torch

from sklearn_rep.varpro import CRVarProRegressor


def _gauss(m, x, a, c1, w1, c2, w2):
    return [
        m.exp(-a * x),
        m.exp(-((x - c1) ** 2) / w1**2),
        m.exp(-((x - c2) ** 2) / w2**2),
    ]


def _decays(m, x, *rates):
    return [m.exp(-rate * x) for rate in rates]


def _rational(m, x, *b):
    denominator = 1 + sum(value * x ** (k + 1) for k, value in enumerate(b))
    return [x**k / denominator for k in range(len(b) + 1)]


def _cycles(m, x, *periods):
    waves = [
        f(2 * pi * x / period) for period in (12, *periods) for f in (m.cos, m.sin)
    ]
    return [x**0, *waves]


# For each problem, the numbers of NIST's linear parameters, and their columns as a
# function of numpy or torch, x and the other parameters.
MODELS = {
    "Bennett5": ([1], lambda m, x, a, b: [(a + x) ** (-1 / b)]),
    "BoxBOD": ([1], lambda m, x, a: [1 - m.exp(-a * x)]),
    "DanWood": ([1], lambda m, x, a: [x**a]),
    "ENSO": ([1, 2, 3, 5, 6, 8, 9], _cycles),
    "Eckerle4": ([1], lambda m, x, a, b: [m.exp(-0.5 * ((x - b) / a) ** 2) / a]),
    **{f"Gauss{i}": ([1, 3, 6], _gauss) for i in (1, 2, 3)},
    "Hahn1": ([1, 2, 3, 4], _rational),
    "Kirby2": ([1, 2, 3], _rational),
    **{f"Lanczos{i}": ([1, 3, 5], _decays) for i in (1, 2, 3)},
    "MGH09": ([1], lambda m, x, a, b, c: [(x**2 + x * a) / (x**2 + x * b + c)]),
    "MGH10": ([1], lambda m, x, a, b: [m.exp(a / (x + b))]),
    "MGH17": ([1, 2, 3], lambda m, x, a, b: [x**0, *_decays(m, x, a, b)]),
    "Misra1a": ([1], lambda m, x, a: [1 - m.exp(-a * x)]),
    "Misra1b": ([1], lambda m, x, a: [1 - (1 + a * x / 2) ** -2]),
    "Misra1c": ([1], lambda m, x, a: [1 - (1 + 2 * a * x) ** -0.5]),
    "Misra1d": ([1], lambda m, x, a: [a * x / (1 + a * x)]),
    "Nelson": ([1, 2], lambda m, x, a: [x[0] ** 0, -x[0] * m.exp(-a * x[1])]),
    "Rat42": ([1], lambda m, x, a, b: [1 / (1 + m.exp(a - b * x))]),
    "Rat43": ([1], lambda m, x, a, b, c: [(1 + m.exp(a - b * x)) ** (-1 / c)]),
    "Roszman1": ([1, 2], lambda m, x, a, b: [x**0, -x]),
    "Thurber": ([1, 2, 3, 4], _rational),
}
OFFSETS = {"Roszman1": lambda m, x, a, b: -m.arctan(a / (x - b)) / pi}


class Case(NamedTuple):
    name: str
    X: np.ndarray
    y: np.ndarray
    starts: np.ndarray
    certified: np.ndarray
    stderr: np.ndarray
    linear: np.ndarray

    def residual(self, b):
        """Return the residual as a function of all parameters, for the peers."""
        x, theta = self.X.T.squeeze(), b[~self.linear]
        fitted = b[self.linear] @ np.array(MODELS[self.name][1](np, x, *theta))
        if self.name in OFFSETS:
            fitted = fitted + OFFSETS[self.name](np, x, *theta)
        return fitted - self.y

    def jacobian(self, b):
        """Take complex steps far below scipy's 1e-8, which is too long for Hahn1."""
        steps = b + 1e-40j * np.eye(len(b))
        return 1e40 * np.transpose([self.residual(step).imag for step in steps])

    def fit(self, start):
        """Return the regressor's parameters and standard errors, in NIST's order."""
        columns, offset = MODELS[self.name][1], OFFSETS.get(self.name)
        model = CRVarProRegressor(
            lambda X, theta: torch.stack(columns(torch, X.T.squeeze(0), *theta), dim=1),
            start[~self.linear],
            offset=offset and (lambda X, theta: offset(torch, X[:, 0], *theta)),
            fit_intercept=False,
        ).fit(self.X, self.y)
        result = np.empty((2, len(start)))
        result[:, self.linear] = model.coef_, model.coef_stderr_
        result[:, ~self.linear] = model.theta_, model.theta_stderr_
        return result


def read(file):
    name, lines = file.stem, file.read_text().splitlines()
    header = [line.split()[2:] for line in lines[:60] if re.match(r"\s*b\d+ =", line)]
    values, data = np.array(header, dtype=float).T, np.loadtxt(lines[60:])
    y = np.log(data[:, 0]) if name == "Nelson" else data[:, 0]
    linear = np.isin(1 + np.arange(len(header)), MODELS[name][0])
    return Case(name, data[:, 1:], y, values[:2], values[2], values[3], linear)


def digits(values, certified):
    """Return the least number of right digits among the values."""
    error = np.nan_to_num(np.abs(values / certified - 1), nan=1.0).max()
    return -np.log10(max(error, 1e-11))
