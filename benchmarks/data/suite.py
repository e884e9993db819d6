"""The sets on which predictions are compared, and their splits.

The suite is the tables, the raw tables (with text and empty cells) and the spectra.
"""

from typing import NamedTuple

import numpy as np

from . import frame, labelled, load

MAX_TRAINING_ROWS = 1400
# A smaller set is split three times, and a larger one once.
FEW_ROWS = 500

_SUITE = {
    ("tables", "classes"): "alzheimer_csf cell_segmentation german_credit hpc_jobs "
    "ionosphere leaf_flavia marketing_income orange_juice phoneme soybean splice vowel",
    ("tables", "numbers"): "abalone ames body_weight communities_crime cpu_activity "
    "diamonds fish_toxicity power_plant real_estate skillcraft",
    ("raw tables", "classes"): "raw_chile_vote raw_math_placement",
    ("raw tables", "numbers"): "raw_births raw_star_math",
    ("spectra", "classes"): "ecg200 mir_strawberry osu_leaf",
    ("spectra", "numbers"): "nir_biscuit_sucrose nir_mash_glucose nir_tecator_fat",
}
RAW_TARGETS = {
    "suite/raw_chile_vote": "vote",
    "suite/raw_math_placement": "CourseSuccess",
    "suite/raw_births": "weight",
    "suite/raw_star_math": "math1",
}


class Split(NamedTuple):
    X: np.ndarray
    X_test: np.ndarray
    y: np.ndarray
    y_test: np.ndarray


class Problem(NamedTuple):
    name: str
    kind: str
    task: str

    @property
    def are_classes(self):
        return self.task == "classes"

    def _read(self):
        """Return X, y, and the groups of related rows if there are any."""
        if self.kind == "raw tables":
            X = frame(self.name)
            return X, X.pop(RAW_TARGETS[self.name]).to_numpy(), None
        if self not in SUITE:
            return *labelled(self.name), None
        data = load(self.name)
        return data["X"], data["y"], data.get("group")

    def splits(self):
        """Yield the splits. The rows of a group stay on one side."""
        X, y, groups = self._read()
        y = np.unique(y, return_inverse=True)[1] if self.are_classes else y * 1.0
        rows = getattr(X, "iloc", X)
        for seed in range(3 if len(y) < FEW_ROWS else 1):
            train, test = _divide(len(y), groups, np.random.default_rng(seed))
            yield Split(rows[train], rows[test], y[train], y[test])


def _divide(n_rows, groups, rng):
    if groups is None:
        size = min(MAX_TRAINING_ROWS, int(0.7 * n_rows))
        return np.split(rng.permutation(n_rows), [size])
    distinct = rng.permutation(np.unique(groups))
    held_out = np.isin(groups, distinct[: round(0.3 * len(distinct))])
    return rng.permutation(np.flatnonzero(~held_out)), np.flatnonzero(held_out)


SUITE = [
    Problem(f"suite/{name}", kind, task)
    for (kind, task), names in _SUITE.items()
    for name in names.split()
]
WIDE = [
    Problem("fashion10k", "pixels", "classes"),
    Problem("agnews", "embedded", "classes"),
    Problem("agnews:words", "word counts", "classes"),
    Problem("pbmc_3protocols", "cells", "classes"),
]
