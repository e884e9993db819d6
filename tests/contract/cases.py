"""The estimators and modes that the contract is tested on, and data for them.

Every exported estimator is a case. A new mode is one more entry in `MODES`.
"""

import importlib
import inspect
import pkgutil

import numpy as np
import pytest
import torch
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.linear_model import RidgeClassifier
from sklearn.utils import get_tags
from torch import nn

import sklearn_rep as rep
from sklearn_rep import pmh, varpro

N_FEATURES = 6
OUTPUT_METHODS = (
    "transform",
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
)
PACKAGES = [rep] + [
    importlib.import_module(f"sklearn_rep.{module.name}")
    for module in pkgutil.iter_modules(rep.__path__)
    if not module.name.startswith("_")
]


def _exported_estimators():
    public = {name: getattr(p, name) for p in PACKAGES for name in p.__all__}
    for _, cls in sorted(public.items()):
        is_estimator = inspect.isclass(cls) and issubclass(cls, BaseEstimator)
        if is_estimator and hasattr(cls, "fit") and not inspect.isabstract(cls):
            if cls is pmh.NuisanceAdapter:
                yield cls(RidgeClassifier(), rep.D5Compositional(columns=[0]))
            elif cls is not rep.Pretrained:  # It takes no table: see tests/pretrained.
                yield cls()


def user_module():
    """A module with the awkward parts: batch statistics and the global generator."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return nn.Sequential(
            nn.Linear(N_FEATURES, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.1)
        )


def waves(X, theta):
    return torch.cos(X[:, :2] * theta)


DEFAULTS = {type(estimator).__name__: estimator for estimator in _exported_estimators()}
NEURAL = [
    name for name, e in DEFAULTS.items() if "hidden_layer_sizes" in e.get_params()
]

# Modes that take any number of columns, so scikit-learn's checks can run on them.
MODES = {
    "DDCLClusterer": [
        {"encoder": "linear"},
        {"objective": "ols"},
        {"n_neighbors": 0},
        {"n_clusters": "auto"},
        {"metric": "cosine"},
        {"augmentation": "noise"},
    ],
    "CRVarProRegressor": [
        {"solver": "gauss-newton", "n_hidden": 1, "alpha": 1.0},
        {"solver": "frank-wolfe", "constraint": varpro.L1Ball(50.0), "alpha": 1.0},
    ],
    "CRVarProClassifier": [{"n_hidden": 8}],
    "DeepLDATransformer": [
        {"encoder": "diagonal"},
        {"encoder": "linear"},
        {"encoder": "mlp"},
        {"encoder": "mlp", "objective": "eigenvalue"},
        {"n_features_to_select": 2},
        {"encoder": "mlp", "n_features_to_select": 2},
        {"unlabeled": -99},  # one check has -1 as a class
    ],
    "KernelVICRegEmbedder": [
        *(
            {"kernel": k}
            for k in (None, "linear", "rbf", "laplacian", "rational_quadratic")
        ),
        *({"kernel": "rbf", "approximation": a} for a in (None, "rff")),
        {"kernel": "rbf", "approximation": "nystroem", "n_kernel_features": 16},
        *({"augmentation": a} for a in ("swap", "noise")),
        {"metric": "cosine"},
    ],
    "PMHRobustClassifier": [
        {"encoder": "linear"},
        {"penalty_on": "layers"},
        *({"sigma": f"D{number}"} for number in (1, 3, 4, 5, 6, 7)),
        {"sigma": rep.D3Augmentation("gain")},
    ],
    "PMHRobustRegressor": [{"encoder": "linear"}],
}

# Modes that are tied to data of N_FEATURES columns.
FIXED_WIDTH_MODES = {
    **{
        name: [
            {"encoder": "cnn", "input_shape": (1, 2, 3)},
            {"encoder": user_module()},
            {"encoder": "mlp", "input_scaling": (2.0, 3.0)},
        ]
        for name in NEURAL
    },
    "CRVarProRegressor": [
        {"basis": waves, "theta0": [0.5, 0.3]},
        {"basis": waves, "theta0": [0.5, 0.3], "share_theta": False},
    ],
    "CRVarProClassifier": [{"basis": user_module()}],
    "D5Compositional": [{"columns": [1, 4]}],
}


def _named(modes):
    for name, settings in modes.items():
        for params in settings:
            values = [
                f"{key}={v if isinstance(v, str | int | None) else type(v).__name__}"
                for key, v in params.items()
            ]
            yield "-".join([name, *values]), clone(DEFAULTS[name]).set_params(**params)


ANY_WIDTH = dict(_named(MODES))
EVERY_MODE = DEFAULTS | ANY_WIDTH | dict(_named(FIXED_WIDTH_MODES))
# One case for each route from X to the output.
ROUTES = DEFAULTS | {
    name: estimator
    for name, estimator in EVERY_MODE.items()
    if any(word in name for word in ("encoder=", "basis=", "columns="))
}


def _ignored_by_encoder(estimator, encoder):
    """Those of `quick`'s settings that would be named in a warning."""
    if encoder in ("mlp", "cnn"):
        return []
    without_epochs = rep.DeepLDATransformer | rep.PMHRobustRegressor
    if encoder in ("gated", "linear") and isinstance(estimator, without_epochs):
        return ["hidden_layer_sizes", "max_epochs"]
    return ["hidden_layer_sizes"]


def quick(estimator, **params):
    """Clone an estimator, seeded and with little training; then set `params`."""
    short = {"max_epochs": 3, "max_iter": 5, "hidden_layer_sizes": (16,)}
    own = estimator.get_params(deep=False)
    for name in _ignored_by_encoder(estimator, (own | params).get("encoder", "mlp")):
        del short[name]
    settings = {k: v for k, v in (short | {"random_state": 0}).items() if k in own}
    return clone(estimator).set_params(**settings | params)


def over(cases, where=lambda estimator: True):
    """Parametrise a test's `estimator` over the cases that pass `where`."""
    chosen = {name: estimator for name, estimator in cases.items() if where(estimator)}
    return pytest.mark.parametrize("estimator", chosen.values(), ids=list(chosen))


def over_routes(where=lambda estimator: True):
    """Do the same over `ROUTES`, of which `make test` takes only the defaults."""
    cases = [
        pytest.param(e, id=name, marks=() if name in DEFAULTS else pytest.mark.slow)
        for name, e in ROUTES.items()
        if where(e)
    ]
    return pytest.mark.parametrize("estimator", cases)


def trains_network(estimator):
    encoder = getattr(estimator, "encoder", None)
    return isinstance(encoder, nn.Module) or encoder in ("mlp", "cnn")


def make_data(estimator, n_rows=48, n_features=N_FEATURES, seed=0):
    """Three groups of small counts, which every dtype holds exactly, and a target."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_rows) % 3
    signal = 4 * (np.arange(n_features) % 3 == groups[:, None])
    X = (signal + rng.integers(0, 3, (n_rows, n_features))).astype(np.float64)
    y = X[:, 0] - 0.5 * X[:, -1] + groups if is_regressor(estimator) else groups
    return X, y


def metadata(estimator, n_rows):
    """What is known of a nuisance: without it several Sigmas would be the identity."""
    if "sample_domain" not in inspect.signature(estimator.fit).parameters:
        return {}
    rows = np.arange(n_rows)
    return {"sample_domain": rows // 3 % 2, "sample_group": rows // 6 * 3 + rows % 3}


def fit(estimator, X, y, **params):
    """Fit a quick clone of `estimator`."""
    n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
    return quick(estimator, **params).fit(X, y, **metadata(estimator, n_rows))


def outputs(model, X, names=OUTPUT_METHODS):
    """The result of each method that maps rows to something."""
    methods = [name for name in names if hasattr(model, name)]
    return {name: np.asarray(getattr(model, name)(X)) for name in methods}


def assert_same(actual, expected, tolerance=1e-6):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(
            actual[name], values, rtol=tolerance, atol=tolerance, err_msg=name
        )


def is_supervised(estimator):
    return is_classifier(estimator) or is_regressor(estimator)


def takes_tables(estimator):
    """Whether X may have missing cells."""
    return get_tags(estimator).input_tags.allow_nan


def adds_columns(estimator):
    """Whether X may have text too, which a model that is tied to its width cannot."""
    return takes_tables(estimator) and estimator._treatment().changes == "columns"
