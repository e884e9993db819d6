"""What is read and run of a model, how often, and what is said when that fails."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import joblib
import numpy as np
import pytest
import skops.io
import torch
import transformers as hf
from huggingface_hub.errors import LocalEntryNotFoundError
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file
from sklearn.model_selection import GridSearchCV

from sklearn_rep import PMHRobustClassifier, Pretrained
from sklearn_rep._core._pretrained import _backbone, _loading

from . import tiny

RELEASED = Path(__file__).parents[1] / "contract" / "released"


@pytest.fixture
def folder(text_model, tmp_path):
    return shutil.copytree(text_model, tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    tiny.write_json(path, json.loads(path.read_text()) | changes)


def forget_models():
    _loading._load.cache_clear()
    _backbone._KEPT.clear()


def test_weights_in_a_pickle_are_not_read(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValueError, match=r"no model\.safetensors"):
        Pretrained(folder).fit(["a"])
    index = {"weight_map": {"w": str(folder / "pytorch_model.bin")}}
    tiny.write_json(folder / "model.safetensors.index.json", index)
    with pytest.raises(ValueError, match="which is not read"):
        Pretrained(folder).fit(["a"])


def test_a_models_own_code_is_not_run(folder, tmp_path):
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit_config(folder, auto_map={"AutoConfig": "own.C", "AutoModel": "own.M"})
    assert Pretrained(folder).fit_transform(["a"]).shape == (1, 16)
    edit_config(folder, model_type="own")
    with pytest.raises(ValueError, match="no code that comes with a model"):
        Pretrained(folder).fit(["a"])
    assert not (tmp_path / "ran").exists()


def test_other_files_of_the_folder_are_not_saved(folder):
    (folder / "patients.json").write_text('"a secret"')
    assert b"a secret" not in pickle.dumps(Pretrained(folder).fit(["a"]))


def test_missing_weights_are_not_made_up(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["encoder.layer.0.output.dense.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(ValueError, match="lacks 1 weights"):
        Pretrained(folder).fit(["a"])


def test_a_folder_without_a_model_or_a_tokenizer_is_named(folder, tmp_path):
    with pytest.raises(ValueError, match=r"no config\.json"):
        Pretrained(tmp_path).fit(["a"])
    for path in folder.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(ValueError, match="has no tokenizer"):
        Pretrained(folder).fit(["a"])


def test_a_missing_extra_is_named(text_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[pretrained\]"'):
        Pretrained(text_model).fit(["a"])


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [(404, ValueError, "Check the name"), (None, ConnectionError, "cannot be reached")],
)
def test_an_unknown_name_is_told_from_no_network(monkeypatch, status, error, message):
    def download(*args, **kwargs):
        cause = OSError()
        cause.response = status and type("Response", (), {"status_code": status})
        raise LocalEntryNotFoundError("not found") from cause

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    with pytest.raises(error, match=message):
        Pretrained("owner/model").fit(["a"])


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_search_loads_the_model_once(text_model, monkeypatch, passes, n_jobs):
    loads, load = [], _loading._model
    monkeypatch.setattr(_loading, "_model", lambda *a: loads.append(1) or load(*a))
    forget_models()
    model = PMHRobustClassifier(encoder=Pretrained(text_model), max_epochs=2)
    search = GridSearchCV(model, {"strength": [0, 1]}, cv=2, n_jobs=n_jobs)
    with joblib.parallel_config("threading"):
        search.set_params(error_score="raise").fit(*tiny.texts())
    assert len(loads) == 1
    if n_jobs == 1:  # a blank text, the two halves, and all rows
        assert passes == [1, 30, 30, 60]


def test_loading_leaves_global_state_alone(image_model):
    def state():
        settings = hf.logging.get_verbosity(), hf.logging.is_progress_bar_enabled()
        return torch.get_rng_state().tolist(), settings

    forget_models()
    before = state()
    Pretrained(image_model, **tiny.DIGITS).fit(tiny.images(3)[0])
    assert state() == before


@pytest.mark.slow
def test_a_saved_model_needs_no_folder_or_network_and_holds_no_row(folder, tmp_path):
    saved = model, new, expected = tiny.saved_model(folder)
    assert model.pretrained_.tuned_
    shutil.rmtree(folder)
    joblib.dump(saved, tmp_path / "model.joblib")
    X = tiny.needles(400)[0]
    contents = (tmp_path / "model.joblib").read_bytes()
    assert X[0].encode() not in contents
    assert model.pretrained_.transform(X)[0].tobytes() not in contents
    code = (
        "import joblib, numpy as np, sys\n"
        "model, X, expected = joblib.load(sys.argv[1], mmap_mode='r')\n"
        "assert np.allclose(model.predict_proba(X), expected, atol=1e-5)"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    command = [sys.executable, "-c", code, tmp_path / "model.joblib"]
    subprocess.run(command, env=offline, check=True)

    forget_models()
    data = skops.io.dumps(model)
    loaded = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert_allclose(loaded.predict_proba(new), expected, atol=1e-5)


def test_released_models_predict_the_same():
    paths = sorted(RELEASED.glob("format_*/pretrained/*.joblib"))
    assert paths
    for model, X, expected in map(joblib.load, paths):
        assert_allclose(model.predict_proba(X), expected, atol=1e-4)


def test_a_saved_file_cannot_write_outside_its_folder(text_model):
    model = Pretrained(text_model).fit(["a"])
    contents = model._files_["contents"] | {"1_/../../config.json": np.zeros(1, "u1")}
    model._files_ = {"name": "changed", "digest": "other", "contents": contents}
    with pytest.raises(ValueError, match="which is not read"):
        model.transform(["a"])
