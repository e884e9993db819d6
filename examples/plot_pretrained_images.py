"""
Clustering images with a pretrained model
=========================================

Circles, crosses and triangles are drawn here in random colours and places. Their pixels
group them by colour. Behind DINOv2, :class:`~sklearn_rep.DDCLClusterer` groups them by
shape, without labels.

The example needs the extra ``[pretrained]``, and downloads dinov2-small, of 90 MB.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from sklearn_rep import DDCLClusterer, Pretrained

rng = np.random.default_rng(0)


def draw(shape):
    """Return an image of 64 x 64 pixels, with values from 0 to 1."""
    y, x = np.mgrid[:64, :64] - rng.uniform(26, 38, (2, 1, 1))
    y, x = np.array([y, np.abs(x)]) / rng.uniform(12, 18)
    is_inside = [
        np.hypot(x, y) < 1,
        (np.minimum(x, np.abs(y)) < 0.3) & (np.maximum(x, np.abs(y)) < 1),
        (y < 1) & (2 * x < y + 1),
    ][shape]
    return np.where(
        is_inside[..., None], rng.uniform(0.5, 1, 3), rng.uniform(0, 0.4, 3)
    )


shapes = np.arange(90) % 3
images = np.array([draw(shape) for shape in shapes])
X = images.reshape(len(images), -1)

# %%
# The model enlarges and normalises the images as it was trained to get them.
ddcl = DDCLClusterer(
    3,
    encoder=Pretrained("facebook/dinov2-small", verbose=False),
    input_shape=(3, 64, 64),
    channels_last=True,
    random_state=0,
)
for name, model in {
    "k-means on pixels": KMeans(3, random_state=0),
    "DDCL": ddcl,
}.items():
    score = adjusted_rand_score(shapes, model.fit_predict(X))
    print(f"{name}: adjusted Rand index {score:.2f}")

# %%
figure, axes = plt.subplots(3, figsize=(7, 3.5), layout="constrained")
for cluster, ax in enumerate(axes):
    ax.imshow(np.hstack(images[ddcl.labels_ == cluster][:10]))
    ax.set(title=f"Cluster {cluster}", xticks=[], yticks=[])
plt.show()
