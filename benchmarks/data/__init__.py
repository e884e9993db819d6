"""Fetches the data sets, or checks those in a folder, and names the missing ones."""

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
