"""What the benchmarks of PMH share: tables, and the peers that do not adapt."""

import os
import warnings
from collections import defaultdict

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV, RidgeCV

from sklearn_rep import PMHRobustClassifier

from .._common import table
from .._peers import shrinkage_lda

SEEDS = range(int(os.environ.get("SEEDS", "3")))
LINEAR = "best linear"


class Results(defaultdict):
    """Figures by row and column, shown as their means.

    Rows named (LINEAR, model) are shown as one, with the highest mean in each column.
    """

    def __init__(self):
        super().__init__(lambda: defaultdict(list))

    def add(self, row, **figures):
        for name, value in figures.items():
            self[row][name].append(value)

    def means(self):
        shown = defaultdict(dict)
        for row, figures in self.items():
            cells = shown[LINEAR if isinstance(row, tuple) else row]
            for name, values in figures.items():
                cells[name] = max(np.mean(values), cells.get(name, -np.inf))
        return shown

    def show(self):
        table([{"method": row} | cells for row, cells in self.means().items()])


def plain(seed, **params):
    return PMHRobustClassifier(strength=0, random_state=seed, **params)


def ridge():
    return RidgeCV(np.logspace(-8, 4, 49), alpha_per_target=True)


def linear_classifiers(X, y):
    """Return seven fitted linear models, by their rows in `Results`."""
    models = {
        C: LogisticRegression(C=C, max_iter=300) for C in (0.01, 0.1, 1, 10, 100)
    } | {
        "ridge": RidgeClassifierCV(np.logspace(-3, 5, 17)),
        "LDA": shrinkage_lda(),
    }
    with warnings.catch_warnings(action="ignore"):  # of slow fits and tiny classes
        return {(LINEAR, name): model.fit(X, y) for name, model in models.items()}


def stacked(X, y, X_target):
    """Return source and unlabelled target rows as X, y and sample_domain."""
    domain = np.repeat([1, -1], [len(X), len(X_target)])
    return np.vstack([X, X_target]), np.r_[y, np.full(len(X_target), -1)], domain


def skada_features(X, X_target):
    """Yield each of skada's adapters by name, with the source rows and a target map."""
    from skada import CORALAdapter, SubspaceAlignmentAdapter

    rows, _, domain = stacked(X, np.zeros(len(X)), X_target)
    adapters = {
        "CORAL": CORALAdapter(),
        "subspace alignment": SubspaceAlignmentAdapter(
            min(100, X.shape[1] // 4, len(X_target)), random_state=0
        ),
    }
    for name, adapter in adapters.items():
        source = adapter.fit_transform(rows, sample_domain=domain)[: len(X)]

        def target(new, adapter=adapter):
            return adapter.transform(new, sample_domain=np.full(len(new), -1))

        yield name, source, target
