"""DDCLClusterer against DeepCluster, on the same encoder and number of steps.

DeepCluster (Caron et al. 2018) alternates k-means on the whitened, normalised features
with training on its labels, under a new linear head and with every cluster drawn
equally often. Its labels are those of a last k-means.
"""

import warnings

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize
from torch import nn

from sklearn_rep import DDCLClusterer

from .._common import main, table, timed
from .._peers import kmeans, reduced
from .._scores import matched
from ..data.kinds import drawn
from .clusters import PUBLISHED, ddcl

SETS = ("digits", "usps", "pendigits")
SEEDS = range(2)
EPOCHS = 20
BATCH_SIZE = 256
RATES = (0.0002, 0.002, 0.02)  # DeepCluster gets the best of them on each set


def deep_cluster(X, k, seed, rate):
    """Start from DDCLClusterer's own preprocessing and untrained network."""
    untrained = {"max_epochs": 1, "learning_rate": 1e-12, "n_neighbors": 0}
    network = DDCLClusterer(k, random_state=seed, **untrained).fit(X).get_encoder()
    inputs, encoder = network[0](torch.from_numpy(X)), network[1:].requires_grad_()
    torch.manual_seed(seed)
    optimizer = torch.optim.Adam(encoder.parameters(), rate)

    def assign(n_init):
        features = encoder(inputs).detach().double().numpy()
        features = normalize(PCA(whiten=True).fit_transform(features))
        return KMeans(k, n_init=n_init, random_state=seed).fit_predict(features)

    for _ in range(EPOCHS):
        labels = torch.from_numpy(assign(1)).long()
        head = nn.Linear(network[-1].out_features, k)
        head_optimizer = torch.optim.Adam(head.parameters(), RATES[-1])
        order = (1 / labels.bincount())[labels].multinomial(len(X), replacement=True)
        for batch in order.split(BATCH_SIZE):
            logits = head(encoder(inputs[batch]))
            nn.functional.cross_entropy(logits, labels[batch]).backward()
            for part in (optimizer, head_optimizer):
                part.step()
                part.zero_grad()
    return assign(10)


def deepcluster():
    """Accuracy and seconds after 20 epochs, on at most 3,000 rows."""

    def measured(name, method, **params):
        results = []
        for seed in SEEDS:
            X, y = drawn(name, seed)
            labels, seconds = timed(method, X, 10, seed, **params)
            results.append((matched(y, labels), seconds))
        return tuple(np.mean(results, axis=0))

    rows = []
    for name in SETS:
        ours = measured(name, ddcl, max_epochs=EPOCHS)
        theirs = max(measured(name, deep_cluster, rate=rate) for rate in RATES)
        published = measured(name, ddcl, max_epochs=EPOCHS, **PUBLISHED)
        plain = measured(name, lambda X, k, seed: kmeans(reduced(X, seed), k, seed))
        rows.append(
            {
                "data": name,
                "DDCL": ours[0],
                "published terms only": published[0],
                "DeepCluster": theirs[0],
                "k-means": plain[0],
                "time, DDCL / DeepCluster": ours[1] / theirs[1],
            }
        )
    table(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(deepcluster)
