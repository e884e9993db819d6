"""What a fitted DDCLClusterer does: transform, predict and score."""

from typing import Any

import numpy as np
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, Tags
from torch import nn

from .. import _core
from . import _novelty
from ._partition._score import partition_score


class FittedClusterer(
    ClassNamePrefixFeaturesOutMixin,
    _core.FloatTransformerMixin,
    ClusterMixin,
    _core.NeuralEstimator,
):
    """The half of `DDCLClusterer` that reads a fit."""

    cluster_centers_: np.ndarray
    linkage_: Any = _core.AddedLater()
    _width_: float  # the last temperature, in the units of the embedding
    # None in a model that was saved before `score_samples`.
    _reference_: _novelty.Reference | None = None

    def transform(self, X: Any) -> np.ndarray:
        """Return the embedding.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        embedding : ndarray of shape (n_samples, n_components)
            The encoder's output, in the space of ``cluster_centers_``.
        """
        X = _core.check_predict_input(self, X)
        return self._encode(X, dtype=_core.output_dtype(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the nearest prototype of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Indices into ``cluster_centers_``.
        """
        return self._predict(_core.check_predict_input(self, X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the soft assignments q, at the last temperature.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        q : ndarray of shape (n_samples, `n_clusters_`)
            Rows that sum to 1. They are not calibrated probabilities.
        """
        X = _core.check_predict_input(self, X)
        weight, bias = self._head()
        q = self._encode(X, lambda z: special.softmax(z @ weight.T + bias, axis=1))
        return q.astype(_core.output_dtype(X), copy=False)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how much each row resembles the training rows.

        This is minus the distance to the nearest means of small groups of training
        rows, on their principal axes and in units of the groups' spread. Unlike
        `predict_proba`, it shows rows that belong to no cluster.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            About -1 for a usual row, and lower for one of a new kind. For a threshold,
            take a low quantile of the scores of the training rows.
        """
        X = _core.check_predict_input(self, X)
        if self._reference_ is None:
            raise NotFittedError(
                "This model was saved before score_samples existed, and kept nothing "
                "to compare with. Call fit again."
            )
        scores = _novelty.novelty_scores(X, self._reference_, self._preprocessor)
        return scores.astype(_core.output_dtype(X), copy=False)

    @_core.on_device
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the modularity of the predicted labels on a neighbour graph of X.

        The graph depends on X alone, so the score compares settings, but only at equal
        numbers of clusters. Where ``metric="auto"`` takes the cosine, each row has 20
        links of equal weight, and clusters of uneven size lose a little.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. Of more than 100,000, a sample of that size is used.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each edge is multiplied by the weights of its two rows.

        Returns
        -------
        modularity : float
            About 0 for random labels, and at most 1 - 1 / `n_clusters_`.
        """
        X = _core.check_predict_input(self, X)
        weights = _core.check_weights(sample_weight, X)
        random = _core.Random(0, self._predict_device(X))
        labels, units = self._predict(X), self._table.units
        return partition_score(X, units, labels, self.n_clusters_, weights, random)

    @_core.on_device
    def get_network(self) -> nn.Sequential:
        """Return the whole trained model: preprocessing, encoder and prototypes.

        Returns
        -------
        network : torch.nn.Module
            A copy on the CPU, in evaluation mode. It maps rows in the units of X to
            logits of shape (n_samples, `n_clusters_`). Their softmax is
            :meth:`predict_proba`, and their argmax is :meth:`predict`.
        """
        return self.get_encoder().append(_core.linear_with(*self._head())).eval()

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, given or found."""
        return len(self.cluster_centers_)

    @property
    def metric_(self) -> str:
        """The metric, given or chosen."""
        return _core.metric_name(self._preprocessor.cosine)

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weight and bias that give -|z - p|^2 / T, up to a constant."""
        middle = self.cluster_centers_.mean(axis=0)
        p = self.cluster_centers_ - middle
        weight = 2 * p / self._width_
        return weight, -(weight * (middle + p / 2)).sum(axis=1)

    def _nearest(self, z: np.ndarray) -> np.ndarray:
        return _core.nearest_centre(z, self.cluster_centers_)

    def _predict(self, X: Any) -> np.ndarray:
        return self._encode(X, self._nearest)

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's sparse checks read these tags of anything with predict_proba,
        # and then expect 4 columns: hence also the default of n_clusters. The estimator
        # type stays "clusterer".
        tags.classifier_tags = ClassifierTags()
        return tags
