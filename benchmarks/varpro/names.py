"""Ties, schemes, known values and partly shared fits, against their references.

To time pyglotaran, install it in
an environment of its own, and name that one's interpreter in GLOTARAN_PYTHON.
"""

import json
import os
import subprocess
import warnings
from pathlib import Path

import lmfit
import numpy as np
import torch
from scipy.optimize import least_squares
from scipy.special import voigt_profile

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import (
    Exponentials,
    Function,
    GaussianPeaks,
    Kinetics,
    Polynomial,
    Tie,
    Trend,
    VoigtPeaks,
)

from .._common import best_of_three, main, table, timed
from ..data import arrays, path
from .maps import deviance_residuals

DOUBLET = {
    "center[0]": Tie("center[1]", offset=-3.67),
    "sigma[0]": "sigma[1]",
    "gamma[0]": "gamma[1]",
    "coef[0]": Tie("coef[1]", factor=0.75),
}
CHAIN = Kinetics(["A -> B", "B -> C", "C ->"], irf="gaussian")


def doublets(data, zero=0.0):
    """Return our fit of the Au 4f doublet, and lmfit's minimiser for x less `zero`."""
    x, y = data["energy"] - zero, data["counts"]
    model = CRVarProRegressor(
        VoigtPeaks(2) + Polynomial(1), tied=DOUBLET, noise="known"
    )

    def residual(p):
        shapes = voigt_profile(
            x[:, None] - p["center"].value + [3.67, 0],
            p["sigma"].value,
            p["gamma"].value,
        )
        line = p["level"] + p["slope"] * (2 * (x - x.min()) / np.ptp(x) - 1)
        return (p["area"] * (shapes @ [0.75, 1]) + line - y) / np.sqrt(y)

    start = lmfit.create_params(
        center=92.3 - zero, sigma=0.2, gamma=0.2, area=8e4, slope=-3e3, level=6e3
    )
    return model.fit(x, y, 1 / y), lmfit.Minimizer(residual, start, scale_covar=False)


# Our names of lmfit's parameters, in its order.
DOUBLET_NAMES = "center[1]", "sigma[1]", "gamma[1]", "coef[1]", "coef[2]", "intercept"


def doublet():
    """xps_au4f with its splitting, area ratio and equal widths."""
    model, peer = doublets(arrays("xps_au4f"))
    fit = peer.leastsq()
    print(f"chi2 {model.statistics_['chi2']:.3f}, lmfit's {fit.chisqr:.3f}\n")
    table(
        [
            {
                "name": name,
                "value": model.params_[name],
                "gap in errors": (model.params_[name] - theirs.value) / theirs.stderr,
                "error / lmfit's": model.params_stderr_[name] / theirs.stderr,
            }
            for name, theirs in zip(DOUBLET_NAMES, fit.params.values(), strict=True)
        ]
    )


def interval_gaps(model, data, peer, names):
    """Return how far each 95% end is from lmfit's, as a share of its distance."""
    ours, seconds = timed(model.confidence_interval, *data, names=list(names))
    theirs, peer_seconds = timed(
        lmfit.conf_interval, peer, peer.leastsq(), sigmas=[0.95]
    )
    gaps = [
        abs((end - best[1]) / (other[1] - best[1]) - 1)
        for name, (low, best, high) in zip(names, theirs.values(), strict=True)
        for end, other in zip(ours[name], (low, high), strict=True)
    ]
    return max(gaps), seconds, peer_seconds


def intervals():
    """Profile intervals against lmfit's conf_interval, which uses the F test."""
    data, found = arrays("xps_au4f"), {}
    for zero in (0, 92):  # lmfit finds an end only to a share of its value.
        model, peer = doublets(data, zero)
        rows = data["energy"] - zero, data["counts"], 1 / data["counts"]
        model.set_params(noise="constant").fit(*rows)
        found[f"xps_au4f from {zero} eV"] = interval_gaps(
            model, rows, peer, DOUBLET_NAMES
        )
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).normal(3 * np.exp(-x / 0.8) + 2 * np.exp(-x / 4), 0.1)
    peer = lmfit.Minimizer(
        lambda p: p["a"] * np.exp(-x / p["s"]) + p["b"] * np.exp(-x / p["t"]) - y,
        lmfit.create_params(s=0.8, t=4, a=3, b=2),
    )
    model = CRVarProRegressor(Exponentials(2), fit_intercept=False).fit(x, y)
    found["two made decays"] = interval_gaps(model, (x, y), peer, model.params_)
    table(
        [
            {"data": name, "largest gap, %": 100 * gap, "s": s, "lmfit, s": other}
            for name, (gap, s, other) in found.items()
        ]
    )


def chain_model(data, step):
    """Return the model of every `step`-th wavelength; of fewer than all, dispersed."""
    tied = {"center": Trend(data["wavelength_co"][::step], 2)} if step > 1 else None
    return CRVarProRegressor(CHAIN, fit_intercept=False, tied=tied)


def scheme():
    """A to B to C on ta_calixarene_pair. pyglotaran gets a start, and we get none."""
    data, rows = arrays("ta_calixarene_pair"), []
    for step in (1, 21):
        Y = data["Y_co"][:, ::step]
        model, seconds = best_of_three(chain_model(data, step).fit, data["t_co"], Y)
        rates = [model.params_[f"rate[{j}]"] for j in range(3)]
        fits = {"ours": (rates, model.statistics_["chi2"], [seconds])}
        if python := os.environ.get("GLOTARAN_PYTHON"):
            script = Path(__file__).with_name("_glotaran.py")
            command = (
                python,
                script,
                path("ta_calixarene_pair"),
                str(step),
                str(step > 1),
            )
            fits["pyglotaran"] = json.loads(subprocess.check_output(command)).values()
        rows += [
            {"wavelengths": Y.shape[1], "fit": name, "chi2": chi2}
            | {"rates": " ".join(f"{rate:.5g}" for rate in rates), "s": min(seconds)}
            for name, (rates, chi2, seconds) in fits.items()
        ]
    table(rows)


def r1_map(data, factors):
    """Return the R1 of the prostate's voxels, under these factors on the angles."""
    tr = data["tr_prostate"]

    def signal(degrees, r1, b1):
        angle, kept = np.radians(degrees) * b1, np.exp(-tr * r1)
        return np.sin(angle) * (1 - kept) / (1 - kept * np.cos(angle))

    basis = Function(signal, {"r1": (0.01, 100), "b1": 1.0})
    model = CRVarProRegressor(
        basis, fixed={"b1": factors}, share_theta=False, fit_intercept=False
    )
    return model.fit(data["flip_prostate"], data["Y_prostate"]).params_["r1"]


def flip_angles():
    """mri_t1_vfa's 50 voxels of a prostate, against the source's R1."""
    data, rows = arrays("mri_t1_vfa"), []
    expected = data["r1_prostate_b1"]
    for name, factors in (("known", data["b1_prostate"]), ("left out", 1.0)):
        gaps = abs(r1_map(data, factors) - expected)
        rows.append(
            {
                "factor": name,
                "within tolerance": int(np.sum(gaps < 0.05 + 0.05 * expected)),
                "largest gap, ppm": 1e6 * max(gaps / expected),
            }
        )
    table(rows)


def flim_fit(data, pixels, share_theta):
    """Fit two decays to some pixels of flim_cfp."""
    basis = Exponentials(2, (data["t"][25:70], data["irf"][25:70]), shift=False)
    model = CRVarProRegressor(basis, noise="poisson", share_theta=share_theta)
    return model.fit(data["t"][36:230], data["Y"][36:230, pixels])


def dense_deviance(data, pixels, model, shared):
    """Return the deviance at which scipy ends on all parameters, from a fit."""
    t, Y = (
        torch.tensor(data["t"][36:230, None]),
        data["Y"][36:230, pixels].astype(float),
    )
    n = Y.shape[1]
    basis = Exponentials(n + 1, model.basis.irf, shift=False)

    def residuals(p):
        columns = basis(t, torch.tensor(np.exp(p[: n + 1]))).numpy()
        own, common, level = p[n + 1 :].reshape(3, n)
        return deviance_residuals(
            Y, columns[:, 1:] * own + columns[:, :1] * common + level
        ).ravel()

    lifetimes = np.broadcast_to(model.theta_, (n, 2))
    logs = np.log([lifetimes[0, shared], *lifetimes[:, 1 - shared]])
    start = np.r_[
        logs, model.coef_[:, 1 - shared], model.coef_[:, shared], model.intercept_
    ]
    return 2 * least_squares(residuals, start, x_scale="jac", max_nfev=60).cost


def shared_lifetime():
    """flim_cfp with two decays: the deviance, and the time for 10,000 curves."""
    data, rows = arrays("flim_cfp"), []
    modes = {
        "both": True,
        "short": ["lifetime[0]"],
        "long": ["lifetime[1]"],
        "none": False,
    }
    few, many = np.arange(30), np.arange(10_000) % data["Y"].shape[1]
    whole = flim_fit(data, few, True)
    for name, shared in modes.items():
        model = flim_fit(data, few, shared)
        row = {"shared": name, "30 pixels": np.sum(model.statistics_["deviance"])}
        if isinstance(shared, list):
            for start, fit in (("ours", model), ("both", whole)):
                row[f"scipy from {start}"] = dense_deviance(
                    data, few, fit, int(name == "long")
                )
        row["1,121 pixels"] = np.sum(
            flim_fit(data, slice(None), shared).statistics_["deviance"]
        )
        if shared is not True:
            row["10,000, s"] = timed(flim_fit, data, many, shared)[1]
        rows.append(row)
    table(rows)


def bright_curves():
    """Made curves of two clear decays, of which the long one is common to all."""
    rng, x, rows = np.random.default_rng(0), np.linspace(0, 15, 128), []
    for n_curves in (1000, 10_000):
        means = (
            np.exp(-x[:, None] / rng.uniform(0.4, 1, n_curves))
            + np.exp(-x[:, None] / 4)
            + 0.02
        )
        for noise, Y in (
            ("constant", rng.normal(means, 0.01)),
            ("poisson", rng.poisson(1000 * means)),
        ):
            one, none = (
                best_of_three(
                    CRVarProRegressor(
                        Exponentials(2), noise=noise, share_theta=shared
                    ).fit,
                    x,
                    Y,
                )[1]
                for shared in (["lifetime[1]"], False)
            )
            rows.append(
                {
                    "curves": n_curves,
                    "noise": noise,
                    "one shared, s": one,
                    "none, s": none,
                }
            )
    table(rows)


def starts(n_problems=60):
    """Random tied doublets; "best" is no worse than a fit from the true theta."""
    x, rows = np.linspace(0, 20, 300), []
    for n in (1, 2, 3):
        runs = []
        for seed in range(n_problems):
            rng = np.random.default_rng(seed)
            gap, ratio = rng.uniform(0.3, 4), rng.uniform(0.3, 0.9)
            centers = np.add.outer(rng.uniform(2, 14, n), [0, gap]).ravel()
            widths = rng.uniform(0.2, 0.7, n).repeat(2)
            heights = np.outer(rng.uniform(0.3, 1, n), [1, ratio]).ravel()
            y = rng.normal(
                np.exp(-(((x[:, None] - centers) / widths) ** 2) / 2) @ heights, 0.02
            )
            tied = {}
            for j in range(0, 2 * n, 2):
                tied[f"center[{j + 1}]"] = Tie(f"center[{j}]", offset=gap)
                tied[f"width[{j + 1}]"] = f"width[{j}]"
                tied[f"coef[{j + 1}]"] = Tie(f"coef[{j}]", ratio)
            model = CRVarProRegressor(GaussianPeaks(2 * n), tied=tied)
            chi2, seconds = timed(lambda m=model, y=y: m.fit(x, y).statistics_["chi2"])
            model.set_params(theta0={"center": centers, "width": widths}).fit(x, y)
            runs.append((chi2 <= 1.001 * model.statistics_["chi2"], seconds))
        best, seconds = np.transpose(runs)
        rows.append(
            {"doublets": n, "best": best.mean(), "median, s": np.median(seconds)}
        )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # of pixels that hold only one decay
    main(
        doublet, intervals, scheme, flip_angles, shared_lifetime, bright_curves, starts
    )
