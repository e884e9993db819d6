"""The real data sets: where they come from, and how the benchmarks read them."""

from ._store import FOLDER, MissingData, arrays, frame, labelled, load, path, tfidf

__all__ = [
    "FOLDER",
    "MissingData",
    "arrays",
    "frame",
    "labelled",
    "load",
    "path",
    "tfidf",
]
