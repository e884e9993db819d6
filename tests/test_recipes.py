"""The manual's recipes, each run as it stands on the inputs that it names."""

import re
import textwrap
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

PAGE = Path(__file__).parents[1] / "doc" / "guide" / "recipes.rst"
TABLE, TEXTS, CELLS = map(
    textwrap.dedent,
    re.findall(r"code-block:: python\n\n(.*?)(?:\n(?=\S)|\Z)", PAGE.read_text(), re.S),
)


def run(code, **inputs):
    exec(code, inputs)
    return SimpleNamespace(**inputs)


def test_a_table_with_text_and_empty_cells_gives_named_features():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("noise")
    frame["dose"], frame["site"] = rng.normal(size=300), rng.choice(list("abc"), 300)
    y = frame["dose"] + 2 * (frame["site"] == "b") > 1
    frame = frame.mask(rng.random(frame.shape) < 0.03)
    result = run(TABLE, frame=frame, y=y)
    assert len(result.features) == 5
    assert {"dose", "site_b"} <= set(result.features)
    assert result.model.score(frame, y) > 0.9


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
def test_the_recipes_on_real_data(data_dir, dataset):
    frame = pd.read_csv(data_dir / "credit_scoring.csv.gz")
    y = frame.pop("Status")
    assert "Seniority" in run(TABLE, frame=frame, y=y).features
    news = dataset("agnews")
    names = run(TEXTS, embeddings=news["X"], texts=news["text"]).names
    assert any("oil" in name or "stocks" in name for name in names.values())
