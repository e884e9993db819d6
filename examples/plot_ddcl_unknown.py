"""
Cluster without the number, and flag rows of a new kind
=======================================================

:class:`~sklearn_rep.DDCLClusterer` is fitted on handwritten digits from which every 4
has been removed, and is not told how many kinds there are. Then 4s arrive.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_rep import DDCLClusterer
from sklearn_rep.plot import DendrogramDisplay

X, X_new, y, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
X = X[y != 4]

model = DDCLClusterer(n_clusters="auto", random_state=0).fit(X)
print(f"{model.n_clusters_} clusters")

# %%
# Every new row gets a cluster, however little it fits there. ``score_samples`` says how
# much it resembles the training rows, whose own scores give a threshold.
threshold = np.quantile(model.score_samples(X), 0.02)
scores = model.score_samples(X_new)
kinds = {"known digits": scores[y_new != 4], "4s": scores[y_new == 4]}
for name, values in kinds.items():
    print(f"{np.mean(values < threshold):.0%} of the {name} are flagged")

# %%
# Some digits are written in two ways, and get two clusters. A lower ``resolution``
# would give fewer.
clusters = list(range(model.n_clusters_))
figure, axes = plt.subplot_mosaic(
    [clusters, ["scores"] * len(clusters)],
    height_ratios=[1, 5],
    figsize=(7, 4.5),
    layout="constrained",
)
for cluster in clusters:
    image = X[model.labels_ == cluster].mean(axis=0).reshape(8, 8)
    axes[cluster].imshow(image, cmap="gray_r")
    axes[cluster].set(xticks=[], yticks=[])
axes["scores"].hist(list(kinds.values()), bins=30, stacked=True, label=list(kinds))
axes["scores"].axvline(threshold, color="black", linestyle="--", label="threshold")
axes["scores"].set(xlabel="score_samples", ylabel="New rows")
axes["scores"].legend()

# %%
# The tree shows which clusters are closest: two ways to write one digit merge early.
digits = [np.bincount(y[y != 4][model.labels_ == c]).argmax() for c in clusters]
display = DendrogramDisplay.from_estimator(model, names=digits)
display.ax_.set_xlabel("The commonest digit of each cluster")
plt.show()
