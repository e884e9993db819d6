"""The models of which each format keeps a saved file. They use only public names."""

from itertools import chain

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import Ridge

import sklearn_rep as rep
from sklearn_rep import pmh, varpro

from .cases import (
    DEFAULTS,
    EVERY_MODE,
    OUTPUT_METHODS,
    fit,
    make_data,
    outputs,
    quick,
    user_module,
    waves,
)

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
    "Kinetics": (
        varpro.Kinetics(["A -> B", "B ->"], "gaussian"),
        TIMES,
        PUMPED * (1 - np.exp(-TIMES)),
    ),
    "PseudoVoigtPeaks": (varpro.PseudoVoigtPeaks(), TIMES, 1 / (1 + (TIMES - 3) ** 2)),
    "Steps": (varpro.Steps(), TIMES, np.tanh(TIMES - 4)),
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
    "map-poisson",
    "global-names",
    "basis-Kinetics",
    "weights-KernelVICRegEmbedder",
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


def decays(X, theta):
    return torch.exp(-X / theta["lifetime"])


def decay_at(x, rate):
    return np.exp(-rate * x)


def _curve_modes():
    """Yield each shape of a curve fit, under each noise and each constraint."""
    decay = varpro.Exponentials()
    modes = {
        **{noise: {"noise": noise} for noise in ("known", "poisson", "robust")},
        "positive": {"positive": True, "constraint": varpro.Box(0.1, 1.5)},
        "function": {"basis": decays, "theta0": {"lifetime": [1.5]}},
        "masked": {"basis": decay + varpro.Polynomial()},
    }
    for shape in ("curve", "global", "map"):
        for name, params in modes.items():
            model = rep.CRVarProRegressor(decay, share_theta=shape != "map")
            yield f"{shape}-{name}", model.set_params(**params)
    yield "map-shared", rep.CRVarProRegressor(decay, share_theta=["intercept"])
    yield (
        "global-names",
        rep.CRVarProRegressor(
            varpro.Function(decay_at, {"rate": (0.01, 10)}) + varpro.Polynomial(),
            fixed={"intercept": [5, 5, 6]},
            tied={
                "rate": varpro.Trend([0, 1, 2]),
                "coef[1]": varpro.Tie("coef[0]", 1e-3),
            },
        ),
    )
    sums_to_one = [[1, 1]], [1]
    yield (
        "global-coef_constraint",
        rep.CRVarProRegressor(varpro.Exponentials(2), coef_constraint=sums_to_one),
    )


def _other_modes():
    """Yield the modes that the contract's own cases leave out."""
    ddcl, lda = rep.DDCLClusterer, rep.DeepLDATransformer
    vicreg, robust = rep.KernelVICRegEmbedder, rep.PMHRobustClassifier
    yield "weights-DDCLClusterer", ddcl(loss_weights={"balance": 2.0})
    yield "weights-KernelVICRegEmbedder", vicreg(loss_weights={"variance": 2.0})
    yield "narrow-KernelVICRegEmbedder", vicreg(n_components=2)
    yield "module-CRVarProRegressor", rep.CRVarProRegressor(user_module())
    yield "function-CRVarProClassifier", rep.CRVarProClassifier(waves, [0.5, 0.3])
    for encoder in ("gated", "mlp"):
        yield f"unlabelled-{encoder}", lda(encoder=encoder, unlabeled=-1)
    for control in ("signal", "wrong", "isotropic"):
        yield f"control-{control}", robust("D5", control=control, cap=0.5)
    yield "per-layer", robust(rep.D4DomainShift(per_layer=True))
    yield "sigma-sum", robust(rep.D2Isotropic() + rep.D4DomainShift())
    yield "linear-D4", rep.PMHRobustRegressor("D4", encoder="linear", alpha=1.0)
    yield "adapter-regressor", pmh.NuisanceAdapter(Ridge(), "D4")
    yield "adapter-probabilities", pmh.NuisanceAdapter(lda(random_state=0), "D1")
    for kind in (ddcl, lda, vicreg, robust, rep.CRVarProRegressor):
        yield f"sparse-{kind.__name__}", kind()


def results(model, X, names=None):
    """What a saved model must give again: its outputs, and what else users read."""
    readers = {
        "get_support": lambda: model.get_support(),
        "get_covariance": lambda: model.get_covariance(),
        "std": lambda: model.predict(X, return_std=True)[1],
        "propagate": lambda: model.propagate(lambda _, coef: coef.sum()),
        "converged": lambda: model.converged_,
    }
    if names is None:
        names = [name for name in (*OUTPUT_METHODS, *readers) if hasattr(model, name)]
        names = [name for name in names if name != "propagate"]
        if getattr(model, "theta_stderr_", None) is not None:
            names += ["std", "propagate", "converged"]
    read = {name: np.asarray(readers[name]()) for name in names if name in readers}
    return outputs(model, X, set(names) - set(readers)) | read


def training_data(name, estimator):
    """The X and y of the model with this name."""
    kind, _, mode = name.partition("-")
    if kind in ("curve", "global", "map") and mode:
        counts = np.random.default_rng(0).poisson(
            5 + 500 * np.exp(-TIMES[:, None] / [1.8, 2, 2.2])
        )
        if mode == "masked":
            counts = np.ma.masked_where(counts % 7 == 0, counts)
        return TIMES[:, None], counts[:, 0] if kind == "curve" else counts
    if kind == "unlabelled":
        X, y = make_data(estimator)
        return X, np.where(np.arange(len(y)) < 12, y, -1)
    if kind == "sparse":
        X, y = make_data(estimator)
        return sparse.csr_array(X), y
    if kind == "table":
        X, y = make_data(estimator, 300)
        X[[1, 9], 0], X[5, 1], X[6, 2] = np.nan, 1e6, -9999
        rows = np.arange(len(y))
        days = (np.datetime64("2020-01-01") + rows * np.timedelta64(5, "D")).astype(str)
        wards, shops = [f"ward {i % 4}" for i in rows], [f"s{i % 75}" for i in rows]
        return np.column_stack([X.astype(object), days, wards, shops]), y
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
    cases = {
        name.replace("=", "-"): estimator for name, estimator in EVERY_MODE.items()
    }
    cases |= chain(_with_parts(), _curve_modes(), _other_modes())
    cases["wild-cell"] = rep.PMHRobustClassifier()
    cases["table-selection"] = rep.DeepLDATransformer(n_features_to_select=7)
    cases["table-linear"] = rep.PMHRobustRegressor(encoder="linear")
    cases["table-basis"] = rep.CRVarProRegressor()
    cases["map"] = rep.CRVarProRegressor(varpro.Exponentials(), share_theta=False)
    for name, (basis, _, _) in CURVES.items():
        cases[f"basis-{name}"] = rep.CRVarProRegressor(basis)
    for name, estimator in cases.items():
        is_curve = name.startswith(("curve-", "global-", "map-"))
        unhurried = {"max_iter": None} if is_curve else {}
        yield name, fit(estimator, *training_data(name, estimator), **unhurried)
    X, y = make_data(rep.DDCLClusterer())
    default_network = rep.KernelVICRegEmbedder(
        metric="cosine", max_epochs=3, random_state=0
    )
    yield "shortcut", default_network.fit(X)
    yield (
        "novelty",
        fit(rep.DDCLClusterer("auto", metric="cosine", augmentation="noise"), X, y),
    )
    X, _ = make_data(rep.D4DomainShift(), 120)
    sources = np.c_[np.arange(120) // 60, np.arange(120) % 2].astype(str)
    X += (sources == "1") @ [[3, 3, 3, 3, 3, 3], [2, 2, 2, -2, -2, -2]]
    yield "batches", rep.D4DomainShift().fit(X, sample_domain=sources)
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
