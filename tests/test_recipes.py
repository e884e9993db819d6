"""The manual's recipes, each run as it stands on the inputs that it names."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

from .manual import python_blocks

TEXTS, CELLS = python_blocks(Path(__file__).parents[1] / "doc/guide/recipes.rst")


def run(code, **inputs):
    exec(code, inputs)
    return SimpleNamespace(**inputs)


def test_embeddings_give_named_clusters():
    rng, topic = np.random.default_rng(0), np.arange(300) % 3
    words = "card lost stolen", "refund money missing", "exchange rate euro"
    texts = [f"please help the {words[t]} today" for t in topic]
    embeddings = normalize(rng.normal(size=(3, 96))[topic] + rng.normal(size=(300, 96)))
    result = run(TEXTS, embeddings=embeddings, texts=texts)
    assert len(result.names) == 3
    for label, expected in zip(result.labels, words, strict=False):
        assert set(result.names[label].split(", ")) == set(expected.split())


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_batches_of_cells_are_mixed_and_their_types_kept(container):
    rng, kind, batch = np.random.default_rng(0), np.arange(600) % 3, np.arange(600) % 2
    rates = np.exp(rng.normal(size=(3, 200))[kind] + rng.normal(size=(2, 200))[batch])
    adata = SimpleNamespace(
        X=container(np.log1p(rng.poisson(rates))),
        obs=pd.DataFrame({"batch": pd.Categorical.from_codes(batch, ["v2", "v3"])}),
        obsm={},
    )
    before = run(CELLS, adata=adata).scores
    after = adata.obsm["X_d4"]
    assert silhouette_score(after, batch) < 0.1 < 0.2 < silhouette_score(before, batch)
    assert silhouette_score(after, kind) > silhouette_score(before, kind)


@pytest.mark.slow
def test_clusters_of_real_news_are_named(dataset):
    news = dataset("agnews")
    names = run(TEXTS, embeddings=news["X"], texts=news["text"]).names
    assert any("oil" in name or "stocks" in name for name in names.values())
