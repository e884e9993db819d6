"""What the benchmarks share: data, clocks, tables and the command line."""

import argparse
import os
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from tabulate import tabulate

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# Peers built on numba would take every core, and leave torch with as many threads.
os.environ.setdefault("NUMBA_NUM_THREADS", str(torch.get_num_threads()))


def load(name):
    """Return the arrays of a real data set, with X as float64."""
    if not DATA.is_dir():
        raise SystemExit("This case needs the real data sets in ../shared/data.")
    arrays = dict(np.load(DATA / f"{name}.npz"))
    return arrays | {"X": arrays["X"].astype(np.float64)}


def tfidf(name):
    """Return the TF-IDF of a data set's text, and its classes."""
    arrays = load(name)
    return TfidfVectorizer(min_df=2).fit_transform(arrays["text"]), arrays["y"]


def timed(function, *args, **kwargs):
    """Return a call's result and its seconds.

    With OMP_NUM_THREADS=1 these are CPU seconds, which other load hardly moves.
    """
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    result = function(*args, **kwargs)
    return result, clock() - start


def table(rows):
    """Print a list of dicts as a reST table."""
    print(tabulate(rows, "keys", "rst", floatfmt=".3f"), end="\n\n", flush=True)


def main(*cases):
    """Run the functions named on the command line, or all of them."""
    by_name = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", help=", ".join(by_name))
    names = parser.parse_args().cases or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {list(by_name)}")
    versions = ", ".join(f"{p} {version(p)}" for p in ("torch", "scikit-learn"))
    print(f"{versions}; {torch.get_num_threads()} of {os.cpu_count()} threads\n")
    for name in names:
        print(f"## {name}: {(by_name[name].__doc__ or '').strip()}\n", flush=True)
        by_name[name]()
