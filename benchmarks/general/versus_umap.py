"""DDCL and Kernel VICReg against UMAP on Fashion-MNIST, at 10,000 and 70,000 rows."""

import numpy as np
import torch
from umap import UMAP

from sklearn_rep import DDCLClusterer, KernelVICRegEmbedder

from .._common import main, table, timed
from .._peers import mixture, reduced
from .._scores import matched
from ..data import arrays


def fashion():
    """One seed. UMAP gets 50 principal components, and is compiled beforehand."""
    data = arrays("fashion70k")
    X, y = data["X"].astype(np.float32) / 255, data["y"]
    # A seed would hold UMAP to one thread.
    umap = UMAP(20, 10, min_dist=0, n_jobs=torch.get_num_threads())
    umap.fit(X[:4200, 300:330])
    rows = []
    for n in (10_000, 70_000):
        embedding, umap_seconds = timed(
            lambda A: umap.fit_transform(reduced(A, 0)), X[:n]
        )
        recipe, mixture_seconds = timed(mixture, embedding.astype(float), 10, 0)
        ours, seconds = timed(DDCLClusterer(10, random_state=0).fit_predict, X[:n])
        embedder_seconds = timed(KernelVICRegEmbedder(random_state=0).fit, X[:n])[1]
        rows.append(
            {
                "rows": n,
                "UMAP, s": umap_seconds,
                "DDCL time ratio": seconds / (umap_seconds + mixture_seconds),
                "DDCL accuracy": matched(y[:n], ours),
                "recipe's": matched(y[:n], recipe),
                "Kernel VICReg time ratio": embedder_seconds / umap_seconds,
            }
        )
    table(rows)


if __name__ == "__main__":
    main(fashion)
