"""Real models by name, against simple models on their frozen features."""

from functools import partial

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import sklearn_rep as rep
from sklearn_rep import Pretrained
from sklearn_rep.augmentations import typos

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def available(model, X):
    try:
        return model.fit(X)
    except ConnectionError:
        pytest.skip(f"needs {model.model} from the Hugging Face hub")


def test_minilm_gives_the_similarities_of_its_sentences():
    texts = ["I lost my card.", "My card has gone missing.", "Bake it for an hour."]
    features = available(Pretrained(MINILM), texts).transform(texts)
    same, similar, other = features @ features[0]
    assert same == pytest.approx(1, abs=1e-5)
    assert similar > 0.7 > 0.2 > other


def test_minilm_gives_the_embeddings_of_its_own_library(dataset):
    data = dataset("banking77")
    features = available(Pretrained(MINILM), ["a"]).transform(data["text"][::30])
    np.testing.assert_allclose(features, data["X"][::30], atol=5e-4)


def test_pmh_gains_on_questions_with_and_without_typos(dataset):
    data = dataset("suite/text_trec_questions")
    rows = np.random.default_rng(0).permutation(len(data["y"]))
    X, y = data["text"][rows], data["y"][rows]
    encode = available(Pretrained(MINILM), X).transform
    peer = LogisticRegression(C=10).fit(encode(X[:300]), y[:300])
    change = partial(typos, rate=0.15)
    model = rep.PMHRobustClassifier(
        rep.D3Augmentation([change]), encoder=Pretrained(MINILM), random_state=0
    ).fit(X[:300], y[:300])
    assert model.pretrained_.tuned_
    for new in (X[-600:], change(X[-600:], 0)):
        assert model.score(new, y[-600:]) > peer.score(encode(new), y[-600:]) + 0.04


def test_ddcl_finds_the_kinds_of_photographs(dataset):
    data = dataset("cifar10_5k")
    rows = np.flatnonzero(np.isin(data["y"], [1, 6, 8]))[:90]
    X, y = data["X"][rows], data["y"][rows]
    layout = {"input_shape": (3, 32, 32), "channels_last": True}
    available(Pretrained("facebook/dinov2-small", **layout), X)
    encoder = Pretrained("facebook/dinov2-small")
    labels = rep.DDCLClusterer(
        3, encoder=encoder, random_state=0, **layout
    ).fit_predict(X)
    on_pixels = KMeans(3, random_state=0).fit_predict(X.astype(float))
    assert adjusted_rand_score(y, labels) > 0.7 > adjusted_rand_score(y, on_pixels)


def test_d4_adapts_whisper_to_a_new_speaker(dataset):
    data = dataset("spoken_digits")
    X, y, new = data["X"], data["y"], data["domain"] == 3
    encoder = Pretrained("openai/whisper-tiny", sampling_rate=8000, tune=False)
    features = scale(available(encoder, X).transform(X).astype(float))
    peer = LogisticRegression(C=0.1, max_iter=300).fit(features[~new], y[~new])
    model = rep.PMHRobustClassifier("D4", encoder=encoder, random_state=0)
    model.fit(X, np.where(new, 0, y), np.where(new, -1, data["domain"].astype(int)))
    assert model.score(X[new], y[new]) > peer.score(features[new], y[new]) + 0.03
