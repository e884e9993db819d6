"""
Chain three methods, search them, save and load
===============================================

Handwritten digits arrive under lighting that the training set never saw, and only 150
rows have a label. ``D3Augmentation`` removes the lighting and ``KernelVICRegEmbedder``
learns features, both without labels. ``DeepLDATransformer`` classifies.
"""

import tempfile
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline

from sklearn_rep import D3Augmentation, DeepLDATransformer, KernelVICRegEmbedder

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
ramp = np.tile(np.cos(np.pi * (np.arange(8) + 0.5) / 8), 8)
X_test = X_test + np.random.default_rng(0).normal(0, 10, (len(X_test), 1)) * ramp

# %%
# Learn features from all training rows, then freeze them. Otherwise the search would
# fit them again on the few labelled rows.

features = make_pipeline(
    D3Augmentation("lighting", input_shape=(1, 8, 8), damping=np.inf, random_state=0),
    KernelVICRegEmbedder(random_state=0),
).fit(X_train)
chain = Pipeline(
    [
        ("features", FrozenEstimator(features)),
        ("lda", DeepLDATransformer(random_state=0)),
    ]
)
search = GridSearchCV(chain, {"lda__n_features_to_select": [16, 128]}, cv=3)
search.fit(X_train[:150], y_train[:150])
print(search.best_params_)

# %%
# Save the best chain, load it, and compare it with a classifier on the pixels.

with tempfile.TemporaryDirectory() as folder:
    joblib.dump(search.best_estimator_, Path(folder) / "chain.joblib")
    loaded = joblib.load(Path(folder) / "chain.joblib")
pixels = DeepLDATransformer(random_state=0).fit(X_train[:150], y_train[:150])

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
for ax, name, model in zip(axes, ["Pixels", "Chain"], [pixels, loaded], strict=True):
    dots = ax.scatter(*model.transform(X_test)[:, :2].T, c=y_test, cmap="tab10", s=10)
    ax.set_title(f"{name}: accuracy {model.score(X_test, y_test):.2f}")
    ax.set(xlabel="First discriminant", ylabel="Second discriminant")
figure.legend(*dots.legend_elements(), title="Digit", loc="outside right")
plt.show()
