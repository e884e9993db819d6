from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from sklearn_rep import DDCLClusterer


def accuracy(y, labels):
    """Accuracy after the best one-to-one matching of clusters to classes."""
    counts = contingency_matrix(y, labels)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(y)


def clusterer(n_clusters=3, **params):
    """A seeded clusterer with little training."""
    quick = {"max_epochs": 20, "hidden_layer_sizes": (32,), "n_init": 1}
    if params.get("encoder") == "linear":
        del quick["hidden_layer_sizes"]
    if params.get("encoder") == "linear" or params.get("n_neighbors") == 0:
        del quick["n_init"]
    return DDCLClusterer(n_clusters, **quick | {"random_state": 0} | params)
