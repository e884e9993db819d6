"""
From a table of genes to markers and a panel
============================================

The data are 90 simulated samples of three tumour types, with 2,000 genes. Twelve genes
carry the signal, under noise that all genes share.
:class:`~sklearn_rep.DeepLDATransformer` finds a short list, says which type each gene
marks and how reliably it is selected, and gives a classifier that needs only those
genes.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda import selection_frequency
from sklearn_rep.plot import MarkerDisplay, SelectionPathDisplay

rng = np.random.default_rng(0)
kinds = np.arange(390) % 3
values = rng.normal(size=(390, 2000))
values += 0.5 * rng.normal(size=(390, 5)) @ rng.normal(size=(5, 2000))
values[:, :12] += 1.8 * (kinds[:, None] == np.arange(12) % 3)
names = [f"planted {j}" if j < 12 else f"gene {j}" for j in range(2000)]
X = pd.DataFrame(values, columns=names)
y = pd.Series(np.array(["basal", "luminal", "normal-like"])[kinds])
X_train, y_train, X_new, y_new = X[:90], y[:90], X[90:], y[90:]

# %%
# Ask for 15 genes, which is three too many, and repeat the choice on halves of the
# samples. A gene that is seldom chosen again owes its place to this sample.

model = DeepLDATransformer(n_features_to_select=15, random_state=0)
model.fit(X_train, y_train)
frequency = selection_frequency(model, X_train, y_train, n_resamples=20, random_state=0)

markers = pd.DataFrame(model.markers_.T, index=X.columns, columns=model.classes_)
table = markers.assign(marks=markers.idxmax(axis=1), frequency=frequency)
table = table[model.get_support()].sort_values("frequency", ascending=False)
print(table.round(2))

# %%

_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
SelectionPathDisplay.from_estimator(model, ax=left)
left.set_title("From 2,000 genes to one")
MarkerDisplay.from_estimator(model, frequency=frequency, n_markers=5, ax=right)
right.set_title("Markers, and how often each is selected")
plt.show()

# %%
# The panel is the same model for a laboratory that measures only the chosen genes.

panel = model.get_panel()
measured = X_new[panel.feature_names_in_]
print(f"{measured.shape[1]} genes, on new samples: {panel.score(measured, y_new):.2f}")
