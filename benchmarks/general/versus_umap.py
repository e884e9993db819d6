"""DDCL and Kernel VICReg against UMAP on Fashion-MNIST, at 10,000 and 70,000 rows.

The images come from Debian's package dataset-fashion-mnist.
"""

import gzip
from pathlib import Path

import numpy as np
import torch
from sklearn.mixture import GaussianMixture
from umap import UMAP

from sklearn_rep import DDCLClusterer, KernelVICRegEmbedder

from ._common import main, table, timed
from .ddcl import matched, reduced

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def read(kind, header):
    """Return the bytes of the 10,000 test items, then of the 60,000 training items."""
    if not FOLDER.is_dir():
        raise SystemExit("This needs `apt-get install dataset-fashion-mnist`.")
    paths = [FOLDER / f"{part}-{kind}-ubyte.gz" for part in ("t10k", "train")]
    data = b"".join(gzip.decompress(path.read_bytes())[header:] for path in paths)
    return np.frombuffer(data, np.uint8)


def fashion():
    """One seed. UMAP gets 50 principal components, and is compiled beforehand."""
    X = read("images-idx3", 16).reshape(-1, 784).astype(np.float32) / 255
    y = read("labels-idx1", 8)
    # A seed would hold UMAP to one thread.
    umap = UMAP(20, 10, min_dist=0, n_jobs=torch.get_num_threads())
    umap.fit(X[:4200, 300:330])
    rows = []
    for n in (10_000, 70_000):
        embedding, umap_seconds = timed(
            lambda A: umap.fit_transform(reduced(A, 0)), X[:n]
        )
        mixture = GaussianMixture(10, n_init=3, random_state=0)
        recipe, mixture_seconds = timed(mixture.fit_predict, embedding.astype(float))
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
