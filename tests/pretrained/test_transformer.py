"""`Pretrained` alone: its features, and the forms that its input may have."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import transformers as hf
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import save_file
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from sklearn_rep import Pretrained
from sklearn_rep._core._pretrained import _backbone
from sklearn_rep.exceptions import IgnoredParameterWarning

from . import tiny

WORDS = ["ab", "a longer text", "cde", "ab"]


@torch.no_grad()
def tokens_of(folder, text):
    model = hf.AutoModel.from_pretrained(folder)
    return model(**tiny.tokenizer()(text, return_tensors="pt"))[0][0].numpy()


def test_a_text_is_the_mean_of_its_tokens_whatever_its_batch(text_model):
    expected = [tokens_of(text_model, text).mean(axis=0) for text in WORDS]
    assert_allclose(Pretrained(text_model).fit_transform(WORDS), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True}, lambda h: h[0]),
        ({"pooling_mode_max_tokens": True}, lambda h: h.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda h: h[-1]),
        (
            {"pooling_mode_weightedmean_tokens": True},
            lambda h: np.average(h, axis=0, weights=1 + np.arange(len(h))),
        ),
    ],
)
def test_the_steps_of_a_sentence_model_are_followed(text_model, tmp_path, config, pool):
    folder = shutil.copytree(text_model, tmp_path / "model")
    paths = {"Transformer": "", "Pooling": "1_P", "Dense": "2_D", "Normalize": "3_N"}
    steps = [{"type": f"models.{kind}", "path": path} for kind, path in paths.items()]
    weight = np.random.default_rng(0).normal(size=(3, 16)).astype(np.float32)
    tiny.write_json(folder / "modules.json", steps)
    tiny.write_json(folder / "1_P/config.json", config)
    tiny.write_json(folder / "2_D/config.json", {"activation_function": "nn.Tanh"})
    save_file({"linear.weight": weight}, folder / "2_D/model.safetensors")
    expected = np.tanh([weight @ pool(tokens_of(text_model, t)) for t in WORDS])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(Pretrained(folder).fit_transform(WORDS), expected, atol=1e-4)


@pytest.mark.parametrize(
    "form",
    [tuple, np.array, pd.Series, pl.Series, pd.Categorical, pd.DataFrame, pl.DataFrame],
)
def test_texts_may_come_in_any_container(text_model, form):
    model = Pretrained(text_model)
    assert_array_equal(model.fit_transform(form(WORDS)), model.fit_transform(WORDS))


@pytest.mark.parametrize(
    "X",
    [
        ["ab", None],
        ["ab", np.nan],
        pd.Series(["ab", pd.NA], dtype="string"),
        pl.Series(["ab", None]),
        np.ma.array(["ab", "cd"], mask=[False, True]),
    ],
)
def test_a_missing_text_is_an_empty_one(text_model, X):
    model = Pretrained(text_model).fit(WORDS)
    assert_array_equal(model.transform(X), model.transform(["ab", ""]))


def test_overlong_broken_and_numeric_texts_are_read(text_model):
    model = Pretrained(text_model).fit(WORDS)
    odd = model.transform(["a " * 10**6, "a\udcff", 42])
    plain = model.transform(["a " * (tiny.MAX_TOKENS - 2), "a?", "42"])
    assert_allclose(odd, plain, atol=1e-6)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("one text", "must be a list"),
        ([], "must be a list"),
        ([["a", "b"]], "ColumnTransformer"),
        ([1.0, 2.0], "type float"),
        ([b"ab", "cd"], "type bytes"),
    ],
)
def test_what_is_no_list_of_texts_is_refused(text_model, X, message):
    with pytest.raises(ValueError, match=message):
        Pretrained(text_model).fit(X)


@pytest.mark.parametrize("column", ["note", ["note"]])
def test_it_takes_a_column_of_a_table(text_model, column):
    frame = pd.DataFrame({"note": WORDS, "age": range(4)}, index=[7, 5, 3, 1])
    steps = [("text", Pretrained(text_model), column)]
    columns = ColumnTransformer(steps, remainder="passthrough")
    result = columns.set_output(transform="pandas").fit_transform(frame)
    assert list(result.index) == [7, 5, 3, 1]
    assert list(result.columns) == list(columns.get_feature_names_out())
    assert list(result.columns[-2:]) == ["text__pretrained15", "remainder__age"]


@torch.no_grad()
def test_images_get_the_models_own_preprocessing(image_model):
    pictures = np.random.default_rng(0).integers(256, size=(9, 5, 7, 3), dtype=np.uint8)
    processor = hf.ViTImageProcessorPil.from_pretrained(image_model)
    reference = hf.ViTForImageClassification.from_pretrained(image_model).vit
    expected = reference(**processor(list(pictures), return_tensors="pt"))[0][:, 0]
    last = Pretrained(image_model, input_shape=(3, 5, 7), channels_last=True)
    assert_allclose(last.fit_transform(pictures.reshape(9, -1)), expected, atol=1e-5)
    first = Pretrained(image_model, input_shape=(3, 5, 7))
    rows = pictures.transpose(0, 3, 1, 2).reshape(9, -1)
    assert_allclose(first.fit_transform(rows), expected, atol=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X / 255,
        lambda X: X.astype(np.float16),
        lambda X: X.astype(np.uint16) * 257,
        lambda X: X.tolist(),
        sparse.csr_array,
        torch.tensor,
        pd.DataFrame,
    ],
)
def test_pixels_may_have_any_usual_form(image_model, form):
    X, model = tiny.images(6)[0], Pretrained(image_model, **tiny.DIGITS)
    assert_array_equal(model.fit_transform(form(X)), model.fit_transform(X))


@pytest.mark.parametrize(
    ("shape", "change", "message"),
    [
        (None, np.asarray, "needs input_shape"),
        ((1, 8, 9), np.asarray, "product of 64"),
        ((4, 4, 4), np.asarray, "3 channel"),
        ((1, 8, 8), lambda X: X - 128.0, "Leave them unscaled"),
        ((1, 8, 8), lambda X: np.where(X, X, np.nan), "NaN"),
        ((1, 8, 8), lambda X: X.reshape(-1, 8, 8), "reshape"),
    ],
)
def test_what_is_no_image_is_refused(image_model, shape, change, message):
    with pytest.raises(ValueError, match=message):
        Pretrained(image_model, input_shape=shape).fit(change(tiny.images(6)[0]))


@pytest.mark.parametrize("name", ["wav2vec2", "whisper"])
@torch.no_grad()
def test_a_whole_second_gets_the_models_own_features(request, name):
    folder = request.getfixturevalue(name)
    X = np.random.default_rng(0).uniform(-1, 1, (2, 16000))
    processor = hf.AutoFeatureExtractor.from_pretrained(folder)
    model = hf.AutoModel.from_pretrained(folder)
    encoder = model.encoder if name == "whisper" else model
    inputs = processor(list(X), sampling_rate=16000, return_tensors="pt")
    features = Pretrained(folder, sampling_rate=16000).fit_transform(X)
    assert_allclose(features, encoder(**inputs)[0].mean(dim=1), atol=1e-4)


@pytest.mark.parametrize("name", ["wav2vec2", "whisper"])
def test_a_recording_does_not_depend_on_its_padding_or_format(request, name):
    model = Pretrained(request.getfixturevalue(name), sampling_rate=8000)
    X = tiny.tones(3)[0]
    expected = model.fit_transform(X)
    ragged = [X[0, :1600], np.pad(X[1], (0, 999)), X[2], np.zeros(1)]
    assert_allclose(model.fit_transform(ragged)[:3], expected, atol=1e-5)
    assert_allclose(model.fit_transform(X / 2**15), expected, atol=1e-5)


def test_a_recording_is_resampled_to_the_models_rate(wav2vec2):
    def features(rate, claimed):
        model = Pretrained(wav2vec2, sampling_rate=claimed)
        return model.fit_transform(tiny.tones(3, rate)[0])

    right = np.abs(features(8000, 8000) - features(16000, 16000)).max()
    assert right < np.abs(features(8000, 16000) - features(16000, 16000)).max() / 10
    with pytest.raises(ValueError, match="needs sampling_rate"):
        features(8000, None)


def test_a_parameter_of_another_kind_of_model_is_named(text_model):
    with pytest.warns(IgnoredParameterWarning, match="sampling_rate has no effect"):
        Pretrained(text_model, sampling_rate=8000).fit(WORDS)


def test_a_fit_owes_nothing_to_later_changes(text_model, tmp_path):
    folder = shutil.copytree(text_model, tmp_path / "model")
    model = Pretrained(folder)
    with pytest.raises(NotFittedError):
        model.transform(WORDS)
    expected = model.fit_transform(WORDS).copy()
    model.transform(WORDS)[:] = 0
    shutil.rmtree(folder)
    model.set_params(model=Path("elsewhere"), input_shape=(1, 1, 1))
    assert_array_equal(model.transform(WORDS), expected)


def test_only_long_work_shows_progress(text_model, passes, capsys, monkeypatch):
    capsys.readouterr()
    Pretrained(text_model).fit_transform(["quick"])
    monkeypatch.setattr(_backbone, "_PROGRESS_DELAY", 0)
    Pretrained(text_model, verbose=False).fit_transform(["silent"])
    assert capsys.readouterr().err == ""
    Pretrained(text_model).fit_transform(WORDS)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
    ],
)
def test_scikit_learns_checks_that_need_no_table(text_model, check):
    check("Pretrained", Pretrained(text_model))
