"""
See collapse in an embedding's spectrum
=======================================

Pulling two views together has a trivial answer: the same features for every row. The
variance and covariance terms prevent it. This example trains with a kernel, with
Euclidean VICReg, and with the pull alone, on small data and small batches. The spectra
show how many directions each embedding uses, and ``score`` ranks them without labels.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from sklearn_rep import KernelVICRegEmbedder
from sklearn_rep.plot import EmbeddingSpectrumDisplay

X = load_digits().data
X, X_new = X[:400], X[400:]

settings = {
    "Laplacian kernel": {"kernel": "laplacian"},
    "Euclidean VICReg": {"kernel": None},
    "invariance alone": {"loss_weights": {"variance": 0, "covariance": 0}},
}

_, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), width_ratios=(3, 2), layout="constrained"
)
for name, params in settings.items():
    embedder = KernelVICRegEmbedder(32, batch_size=16, random_state=0, **params).fit(X)
    EmbeddingSpectrumDisplay.from_estimator(embedder, X_new, name=name, ax=left)
    right.barh(name, embedder.score(X_new))
right.invert_yaxis()
right.set_xlabel("score on new rows (higher is better)")
plt.show()
