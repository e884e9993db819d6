"""Tables as they come: what the built-in encoding costs, and what it is worth."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    RobustScaler,
    TargetEncoder,
)

import sklearn_rep as rep
from sklearn_rep import _core

from .._common import main, table, timed


def mixed_frame(n_rows):
    """16 numbers, half with gaps; 8 texts, 2 of many levels; 4 flags; 2 dates."""
    rng = np.random.default_rng(0)
    columns = {f"x{j}": rng.normal(0, 10.0**j / 1e6, n_rows) for j in range(16)}
    for j in range(8):
        columns[f"x{j}"][rng.random(n_rows) < 0.1] = np.nan
    for j, n_levels in enumerate([3, 4, 5, 8, 12, 20, 1000, 20_000]):
        names = np.array([f"level {i}" for i in range(n_levels)], dtype=object)
        codes = rng.integers(n_levels, size=n_rows)
        columns[f"text{j}" if j < 6 else f"many{j}"] = names[codes]
    y = columns["x8"] / 100 + codes % 2 > 0.5
    columns |= {f"flag{j}": rng.random(n_rows) < 0.3 for j in range(4)}
    for j in range(2):
        seconds = rng.integers(1.5e9, 1.7e9, n_rows)
        columns[f"date{j}"] = seconds.astype("datetime64[s]")
    return pd.DataFrame(columns), y.astype(int)


def date_columns(dates):
    seconds = dates.to_numpy("datetime64[s]").astype(float)
    angles = [2 * np.pi * seconds / days / 86_400 for days in (1, 7, 365.2425)]
    return np.hstack([seconds, *map(np.sin, angles), *map(np.cos, angles)])


def same_steps():
    """The steps of our encoding, from scikit-learn."""
    numbers = make_pipeline(
        SimpleImputer(strategy="median", add_indicator=True), RobustScaler()
    )
    return make_column_transformer(
        (numbers, make_column_selector("^x")),
        (OneHotEncoder(sparse_output=False), make_column_selector("^text")),
        (TargetEncoder(), make_column_selector("^many")),
        (FunctionTransformer(np.float64), make_column_selector("^flag")),
        (FunctionTransformer(date_columns), make_column_selector("^date")),
    )


def our_steps(X, y):
    model = rep.DeepLDATransformer()
    X, y = _core.check_fit_input(model, X, y)
    return model._fit_table(X, _core.Target.of(y, are_classes=True))


def million():
    """Preparing 1,000,000 rows of 30 mixed columns. Memory is numpy's peak."""
    X, y = mixed_frame(1_000_000)
    rows = []
    routes = {"ours": our_steps, "ColumnTransformer": same_steps().fit_transform}
    for name, prepare in routes.items():
        matrix, seconds = timed(prepare, X, y)
        width = matrix.shape[1]
        del matrix
        tracemalloc.start()
        prepare(X, y)
        peak = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        rows.append({"route": name, "columns": width, "seconds": seconds, "GB": peak})
    table(rows)


def hashed_words(width):
    """2,000 rows of 20 words, from 5,000 whose use depends on the class."""
    rng = np.random.default_rng(0)
    y = np.arange(2000) % 4
    words = (rng.zipf(1.2, (2000, 20)) + 10 * y[:, None]) % 5000
    columns = rng.choice(width, 5000, replace=False)[words].ravel()
    cells = np.ones(words.size), (np.arange(2000).repeat(20), columns)
    return sparse.csr_array(cells, shape=(2000, width)), y


def empty_columns():
    """Seconds to fit on 2^20 hashed columns, and on those of them that hold a word."""
    warnings.simplefilter("ignore")
    X, y = hashed_words(2**20)
    narrow = X[:, np.unique(X.indices)]
    rows = np.arange(len(y))
    known = {"sample_domain": rows // 4 % 2, "sample_group": rows // 8 * 4 + rows % 4}
    found = []
    for name in rep.__all__:
        kind = getattr(rep, name)
        if not hasattr(kind, "fit") or name == "SigmaTaskEstimator":
            continue
        model = kind(random_state=0)
        is_sigma = isinstance(model, rep.SigmaTaskEstimator)
        target = y + 0.5 if is_regressor(model) else y
        wide, reference = (
            timed(clone(model).fit, A, target, **known if is_sigma else {})[1]
            for A in (X, narrow)
        )
        found.append(
            {"estimator": name, "2^20": wide, f"{narrow.shape[1]:,}": reference}
            | {"ratio": wide / reference}
        )
    table(found)


if __name__ == "__main__":
    main(million, empty_columns)
