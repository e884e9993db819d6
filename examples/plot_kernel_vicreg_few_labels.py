"""
Classify digits from a few labels
=================================

:class:`~sklearn_rep.KernelVICRegEmbedder` learns from all rows without their labels.
A logistic regression then needs far fewer labels on its features than on the pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_rep import KernelVICRegEmbedder

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=0)

embedder = KernelVICRegEmbedder(random_state=0).fit(X)

# %%
# ``FrozenEstimator`` keeps the pipeline from fitting the embedder again on the few
# labelled rows.

features = {
    "Kernel VICReg": FrozenEstimator(embedder),
    "PCA": FrozenEstimator(PCA(20).fit(X)),
    "pixels": "passthrough",
}
labels_a_class = [1, 2, 5, 10, 20, 50]

_, ax = plt.subplots(layout="constrained")
for name, step in features.items():
    model = make_pipeline(step, LogisticRegression(max_iter=1000))
    accuracy = []
    for n in labels_a_class:
        draws = StratifiedShuffleSplit(5, train_size=10 * n, random_state=0).split(X, y)
        scores = [model.fit(X[i], y[i]).score(X_test, y_test) for i, _ in draws]
        accuracy.append(np.mean(scores))
    ax.semilogx(labels_a_class, accuracy, marker="o", label=name)
ax.set_xticks(labels_a_class, labels_a_class)
ax.set(xlabel="Labels a class", ylabel="Accuracy on new rows")
ax.legend()
plt.show()
