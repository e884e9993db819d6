"""Finding a set's file, fetching it if need be, and reading it."""

import gzip
import io
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer

from ._checksums import differences
from ._origins import home, write
from ._sources import SOURCES, UNTRIED

# The variable that names a folder to read from. New processes inherit it.
FOLDER = "SKLEARN_REP_DATA"


class MissingData(Exception):
    """A set could not be had. The message names it and gives the reason."""


def _as_bytes(built):
    if isinstance(built, pd.DataFrame):
        return gzip.compress(built.to_csv(index=False).encode())
    if isinstance(built, dict):
        np.savez_compressed(file := io.BytesIO(), **built)
        return file.getvalue()
    return built


def _fetch(name, file):
    source = SOURCES[name]
    origin = source.origin.label + ", an untried source" * (name in UNTRIED)
    print(f"Fetching {name} from {origin}.", file=sys.stderr, flush=True)
    try:
        write(file, _as_bytes(source.recipe(source.origin)))
    except Exception as error:  # The network, a package or the format may be at fault.
        raise MissingData(f"{name}, from {origin}: {error!r}") from error
    if differences(name, file):
        print(f"{name} is not the copy that the manual measured.", file=sys.stderr)


def path(name):
    """Return the file of a set: in the user's folder, or else a fetched one."""
    named = os.environ.get(FOLDER)
    file = Path(named or home()) / (name + SOURCES[name].suffix)
    if not file.exists():
        if named:
            raise MissingData(f"{name}: there is no file {file}")
        _fetch(name, file)
    return file


def arrays(name):
    """Return the arrays of a set as they are stored."""
    return dict(np.load(path(name)))


def frame(name):
    """Return a raw table."""
    return pd.read_csv(path(name))


def load(name):
    """Return the arrays of a set, with X as float64."""
    found = arrays(name)
    return found | {"X": found["X"].astype(np.float64)}


def tfidf(name):
    """Return the TF-IDF of a set's text, and its classes."""
    found = arrays(name)
    return TfidfVectorizer(min_df=2).fit_transform(found["text"]), found["y"]


def labelled(name):
    """Return X and the classes of a set, which may be one of scikit-learn's.

    "NAME:words" gives the TF-IDF as X, and "NAME:KEY" takes that array as the classes.
    Speech comes as its log spectrum.
    """
    name, _, part = name.partition(":")
    if loader := getattr(datasets, f"load_{name}", None):
        return loader(return_X_y=True)
    if part == "words":
        return tfidf(name)
    found = load(name)
    X = found["X"]
    if name == "spoken_digits":
        X = np.log(signal.welch(X, nperseg=256)[1])
    return X, np.unique(found[part or "y"], return_inverse=True)[1]
