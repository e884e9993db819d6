"""
Clustering handwritten digits
=============================

:class:`~sklearn_rep.DDCLClusterer` and k-means each sort 1,400 images of digits into
ten clusters, without labels. The true digits then score both, on 397 images that
neither has seen.
"""

import matplotlib.pyplot as plt
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import train_test_split

from sklearn_rep import DDCLClusterer
from sklearn_rep.plot import ClusterDisplay

X, X_new, _, y_new = train_test_split(
    *load_digits(return_X_y=True), train_size=1400, random_state=0
)

# %%
# Two components make the embedding a picture. The default of ten leaves the clusters
# more room.
ddcl = DDCLClusterer(n_clusters=10, n_components=2, max_epochs=100, random_state=0)
models = {"DDCL": ddcl, "k-means": KMeans(n_clusters=10, n_init=10, random_state=0)}
for name, model in models.items():
    score = adjusted_rand_score(y_new, model.fit(X).predict(X_new))
    print(f"{name}: adjusted Rand index {score:.2f} on new images")

# %%
# Each cluster's mean image shows what it holds.
figure, axes = plt.subplot_mosaic(
    [["embedding"] * 10, list(range(10))],
    height_ratios=[7, 1],
    figsize=(7, 6.5),
    layout="constrained",
)
ClusterDisplay.from_estimator(ddcl, X, ax=axes["embedding"])
for cluster in range(10):
    image = X[ddcl.labels_ == cluster].mean(axis=0).reshape(8, 8)
    axes[cluster].imshow(image, cmap="gray_r")
    axes[cluster].set(title=cluster, xticks=[], yticks=[])
plt.show()
