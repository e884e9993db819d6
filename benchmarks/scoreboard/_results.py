"""The stored rows of the scoreboard: one for each task, set and model."""

import csv
import platform
import re
from pathlib import Path

import torch

from . import _supervised, _unsupervised

FILE = Path(__file__).with_name("results.csv")
KEY = "task", "set", "model"
COLUMNS = *KEY, "score", "seconds", "machine"


def planned():
    """Return the function that measures each row, by the row's key."""
    return dict([*_supervised.rows(), *_unsupervised.rows()])


def _machine():
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    processor = found[1] if found else platform.processor()
    return f"{processor}, {torch.get_num_threads()} thread(s)"


def read(file):
    """Return the stored rows by their keys."""
    if not file.exists():
        return {}
    with file.open(newline="") as lines:
        return {tuple(map(row.get, KEY)): row for row in csv.DictReader(lines)}


def store(file, key, score, seconds):
    """Add or replace one row, and keep the others as they are."""
    values = *key, f"{score:.5g}", f"{seconds:.2f}", _machine()
    rows = read(file) | {key: dict(zip(COLUMNS, values, strict=True))}
    draft = file.with_suffix(".part")
    with draft.open("w", newline="") as lines:
        writer = csv.DictWriter(lines, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[key] for key in sorted(rows))
    draft.replace(file)
