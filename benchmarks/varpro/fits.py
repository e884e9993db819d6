"""Variable projection against scipy and lmfit."""

import warnings
from functools import partial

import lmfit
import numpy as np
from scipy.optimize import least_squares, nnls

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import Exponentials

from .._common import best_of_three, main, table, timed
from ..data import path
from . import _nist
from ._curves import decay_curves


def _scipy(case, start, **options):
    fit = least_squares(case.residual, start, **options)
    variance = 2 * fit.cost / (len(case.y) - len(start))
    return fit.x, np.sqrt(variance) * np.linalg.norm(np.linalg.pinv(fit.jac), axis=1)


def _lmfit(case, start):
    parameters = lmfit.create_params(**{f"b{i}": b for i, b in enumerate(start)})
    fit = lmfit.minimize(
        lambda p: case.residual(np.array(list(p.valuesdict().values()))),
        parameters,
        nan_policy="propagate",
    )
    return np.array([(p.value, p.stderr or np.nan) for p in fit.params.values()]).T


def nist():
    """Runs, of 50, with this many right digits in every parameter."""
    cases = [_nist.read(path(f"nist/{name}")) for name in _nist.MODELS]
    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    fitters = {
        "CRVarProRegressor": lambda case, start: case.fit(start),
        "least_squares": _scipy,
        "least_squares, tight": lambda case, start: _scipy(case, start, **tight),
        "least_squares, tight, more steps": lambda case, start: _scipy(
            case, start, max_nfev=10_000, **tight
        ),
        "least_squares, tight, exact Jacobian": lambda case, start: _scipy(
            case, start, jac=case.jacobian, max_nfev=10_000, **tight
        ),
        "lmfit": _lmfit,
    }
    rows = []
    for name, fitter in fitters.items():
        runs = []
        for case in cases:
            for start in case.starts:
                (values, errors), seconds = timed(fitter, case, start)
                pairs = (values, case.certified), (errors, case.stderr)
                runs.append([*(_nist.digits(*pair) for pair in pairs), seconds])
        values, errors, seconds = np.transpose(runs)
        rows.append(
            {"fitter": name}
            | {f"{k} digits": int(np.sum(values >= k)) for k in (4, 6, 8)}
            | {"errors to 3": int(np.sum(errors >= 3)), "median s": np.median(seconds)}
        )
    table(rows)


def many_targets():
    """Three decays shared by 10,000 curves of 256 rows, as the best of three."""
    rng, start = np.random.default_rng(0), [0.3, 1.5, 12.0]
    X, Y, _ = decay_curves(rng, 256, 10_000, np.array([0.5, 2.0, 8.0]))
    Y += 0.01 * rng.normal(size=Y.shape)
    curves = np.ascontiguousarray(Y.T)

    def residual(lifetimes, positive):
        A = np.exp(-X / lifetimes)
        if positive:
            return (A @ np.transpose([nnls(A, y)[0] for y in curves]) - Y).ravel()
        return (A @ np.linalg.lstsq(A, Y, rcond=None)[0] - Y).ravel()

    rows = []
    for positive in (False, True):
        solve = partial(least_squares, args=(positive,))
        peer, peer_seconds = best_of_three(solve, residual, start)
        for theta0 in (start, None):
            model = CRVarProRegressor(
                Exponentials(3), theta0, positive=positive, fit_intercept=False
            )
            seconds = best_of_three(model.fit, X, Y)[1]
            excess = np.square(model.predict(X) - Y).sum() / (2 * peer.cost) - 1
            rows.append(
                {
                    "positive": positive,
                    "start": "given" if theta0 else "found",
                    "s": seconds,
                    "scipy s": peer_seconds,
                    "times faster": peer_seconds / seconds,
                    "excess residual, ppm": 1e6 * excess,
                }
            )
    table(rows)


def coverage():
    """How often 95% intervals hold the truth, for two decays shared by 3 curves."""
    rng, lifetimes, rows = np.random.default_rng(0), np.array([1.0, 5.0]), []
    X, amplitudes = (
        np.linspace(0, 30, 128)[:, None],
        np.array([[900, 300], [400, 500], [200, 100]]),
    )
    truth = np.exp(-X / lifetimes) @ amplitudes.T + 2
    settings = (
        ("Gaussian", "constant", 400),
        ("Poisson", "poisson", 400),
        ("Poisson", "constant", 100),
    )
    for data, noise, n_fits in settings:
        hits = []
        for _ in range(n_fits):
            Y = rng.poisson(truth) if data == "Poisson" else rng.normal(truth, 5)
            model = CRVarProRegressor(
                Exponentials(2), lifetimes * 1.2, noise=noise
            ).fit(X, Y)
            fitted, std = model.predict(X, return_std=True)
            scores = (
                (model.theta_ - lifetimes) / model.theta_stderr_,
                (model.coef_ - amplitudes) / model.coef_stderr_,
                (fitted - truth) / std,
            )
            hits.append([np.mean(np.abs(score) < 1.96) for score in scores])
        shares = zip(
            ("lifetimes", "amplitudes", "curve"), np.mean(hits, axis=0), strict=True
        )
        rows.append({"data": data, "noise": noise, "fits": n_fits} | dict(shares))
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(nist, many_targets, coverage)
