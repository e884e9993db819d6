"""The models of which each format keeps a saved file. They use only public names."""

import numpy as np
import torch

import sklearn_rep as rep
from sklearn_rep import pmh, varpro

from .cases import DEFAULTS, ROUTES, fit, make_data, quick, waves

TIMES = np.linspace(0, 10, 60)
PULSE = np.exp(-((TIMES[:12] - 1) ** 2) / 0.1)
PUMPED = np.exp(-TIMES / 3) / (1 + np.exp(-6 * (TIMES - 1)))

# Each built-in basis, with the x and y of a curve. Far from 0, `origin_` is not 0.
CURVES = {
    "Exponentials": (
        varpro.Exponentials(2),
        TIMES + 20,
        np.exp(-TIMES) + np.exp(-TIMES / 5),
    ),
    "Exponentials-gaussian": (varpro.Exponentials(irf="gaussian"), TIMES, PUMPED),
    "Exponentials-measured": (
        varpro.Exponentials(irf=(TIMES[:12], PULSE)),
        TIMES,
        PUMPED,
    ),
    "GaussianPeaks": (varpro.GaussianPeaks(), TIMES, np.exp(-((TIMES - 3) ** 2))),
    "LorentzianPeaks": (varpro.LorentzianPeaks(), TIMES, 1 / (1 + (TIMES - 3) ** 2)),
    "Sinusoids": (varpro.Sinusoids(), TIMES, np.sin(3 * TIMES)),
    "Exponentials-shift-period": (
        varpro.Exponentials(irf=(TIMES[:12], PULSE), shift=True, period=12),
        TIMES,
        PUMPED,
    ),
    "sum": (
        varpro.VoigtPeaks() + varpro.Exponentials(growth=True) + varpro.Polynomial(),
        TIMES + 20,
        1 / (1 + (TIMES - 3) ** 2) + np.exp(TIMES / 4),
    ),
}
CONSTRAINTS = {
    "Box": varpro.Box(-0.5, 0.5),
    "L1Ball": varpro.L1Ball(3.0),
    "L2Ball": varpro.L2Ball(2.0),
    "NuclearBall": {"weight": varpro.NuclearBall(2.0)},
    "Simplex": {"bias": varpro.Simplex()},
}
# Between them, these name every kind of class that a file can hold.
ALSO_FOR_SKOPS = {
    "basis-Exponentials-measured",
    "basis-GaussianPeaks",
    "basis-sum",
    "constraint-NuclearBall",
    "CRVarProClassifier-basis-Sequential",
    "exported-encoder",
    "PMHRobustClassifier-encoder-mlp-input_scaling-tuple",
    "SigmaSum",
    "stream-DDCLClusterer",
}


def slope(X, theta):
    return theta[0] * X[:, 2]


def _with_parts():
    """Yield estimators whose parameters hold tensors, or objects of ours."""
    regressor = rep.CRVarProRegressor
    for name, constraint in CONSTRAINTS.items():
        yield f"constraint-{name}", regressor(constraint=constraint, n_hidden=3)
    yield "offset", regressor(waves, [0.5, 0.3], offset=slope, fit_intercept=False)
    yield "tensor-theta0", regressor(waves, torch.tensor([0.5, 0.3]))
    yield "tensor-GivenSigma", pmh.GivenSigma(torch.eye(6))
    images = rep.DeepLDATransformer(encoder="cnn", input_shape=(1, 2, 3))
    exported = fit(images, *make_data(images)).get_encoder()
    yield "exported-encoder", rep.PMHRobustClassifier(encoder=exported)


def training_data(name, estimator):
    """The X and y of the model with this name."""
    if name == "wild-cell":
        X, y = make_data(estimator)
        X[3, 1] = -9999
        return X, y
    if name == "map":
        noise = np.random.default_rng(0).normal(0, 0.01, (60, 3))
        return TIMES[:, None], np.exp(-TIMES[:, None] / [1, 2, 3]) + noise
    if name.removeprefix("basis-") not in CURVES:
        return make_data(estimator)
    _, x, y = CURVES[name.removeprefix("basis-")]
    return x[:, None], y + np.random.default_rng(0).normal(0, 0.01, len(y))


def fitted_models():
    """Yield the name of each file, with its model."""
    cases = {name.replace("=", "-"): estimator for name, estimator in ROUTES.items()}
    cases |= _with_parts()
    cases["wild-cell"] = rep.PMHRobustClassifier()
    cases["map"] = rep.CRVarProRegressor(varpro.Exponentials(), share_theta=False)
    for name, (basis, _, _) in CURVES.items():
        cases[f"basis-{name}"] = rep.CRVarProRegressor(basis)
    for name, estimator in cases.items():
        yield name, fit(estimator, *training_data(name, estimator))
    X, y = make_data(rep.DDCLClusterer())
    default_network = rep.KernelVICRegEmbedder(
        metric="cosine", max_epochs=3, random_state=0
    )
    yield "shortcut", default_network.fit(X)
    yield (
        "novelty",
        fit(rep.DDCLClusterer("auto", metric="cosine", augmentation="noise"), X, y),
    )
    gated = rep.DeepLDATransformer(
        encoder="cnn",
        input_shape=(1, 2, 3),
        n_features_to_select=2,
        feature_groups=list("aabbcc"),
        priors=[0.5, 0.3, 0.2],
    )
    yield "gated-cnn", fit(gated, *make_data(gated))
    for name, estimator in DEFAULTS.items():
        if hasattr(estimator, "partial_fit"):
            X, _ = make_data(estimator)
            yield f"stream-{name}", quick(estimator).partial_fit(X).partial_fit(X[:12])
