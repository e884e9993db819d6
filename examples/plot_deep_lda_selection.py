"""
A short list of genes
=====================

Ninety samples, 2,000 simulated genes, three tumour types. Twelve genes carry the
signal, under noise that all genes share. :class:`~sklearn_rep.DeepLDATransformer`
gives a list of genes, a picture of the classes and a classifier in one fit.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_rep import DeepLDATransformer
from sklearn_rep.plot import SelectionPathDisplay

rng = np.random.default_rng(0)
y = np.arange(390) % 3
X = rng.normal(size=(390, 2000))
X += 0.5 * rng.normal(size=(390, 5)) @ rng.normal(size=(5, 2000))
X[:, :12] += 1.8 * (y[:, None] == np.arange(12) % 3)
names = np.array([f"marker {j}" if j < 12 else f"gene {j}" for j in range(2000)])
X_train, y_train, X_test, y_test = X[:90], y[:90], X[90:], y[90:]

# %%
# Inner cross-validation chooses how many genes to keep.

model = DeepLDATransformer(random_state=0).fit(X_train, y_train)
plain = LinearDiscriminantAnalysis().fit(X_train, y_train)
strongest = np.argsort(-model.feature_importances_)[:12]
print(f"Kept {model.get_support().sum()} genes, led by", ", ".join(names[strongest]))
print(f"Accuracy on new samples: {model.score(X_test, y_test):.2f}")
print(f"Plain LDA on all genes:  {plain.score(X_test, y_test):.2f}")

# %%
# Training samples always separate when genes outnumber them, so draw new ones.

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
SelectionPathDisplay.from_estimator(model, feature_names=names, ax=left)
left.set_title("From 2,000 genes to one")
points = right.scatter(*model.transform(X_test).T, c=y_test, s=14)
right.legend(*points.legend_elements(), title="Tumour type")
right.set(title="New samples", xlabel="Direction 1", ylabel="Direction 2")
plt.show()
