"""What the benchmarks share: clocks, memory, tables and the command line."""

import argparse
import multiprocessing
import os
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from tabulate import tabulate

from .data import MissingData

# Peers built on numba would take every core, and leave torch with as many threads.
os.environ.setdefault("NUMBA_NUM_THREADS", str(torch.get_num_threads()))


def timed(function, *args, **kwargs):
    """Return a call's result and its seconds.

    With OMP_NUM_THREADS=1 these are CPU seconds, which other load hardly moves.
    """
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    result = function(*args, **kwargs)
    return result, clock() - start


def best_of_three(function, *args):
    """Return a call's result, and its least time."""
    return min((timed(function, *args) for _ in range(3)), key=lambda run: run[1])


def peak_gb():
    """Return this process's peak resident memory, mapped pages included (Linux)."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def in_new_process(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def with_mean(rows, n_first=None):
    """Add a row with the mean of the numbers in the first rows."""
    keys = [key for key, value in rows[0].items() if not isinstance(value, str)]
    mean = {key: np.mean([row[key] for row in rows[:n_first]]) for key in keys}
    n_first = n_first or len(rows)
    return [*rows[:n_first], {"data": "mean", **mean}, *rows[n_first:]]


def table(rows):
    """Print a list of dicts as a reST table."""
    print(tabulate(rows, "keys", "rst", floatfmt=".3f"), end="\n\n", flush=True)


def run_each(jobs):
    """Call each function of a dict, then exit with those that lacked something."""
    lacking = []
    for name, job in jobs.items():
        try:
            job()
        except (MissingData, ModuleNotFoundError) as reason:
            lacking.append(f"  {name}: {reason}")
    if lacking:
        raise SystemExit(
            "\n".join(["Not run, for lack of data or a package:", *lacking])
        )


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

    def run(name):
        print(f"## {name}: {(by_name[name].__doc__ or '').strip()}\n", flush=True)
        by_name[name]()

    run_each({name: partial(run, name) for name in names})
