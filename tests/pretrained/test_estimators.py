"""`Pretrained` as the encoder or basis of each method."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import scale
from sklearn.utils import estimator_html_repr

import sklearn_rep as rep
from sklearn_rep import Pretrained
from sklearn_rep.augmentations import typos
from sklearn_rep.pmh import compare_arms, drift

from ..contract.cases import assert_same, is_supervised, outputs, over
from . import tiny

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn_rep.exceptions.IgnoredParameterWarning"
)

ESTIMATORS = {
    type(estimator).__name__: estimator
    for estimator in (
        rep.DDCLClusterer(3, max_epochs=3),
        rep.KernelVICRegEmbedder(max_epochs=2),
        rep.DeepLDATransformer(encoder="mlp", max_epochs=20),
        rep.PMHRobustClassifier(max_epochs=20),
        rep.PMHRobustRegressor(max_epochs=20),
        rep.CRVarProClassifier(max_iter=0),
        rep.CRVarProRegressor(max_iter=0),
    )
}
PMH = ESTIMATORS["PMHRobustClassifier"]


def behind(model, estimator, **params):
    name = "basis" if hasattr(estimator, "basis") else "encoder"
    return clone(estimator).set_params(random_state=0, **{name: model}, **params)


def on_features(estimator):
    plain = clone(estimator).set_params(random_state=0)
    plain._is_on_features = True  # Kernel VICReg then passes all of them on.
    return plain


def test_kernel_vicreg_passes_the_frozen_features_on(text_model):
    X = tiny.texts()[0]
    settings = {"metric": "euclidean"}
    model = behind(
        Pretrained(text_model), ESTIMATORS["KernelVICRegEmbedder"], **settings
    )
    passed, frozen = model.fit_transform(X)[:, -16:], model.pretrained_.transform(X)
    assert_allclose(scale(passed.astype(float)), scale(frozen.astype(float)), atol=1e-3)


@over(ESTIMATORS)
def test_without_tuning_it_is_the_fit_on_features_that_are_computed_once(
    estimator, text_model, passes
):
    X, y = tiny.texts()
    model = behind(Pretrained(text_model), estimator)
    model.fit_transform(pd.Series(X), y)
    assert passes == [1, len(X)]
    features = Pretrained(text_model).fit_transform(X)
    plain = on_features(estimator).fit(features, y)
    assert_same(outputs(model, X), outputs(plain, features))
    assert model.score(X, y) == pytest.approx(plain.score(features, y))
    assert len(model.get_feature_names_out(["note"])) == model.transform(X).shape[1]
    assert not hasattr(model, "n_features_in_")
    assert "pretrained_" in dir(model)
    assert "Pretrained" in estimator_html_repr(model)
    assert "tuned_" in dir(model.pretrained_)


@over(ESTIMATORS, lambda estimator: hasattr(estimator, "input_shape"))
def test_the_shape_of_images_may_be_the_estimators(estimator, image_model):
    X, y = tiny.images(30)
    own = behind(Pretrained(image_model, **tiny.DIGITS), estimator, max_epochs=1)
    taken = behind(Pretrained(image_model), estimator, max_epochs=1, **tiny.DIGITS)
    assert_same(outputs(taken.fit(X, y), X), outputs(own.fit(X, y), X))
    assert taken.n_features_in_ == 64
    assert taken.encoder.input_shape is None


@pytest.mark.slow
@over(ESTIMATORS, is_supervised)
def test_tuning_is_kept_where_it_gains(estimator, text_model):
    (X, y), (new, truth) = tiny.needles(400), tiny.needles(400, seed=1)
    before = Pretrained(text_model).fit_transform(new)
    frozen = behind(Pretrained(text_model, tune=False), estimator).fit(X, y)
    tuned = behind(Pretrained(text_model), estimator).fit(X, y)
    assert tuned.pretrained_.tuned_
    assert not frozen.pretrained_.tuned_
    assert 1 - tuned.score(new, truth) < 0.7 * (1 - frozen.score(new, truth))
    assert_array_equal(Pretrained(text_model).fit_transform([*new, "a"])[:-1], before)


def test_tuning_is_dropped_where_the_labels_are_noise(text_model):
    X, y = tiny.texts(200)
    y = np.random.default_rng(0).permutation(y)
    tried, frozen = (
        behind(Pretrained(text_model, tune=tune), PMH, max_epochs=2).fit(X, y)
        for tune in (True, False)
    )
    assert not tried.pretrained_.tuned_
    assert_same(outputs(tried, X), outputs(frozen, X))


@pytest.mark.slow
def test_auto_does_not_start_a_tuning_that_it_cannot_afford(text_model, monkeypatch):
    monkeypatch.setattr("sklearn_rep._core._pretrained._tuning._MAX_WORK", 1e6)
    for tune in ("auto", True):
        model = behind(Pretrained(text_model, tune=tune), PMH, max_epochs=1)
        assert model.fit(*tiny.needles(300)).pretrained_.tuned_ == (tune is True)


@pytest.mark.slow
@over(
    ESTIMATORS, lambda e: hasattr(e, "predict_interval") or hasattr(e, "class_weight")
)
def test_a_tuned_model_is_calibrated_on_rows_that_it_has_not_seen(
    estimator, text_model, monkeypatch
):
    """With a fifth of the labels wrong, a long tuning learns many of those by heart."""
    monkeypatch.setattr("sklearn_rep._core._pretrained._tuning._PASSES", 25)
    monkeypatch.setattr(
        "sklearn_rep._core._pretrained._tuning.has_gained", lambda *_: True
    )
    X, y = tiny.needles(3200)  # 120 rows are held out, which tell an accuracy to 0.04.
    y = y ^ (np.random.default_rng(0).random(len(y)) < 0.2)
    model = behind(Pretrained(text_model), estimator).fit(X[:1200], y[:1200])
    new, truth = X[1200:], y[1200:]
    if is_regressor(model):
        low, high = model.predict_interval(new).T
        assert np.mean((low <= truth) & (truth <= high)) > 0.84
    else:
        confidence = model.predict_proba(new).max(axis=1).mean()
        assert confidence == pytest.approx(model.score(new, truth), abs=0.1)


@pytest.mark.parametrize("name", ["CRVarProClassifier", "CRVarProRegressor"])
def test_a_query_set_trains_the_last_block_alone(text_model, name):
    X, y = tiny.needles(40)
    model = behind(Pretrained(text_model), ESTIMATORS[name])
    model.fit(X, y, validation_mask=np.arange(40) < 20)
    frozen = Pretrained(text_model).fit(X)
    before, after = (
        m._backbone().network.state_dict() for m in (frozen, model.pretrained_)
    )
    moved = [key for key in before if not torch.equal(before[key], after[key])]
    assert moved
    assert all(".layer.1." in key for key in moved)


@over(ESTIMATORS, is_supervised)
def test_a_bad_y_is_refused_before_the_model_runs(estimator, text_model, passes):
    X, y = tiny.texts()
    model = behind(Pretrained(text_model), estimator)
    for wrong in (y[1:], np.where(y, y, np.nan), None):
        with pytest.raises(ValueError, match=r"inconsistent|NaN|None"):
            model.fit(X, wrong)
    assert passes == [1]
    with pytest.raises(NotFittedError):
        model.transform(X)


@pytest.mark.slow
def test_tuning_reads_no_label_of_a_row_that_has_none(text_model):
    X, y = tiny.needles(400)
    domain, weights = np.where(np.arange(400) < 350, 0, -1), 1 * (np.arange(400) >= 50)
    other = np.where((domain < 0) | (weights == 0), 1 - y, y)
    first, second = (
        behind(Pretrained(text_model), PMH).fit(X, t, domain, sample_weight=weights)
        for t in (y, other)
    )
    assert first.pretrained_.tuned_
    assert_same(outputs(first, X), outputs(second, X))


def test_deep_lda_takes_unlabelled_texts_and_selects_features(text_model):
    X, y = tiny.texts()
    settings = {"unlabeled": -1, "n_features_to_select": 5}
    model = behind(Pretrained(text_model), ESTIMATORS["DeepLDATransformer"], **settings)
    model.fit(X, np.where(np.arange(60) < 45, y, -1))
    assert (model.get_support().sum(), len(model.get_support())) == (5, 16)
    features = torch.tensor(model.pretrained_.transform(X))
    logits = model.get_network()(features).detach()
    assert_allclose(logits.softmax(dim=1), model.predict_proba(X), atol=1e-4)
    with pytest.raises(ValueError, match="no panel"):
        model.get_panel()


@over(ESTIMATORS, lambda estimator: hasattr(estimator, "partial_fit"))
def test_a_stream_of_texts_goes_on_from_call_to_call(estimator, text_model):
    X = tiny.texts()[0]
    features = Pretrained(text_model).fit(X).transform
    model = behind(Pretrained(text_model), estimator)
    plain = on_features(estimator)
    for part in (X[:40], X[40:]):
        model.partial_fit(part)
        plain.partial_fit(features(part))
    assert_same(outputs(model, X), outputs(plain, features(X)))


@over(ESTIMATORS, lambda estimator: hasattr(estimator, "augmentation"))
def test_views_may_be_changed_texts(estimator, text_model, passes):
    model = behind(Pretrained(text_model), estimator, augmentation=typos)
    model.fit(tiny.texts()[0])
    assert passes == [1] + [60] * 5
    with pytest.raises(ValueError, match="'flip' are not available"):
        model.set_params(augmentation="flip").fit(tiny.texts()[0])


def test_a_warm_start_keeps_the_model_and_another_encoder_drops_it(text_model):
    X, y = tiny.texts()
    model = behind(Pretrained(text_model), PMH, warm_start=True, max_epochs=2)
    first = model.fit(X, y).pretrained_
    assert (model.fit(X, y).pretrained_, model.n_iter_) == (first, 4)
    with pytest.raises(ValueError, match="cannot continue"):
        model.set_params(encoder=Pretrained("owner/another")).fit(X, y)
    model.set_params(encoder="mlp").fit(np.eye(60), y)
    assert (hasattr(model, "pretrained_"), model.n_iter_) == (False, 2)


def with_suffix(texts, suffix=" zzzzzz"):
    return [text[:12] + suffix for text in texts]


@pytest.mark.parametrize(
    "function", [with_suffix, lambda texts, draws: with_suffix(texts)]
)
def test_d3_makes_a_model_resist_a_change_of_text(text_model, function):
    (X, y), (new, truth) = tiny.texts(90), tiny.texts(90, seed=1)
    sigma = rep.D3Augmentation([function])
    robust = behind(Pretrained(text_model), PMH, sigma=sigma).fit(X, y)
    plain = behind(Pretrained(text_model), PMH).fit(X, y)
    changed = with_suffix(new)
    assert robust.score(changed, truth) > plain.score(changed, truth) + 0.05
    assert robust.sigma_.augmentations == [function]
    ours, theirs = (
        drift(m, new, robust.sigma_, linearized=True) for m in (robust, plain)
    )
    assert ours < theirs


@pytest.mark.parametrize(
    ("name", "augmentations"),
    [
        ("text_model", ["typos", "case"]),
        ("image_model", ["shift", "noise", lambda X, rng: X[:, ::-1]]),
        ("wav2vec2", ["noise", "speed"]),
    ],
)
def test_d3_changes_the_inputs_of_each_kind_of_model(request, name, augmentations):
    data, params = {
        "text_model": (tiny.texts, {}),
        "image_model": (tiny.images, tiny.DIGITS),
        "wav2vec2": (tiny.tones, {"sampling_rate": 8000}),
    }[name]
    encoder = Pretrained(request.getfixturevalue(name), **params)
    model = behind(encoder, PMH, sigma=rep.D3Augmentation(augmentations), max_epochs=1)
    covariance = model.fit(*data(24)).sigma_.get_covariance()
    assert covariance.shape == (16, 16)
    assert covariance.trace() > 0


@pytest.mark.parametrize(
    ("augmentation", "message"),
    [
        ("noise", r"among \['typos', 'case'\]"),
        (lambda texts: texts[1:], "a text for each text"),
        (lambda texts: texts[0], "result of the augmentation"),
    ],
)
def test_a_wrong_augmentation_is_named_before_the_model_runs(
    text_model, passes, augmentation, message
):
    model = behind(Pretrained(text_model), PMH, sigma=rep.D3Augmentation(augmentation))
    with pytest.raises(ValueError, match=message):
        model.fit(*tiny.texts())
    assert passes == [1]


@pytest.mark.slow
@pytest.mark.parametrize("sigma", ["D1", "D4", "D7"])
def test_sigma_and_the_arms_are_about_the_features(text_model, sigma):
    X, y = tiny.texts(30)
    X, y, new = X + with_suffix(X), np.tile(y, 2), tiny.texts(30, seed=1)
    known = {"sample_domain": np.arange(60) // 30, "sample_group": np.arange(60) % 30}
    model = behind(Pretrained(text_model), PMH, sigma=sigma, max_epochs=3)
    arms = compare_arms(model, X, y, *new, with_suffix(new[0]), **known)
    assert arms["linearized_drift"][1] < arms["linearized_drift"][0]
    assert (arms["tdi"] > 0).all()
    features = Pretrained(text_model).fit_transform(X)
    plain = clone(model).set_params(encoder="mlp").fit(features, y, **known)
    found = model.fit(X, y, **known).sigma_
    assert_allclose(found.get_covariance(), plain.sigma_.get_covariance())


@pytest.mark.filterwarnings("ignore:y has 1 cell")
@pytest.mark.parametrize(("codes", "n_targets"), [("auto", 19), (np.nan, 20)])
def test_tuning_reads_y_as_missing_values_says(codes, n_targets):
    model = rep.CRVarProRegressor(missing_values=codes)
    assert len(model._labels(20, {"y": np.r_[:19, -9999.0]}).y) == n_targets
