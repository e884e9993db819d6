"""Fitted models are saved as arrays, and open anywhere."""

import copy
import io
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pytest
import skops.io
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_rep as rep
from sklearn_rep import pmh, varpro

from .cases import (
    DEFAULTS,
    ROUTES,
    assert_same,
    fit,
    make_data,
    outputs,
    over,
    quick,
    waves,
)

ROOT = Path(__file__).parents[2]


def run_in_new_process(path):
    """Load (name, model, X, outputs) tuples with any GPU hidden, and compare."""
    code = (
        "import sys, joblib\n"
        "from tests.contract.cases import assert_same, outputs\n"
        "for name, model, X, expected in joblib.load(sys.argv[1], mmap_mode='r'):\n"
        "    print(name)\n"
        "    assert_same(outputs(model, X), expected, 1e-4)\n"
    )
    result = subprocess.run(
        [sys.executable, "-W", "error:The given NumPy array", "-c", code, path],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-200:] + result.stderr
    return result.stdout.split()


@pytest.mark.slow
def test_pipelines_load_memory_mapped_in_a_new_process(tmp_path):
    saved = []
    for name, estimator in ROUTES.items():
        X, y = make_data(estimator)
        pipeline = make_pipeline(StandardScaler(), quick(estimator)).fit(X, y)
        saved.append((name, pipeline, X, outputs(pipeline, X)))
    joblib.dump(saved, tmp_path / "models.joblib")
    assert run_in_new_process(tmp_path / "models.joblib") == list(ROUTES)


class NoTensors(pickle.Pickler):
    def reducer_override(self, obj):
        assert not isinstance(obj, torch.Tensor)
        return NotImplemented


@over(ROUTES)
def test_pickle_holds_no_tensor_and_skops_loads(estimator, tmp_path):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    with open(tmp_path / "model.pickle", "wb") as file:
        NoTensors(file).dump(model)
    data = skops.io.dumps(model)
    for loaded in (
        pickle.loads((tmp_path / "model.pickle").read_bytes()),
        skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data)),
    ):
        assert_same(outputs(loaded, X), outputs(model, X), 1e-12)


HALF = torch.tensor([0.5, 0.3], requires_grad=True)
WITH_TENSORS = {
    "theta0": rep.CRVarProRegressor(waves, HALF),
    "bfloat16 theta0": rep.CRVarProRegressor(waves, HALF.detach().bfloat16()),
    "theta0 in blocks": rep.CRVarProRegressor(
        theta0={"weight": torch.ones(6, 2), "bias": HALF}, n_hidden=2
    ),
    "bounds": rep.CRVarProRegressor(waves, [0.1, 0.1], constraint=varpro.Box(0, HALF)),
    "coef_constraint": rep.CRVarProRegressor(waves, HALF, coef_constraint=(HALF, [1])),
    "GivenSigma": pmh.GivenSigma(torch.eye(6)),
    "sparse GivenSigma": pmh.GivenSigma(torch.eye(6).to_sparse()),
    "sigma": rep.PMHRobustRegressor(["D2", torch.eye(6)]),
}


@over(WITH_TENSORS)
def test_tensors_among_the_parameters_are_saved_as_arrays(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    NoTensors(file := io.BytesIO()).dump(model)
    loaded = pickle.loads(file.getvalue())
    assert_same(outputs(loaded, X), outputs(model, X), 0)
    assert_same(outputs(fit(loaded, X, y), X), outputs(model, X), 0)


@over(ROUTES | WITH_TENSORS)
def test_a_deep_copy_predicts_the_same(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    assert_same(outputs(copy.deepcopy(model), X), outputs(model, X), 0)


@pytest.mark.parametrize(
    "estimator", [rep.PMHRobustClassifier(), rep.CRVarProClassifier(alpha=1.0)]
)
def test_the_fitted_copy_of_a_module_does_not_hold_its_weights_again(estimator):
    X, y = make_data(estimator)
    module = torch.nn.Sequential(torch.nn.Linear(6, 5000), torch.nn.Linear(5000, 6))
    name = "encoder" if hasattr(estimator, "encoder") else "basis"
    given = len(pickle.dumps(quick(estimator, **{name: module})))
    trained = given * (2 if name == "basis" else 1)  # theta_ is float64
    model = fit(estimator, X, y, **{name: module})
    assert len(pickle.dumps(model)) < 1.1 * (given + trained)


@over(DEFAULTS)
def test_a_saved_model_does_not_hold_the_training_rows(estimator, monkeypatch):
    # DDCL's means for `score_samples` grow in number up to this many rows.
    monkeypatch.setattr("sklearn_rep.ddcl._novelty._SAMPLE_ROWS", 2000)
    sizes = []
    for n_rows in (2100, 3600):
        model = fit(estimator, *make_data(estimator, n_rows))
        per_row = getattr(model, "labels_", np.empty(0)).nbytes
        sizes.append(len(pickle.dumps(model)) - per_row)
    assert sizes[1] - sizes[0] < 1500 * 4


@over(DEFAULTS | {"basis": varpro.Exponentials(), "constraint": varpro.Simplex()})
def test_an_unknown_format_is_refused(estimator):
    state = estimator.__getstate__()
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        object.__new__(type(estimator)).__setstate__(state | {"_format": 99})


@over(DEFAULTS, lambda estimator: "device" in estimator.get_params(deep=False))
def test_a_model_predicts_without_the_device_that_it_names(estimator):
    X, y = make_data(estimator)
    model = fit(estimator, X, y)
    expected = outputs(model, X)
    loaded = pickle.loads(pickle.dumps(model.set_params(device="cuda:99")))
    assert_same(outputs(loaded, X), expected)


def test_cloudpickle_saves_a_lambda():
    X = np.linspace(0, 3, 30)[:, None]
    model = rep.CRVarProRegressor(basis=lambda X, t: torch.exp(-t * X), theta0=[1.0])
    model.fit(X, 2 * np.exp(-0.7 * X[:, 0]))
    assert_same(outputs(pickle.loads(cloudpickle.dumps(model)), X), outputs(model, X))
