"""Released models keep opening."""

import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
import skops.io
import torch

from sklearn_rep._core import AddedLater
from sklearn_rep._core._estimator._saving import FORMAT
from sklearn_rep._core._network import _building

from .cases import (
    DEFAULTS,
    PACKAGES,
    assert_same,
    fit,
    make_data,
    metadata,
    trains_network,
)
from .record import FOLDER
from .saved_cases import results, training_data

SAVED = sorted(FOLDER.glob("format_*/*.joblib"))


def test_every_estimator_has_a_model_in_the_current_format():
    assert set(DEFAULTS) <= {
        p.stem for p in SAVED if p.parent.name == f"format_{FORMAT}"
    }


def load(path):
    if path.suffix == ".skops":
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    return joblib.load(path)


def over_files(paths):
    return pytest.mark.parametrize(
        "path", paths, ids=lambda p: f"{p.parent.name}-{p.name}"
    )


@over_files([*SAVED, *sorted(FOLDER.glob("format_*/*.skops"))])
def test_a_released_model_opens_whole_and_predicts_the_same(path):
    model, X, expected = load(path)
    for loaded in (model, pickle.loads(pickle.dumps(model))):
        assert_same(results(loaded, X, expected), expected, 1e-4)
    fresh = fit(model, *training_data(path.stem, model))
    for name in vars(fresh):
        if not hasattr(model, name):  # only what its release could not have stored
            assert isinstance(inspect.getattr_static(model, name), AddedLater)
            with pytest.raises(AttributeError, match="must be fitted again"):
                getattr(model, name)


def first_layer(model):
    return list(model.get_encoder().parameters())[:2]


def can_continue(path):
    model = load(path)[0]
    return trains_network(model) or hasattr(model, "partial_fit")


@over_files(list(filter(can_continue, SAVED)))
def test_a_released_model_trains_on_from_its_weights(path):
    """At a tiny rate its weights stay, which a fresh start's would not."""
    model = load(path)[0]
    X, y = training_data(path.stem, model)
    before = first_layer(model)
    n_epochs = len(model.history_["loss"])
    model.set_params(warm_start=True, learning_rate=1e-9)
    if not path.stem.startswith("stream"):
        model.fit(X, y, **metadata(model, X.shape[0]))
    if hasattr(model, "partial_fit"):
        model.partial_fit(X[:12])
    assert len(model.history_["loss"]) > n_epochs
    torch.testing.assert_close(first_layer(model), before, rtol=0, atol=1e-5)


@over_files([path for path in SAVED if "cnn" in path.stem])
def test_a_saved_network_does_not_depend_on_the_source(path, monkeypatch):
    stage = {"kernel_size": 1, "stride": 1, "padding": 0}
    for name, value in {"CHANNELS": (5,), "LAST_SIDE": 9, "STAGE": stage}.items():
        monkeypatch.setattr(_building, f"_CNN_{name}", value)
    model, X, expected = load(path)
    assert_same(results(model, X, expected), expected, 1e-4)
    model.set_params(warm_start=True).fit(*make_data(model))


def test_every_released_path_leads_to_its_name_in_a_new_process():
    """The first path is imported before the package itself, as unpickling does."""
    paths = [p for file in FOLDER.glob("*/paths.txt") for p in file.read_text().split()]
    code = (
        "import pickle, sys\n"
        "for module, _, name in (path.rpartition('.') for path in sys.argv[1:]):\n"
        "    found = pickle.loads(f'c{module}\\n{name}\\n.'.encode())\n"
        "    package = sys.modules['.'.join(module.split('.')[:2])]\n"
        "    assert found is getattr(package, name)"
    )
    first = "sklearn_rep.varpro._exponentials.Exponentials"
    subprocess.run([sys.executable, "-c", code, first, *paths], check=True)


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_public_name_is_in_the_manual_with_an_example(package):
    reference = (Path(__file__).parents[2] / "doc" / "api.rst").read_text()
    for name in package.__all__:
        assert re.search(rf"^ +{name}$|`{name}`", reference, re.MULTILINE), name
        item = getattr(package, name)
        if item.__module__.startswith("sklearn_rep"):
            assert ">>>" in item.__doc__, name
