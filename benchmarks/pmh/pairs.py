"""Each Sigma that reads pairs, against plain training and the copies added as rows.

`texts` downloads all-MiniLM-L6-v2.
"""

import warnings

import numpy as np

from sklearn_rep import PMHRobustClassifier, Pretrained
from sklearn_rep.augmentations import typos

from .._common import main, table
from ..data import arrays
from ._results import plain

SIGMAS = ("D1", "D2", "D4", "D6", "D7")
TESTED = 800


def compared(X, changed, y, n_pairs, n_draws):
    """Return the mean accuracies on changed test rows."""
    found = []
    for seed in range(n_draws):
        order = np.random.default_rng(seed).permutation(len(y))
        train, test = order[:n_pairs], order[-TESTED:]
        both = np.r_[X[train], changed[train]], np.r_[y[train], y[train]]
        group = np.tile(np.arange(n_pairs), 2)
        models = {
            "plain": plain(seed).fit(X[train], y[train]),
            "as rows": plain(seed).fit(*both, sample_group=group),
        }
        for sigma in SIGMAS:
            with warnings.catch_warnings(action="ignore"):  # of a small eigengap
                model = PMHRobustClassifier(sigma, random_state=seed)
                models[sigma] = model.fit(*both, sample_group=group)
        found.append([model.score(changed[test], y[test]) for model in models.values()])
    return {"pairs": n_pairs} | dict(zip(models, np.mean(found, axis=0), strict=True))


def texts():
    """Embedded TREC questions, and their copies with typos."""
    data = arrays("suite/text_trec_questions")
    model = Pretrained("sentence-transformers/all-MiniLM-L6-v2", verbose=False)
    X = model.fit_transform(data["text"])
    changed = model.transform(typos(data["text"].tolist(), 0))
    sizes = (50, 4), (300, 3), (1600, 1)
    table([compared(X, changed, data["y"], *size) for size in sizes])


def generated():
    """Four Gaussian classes in 384 columns, halved or moved in five directions."""
    rng, y = np.random.default_rng(0), np.arange(5000 + TESTED) % 4
    X = rng.normal(size=(len(y), 384)) + 3 * np.eye(384)[y]
    moves = rng.normal(size=(len(y), 5)) @ rng.normal(size=(5, 384))
    changes = {
        "halved, with noise": X / 2 + rng.normal(0, 0.3, X.shape),
        "moved": X + moves + rng.normal(0, 0.1, X.shape),
    }
    table(
        [
            {"change": name} | compared(X, changed, y, *size)
            for name, changed in changes.items()
            for size in ((50, 4), (500, 1), (5000, 1))
        ]
    )


if __name__ == "__main__":
    main(texts, generated)
