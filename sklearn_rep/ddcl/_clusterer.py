"""The estimator."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags, Tags
from torch import Tensor, nn

from .. import _core
from . import _graph, _stream
from ._data import TrainingSet
from ._layer import DualCompetitiveLayer
from ._objective import JointObjective, check_loss_weights, check_temperature
from ._start import choose_anchors, starting_partition

_MAX_CLUSTERS = 1000  # the cost of the start grows with their cube
# Anchors are encoded at each step, so they are few, but several for each cluster. A
# stream fixes them on its first chunk, and needs spare ones for what comes later.
_ANCHORS = 64
_STREAM_ANCHORS = 128
_ANCHORS_PER_CLUSTER = 4
# Without a network they cost little, and must span a wider space.
_IDENTITY_ANCHORS = 1024
_MAX_ANCHOR_CELLS = 2**21
# The default of `n_neighbors`, fixed here so that all settings meet one graph.
_SCORE_NEIGHBORS = 10
# A small MLP can take a high rate, and so needs few steps. Deeper networks cannot.
_MLP_RATE = 0.02
_DEEP_RATE = 0.003
# The network only has to learn a partition, so its steps grow slowly with the rows.
_STEPS_PER_ROOT_OF_ROWS = 5
_MIN_STEPS = 30
_MAX_STEPS = 1500
# Between full trainings a chunk gets a few passes at a low rate, which take in its rows
# without moving the clusters.
_STREAM_PASSES = 4
_STREAM_SLOWDOWN = 10
# A graph on a smaller sample of many rows links different clusters too often.
_MIN_GRAPH_ROWS = 1000


class DDCLClusterer(
    ClassNamePrefixFeaturesOutMixin,
    _core.FloatTransformerMixin,
    ClusterMixin,
    _core.NeuralEstimator,
):
    """Deep dual competitive learning: clusters and an embedding, trained together.

    An encoder maps rows to features z. A dual competitive layer outputs prototypes
    p as mixtures of the features of some anchor rows. Both minimise::

        L_q = mean_n sum_j q_nj |z_n - p_j|^2,  q_nj = softmax_j(-|z_n - p_j|^2 / T)

    with the other terms of :class:`~sklearn_rep.ddcl.DDCLLoss`, and a term that keeps
    the neighbours of a row close to it. Training starts from a partition of the
    neighbour graph. The label of a row, seen or new, is its nearest prototype.

    Parameters
    ----------
    n_clusters : int, default=4
        The number of clusters, at most 1,000.
    n_components : int, default=10
        The width of the embedding. ``encoder="identity"`` ignores it.
    encoder : {"mlp", "cnn", "identity"} or torch.nn.Module, default="mlp"
        The network. "mlp" sees at most 50 principal components. "cnn" needs
        `input_shape`. "identity" trains only the prototypes, on the centred and scaled
        X, from k-means and without a graph. A module is copied, and gets a linear
        layer behind it unless it has `n_components` outputs.
    objective : {"soft", "ols"}, default="soft"
        Whether to minimise L_q, or ``L_OLS = mean_n |z_n - sum_j q_nj p_j|^2``.
    n_neighbors : int, default=10
        The neighbours of each row in the graph. With 0 there is no neighbour term,
        and the start is k-means.
    n_init : int, default=6
        The number of partitions of the graph to choose the start from. k-means is run
        as often, and at least 10 times.
    temperature : tuple of two floats, default=(0.2, 0.05)
        T at the first and the last step, in units of the embedding's variance.
    loss_weights : dict of str to float, default=None
        Weights that replace the defaults: "quantization", "balance", "entropy",
        "separation" and "quadratic" as in :class:`~sklearn_rep.ddcl.DDCLLoss`;
        "neighbors" (1); and "start" (1), the cross-entropy between q and the starting
        partition, which fades to 0 in the course of training.
    hidden_layer_sizes : tuple of int, default=(96, 96, 96)
        The widths of the hidden layers of "mlp", and of those that end "cnn".
    input_shape : tuple of int, default=None
        (channels, height, width), to which rows are reshaped for "cnn" or a module.
    channels_last : bool, default=False
        Whether the rows of X hold images as (height, width, channels).
    max_epochs : int or "auto", default="auto"
        The passes over the rows. "auto" is a number of steps that grows with the
        rows, up to a bound.
    batch_size : int, default=256
        The rows of a step. Each brings one neighbour along.
    learning_rate : float or "auto", default="auto"
        Adam's highest rate. "auto" is 0.02, and 0.003 for "cnn" or a module.
    warm_start : bool, default=False
        Whether `fit` continues from the fitted encoder and dual layer.
    callbacks : list of skorch callbacks, default=None
        They are copied. There is no validation split: monitor "train_loss".
    verbose : int, default=0
        Whether to show a progress bar.
    device : str or torch.device, default="auto"
        "cpu", "cuda:N", or "auto" for a GPU if there is one and X is large.
    random_state : int, RandomState instance or None, default=None
        The seed of every random draw.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each row of the last X given to `fit` or `partial_fit`.
    cluster_centers_ : ndarray of shape (n_clusters, n_components)
        The prototypes, in the embedding.
    history_ : dict of str to ndarray of shape (n_epochs,)
        The mean in each epoch of what :class:`~sklearn_rep.ddcl.DDCLLoss` returns,
        such as "loss", "L_q", "L_OLS", "V", "separation" and "concentration", and of
        "neighbors" and "start" where those terms are used.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The names of the columns, if X had string names.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from sklearn_rep import DDCLClusterer
    >>> X, y = make_moons(400, noise=0.05, random_state=0)
    >>> model = DDCLClusterer(n_clusters=2, random_state=0).fit(X[:300])
    >>> adjusted_rand_score(y[300:], model.predict(X[300:]))
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_core.NeuralEstimator._parameter_constraints,
        "n_clusters": [_core.Interval(Integral, 1, None, closed="left")],
        "n_components": [_core.Interval(Integral, 1, None, closed="left")],
        "encoder": [_core.StrOptions({"mlp", "cnn", "identity"}), nn.Module],
        "objective": [_core.StrOptions({"soft", "ols"})],
        "n_neighbors": [_core.Interval(Integral, 0, None, closed="left")],
        "n_init": [_core.Interval(Integral, 1, None, closed="left")],
        "temperature": ["array-like"],
        "loss_weights": [dict, None],
        "learning_rate": [
            _core.StrOptions({"auto"}),
            _core.Interval(Real, 0, None, closed="neither"),
        ],
    }

    def __init__(
        self,
        n_clusters: int = 4,
        *,
        n_components: int = 10,
        encoder: str | nn.Module = "mlp",
        objective: str = "soft",
        n_neighbors: int = 10,
        n_init: int = 6,
        temperature: tuple[float, float] = (0.2, 0.05),
        loss_weights: dict[str, float] | None = None,
        hidden_layer_sizes: tuple[int, ...] = (96, 96, 96),
        input_shape: tuple[int, int, int] | None = None,
        channels_last: bool = False,
        max_epochs: int | str = "auto",
        batch_size: int = 256,
        learning_rate: float | str = "auto",
        warm_start: bool = False,
        callbacks: list[Any] | None = None,
        verbose: int = 0,
        device: str | torch.device = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.encoder = encoder
        self.objective = objective
        self.n_neighbors = n_neighbors
        self.n_init = n_init
        self.temperature = temperature
        self.loss_weights = loss_weights
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.verbose = verbose
        self.device = device
        self.random_state = random_state

    @_core.fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train the encoder and the dual layer, and label the rows of X.

        Of more than 100,000 rows, a sample of that size is trained on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to cluster.
        y : None
            Ignored.

        Returns
        -------
        self : DDCLClusterer
            The fitted estimator.
        """
        X = _core.check_fit_input(self, X)
        self._check_settings(X.shape[0])
        random = self._random(X)
        rows, encoder = self._prepare(X, random)
        data = TrainingSet.build(rows, self._graph_neighbors(), self.n_clusters, random)
        current = self._current_labels(data) if self._continuing else None
        labels = self._partition(data, current, random)

        if self._continuing:
            anchors = _core.to_tensor(self._heads_["anchors"])
            layer = DualCompetitiveLayer(len(anchors), self.n_clusters)
        else:
            chosen = choose_anchors(
                labels, self._n_anchors(_ANCHORS, rows.width), random
            )
            anchors = data.take(chosen)
            layer = self._new_layer(labels[chosen])
        objective = self._objective(encoder, layer, anchors, data, labels)
        self._train_in_full(objective, random, resume=True)

        self._memory_ = np.empty((0, rows.width), dtype=np.float32)
        self._n_seen_ = self._n_seen_at_start_ = len(rows)
        self.labels_ = self._predict(X)
        self._put_lost_clusters_last()
        return self

    @_core.fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one chunk of a stream.

        The first chunk fixes the preprocessing and the anchor rows, so it should be a
        fair sample of a few hundred rows. Each later one is trained on together with a
        uniform sample of at most 4,096 earlier rows, which the model keeps. Whenever
        the stream has doubled, those rows are partitioned and trained on in full, and
        the clusters keep their numbers as far as possible.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The chunk. The first needs at least `n_clusters` rows.
        y : None
            Ignored.

        Returns
        -------
        self : DDCLClusterer
            The fitted estimator.
        """
        X = _core.check_fit_input(self, X)
        is_first = not self._continuing
        self._check_settings(X.shape[0] if is_first else self._n_seen_)
        random = self._random(X)
        rows, encoder = self._prepare(X, random)
        chunk = _stream.read_chunk(rows, random)
        if is_first:
            self._memory_ = chunk[:0]
            self._n_seen_ = 0
            self._n_seen_at_start_ = 0
        n_seen = self._n_seen_ + len(rows)
        known = chunk[:0] if is_first else self._heads_["anchors"]
        pool = _stream.as_rows(np.concatenate([known, self._memory_, chunk]), random)
        is_enough = len(pool) >= min(n_seen, _MIN_GRAPH_ROWS)
        n_neighbors = self._graph_neighbors() if is_enough else 0
        data = TrainingSet.build(pool, n_neighbors, self.n_clusters, random)
        labels = None if is_first else self._current_labels(data)

        restarts = n_seen >= 2 * self._n_seen_at_start_
        if labels is None or restarts:
            labels = self._partition(data, labels, random)
            self._n_seen_at_start_ = n_seen
        elif data.edges is not None:
            labels = _graph.vote(_core.transitions(data.edges), labels)
        chosen = data.graph.nodes[: len(known)]
        if is_first:
            chosen = choose_anchors(
                labels, self._n_anchors(_STREAM_ANCHORS, rows.width), random
            )
        anchors = data.take(chosen)
        layer = self._new_layer(labels[chosen])
        objective = self._objective(encoder, layer, anchors, data, labels)
        if restarts:
            self._train_in_full(objective, random, resume=False)
        else:
            self._train_gently(objective, len(chunk), random)

        self._memory_ = _stream.remember(
            self._memory_, self._n_seen_, chunk, len(rows), random
        )
        self._n_seen_ = n_seen
        self.labels_ = self._predict(X)
        if restarts:
            self._warn_of_lost_clusters(self._current_labels(data))
        return self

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
        q : ndarray of shape (n_samples, n_clusters)
            Rows that sum to 1. They are not calibrated probabilities.
        """
        X = _core.check_predict_input(self, X)
        q = self._encode(X, lambda z: special.softmax(self._logits(z), axis=1))
        return q.astype(_core.output_dtype(X), copy=False)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the modularity of the predicted labels on the neighbour graph of X.

        The graph has min(10, n_samples - 1) neighbours and does not depend on the
        model, so the score compares settings, but only at equal `n_clusters`.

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
            About 0 for random labels, and at most 1 - 1 / n_clusters.
        """
        X = _core.check_predict_input(self, X)
        weights = _core.check_weights(sample_weight, X)
        random = _core.Random(0, self._predict_device(X))
        rows = _core.Rows(X, device=random.device)
        data = TrainingSet.build(
            rows, _SCORE_NEIGHBORS, len(self.cluster_centers_), random
        )
        if data.edges is None:
            return 0.0
        edges = _graph.reweighted(data.edges, data.graph.pooled(weights))
        return _graph.modularity(edges, self._predict(X)[data.graph.sample])

    def _check_settings(self, n_rows: int) -> None:
        k = self.n_clusters
        if k > _MAX_CLUSTERS:
            raise ValueError(
                f"n_clusters={k} is over the limit of {_MAX_CLUSTERS}: the cost "
                "of the start grows with its cube. Use MiniBatchKMeans."
            )
        if n_rows < k:
            raise ValueError(f"n_samples={n_rows} should be >= n_clusters={k}.")
        if self._continuing and k != len(self.cluster_centers_):
            raise ValueError(
                "Training cannot continue, because n_clusters has changed since the "
                "last fit. Restore it, or call fit with warm_start=False."
            )
        check_temperature(self.temperature)
        check_loss_weights(self.loss_weights)

    def _prepare(self, X: Any, random: _core.Random) -> tuple[_core.Rows, nn.Module]:
        if self.encoder == "identity":
            return self._start(X, None, random)
        return self._start(
            X,
            self.n_components,
            random,
            n_principal=_core.GRAPH_AXES,
            activation="silu",
        )

    def _graph_neighbors(self) -> int:
        return 0 if self.encoder == "identity" else self.n_neighbors

    def _n_anchors(self, least: int, width: int) -> int:
        if self.encoder == "identity":
            least = max(least, min(_IDENTITY_ANCHORS, _MAX_ANCHOR_CELLS // width))
        return max(least, _ANCHORS_PER_CLUSTER * self.n_clusters)

    def _partition(
        self, data: TrainingSet, current: np.ndarray | None, random: _core.Random
    ) -> np.ndarray:
        return starting_partition(
            data.graph, data.edges, self.n_clusters, self.n_init, random, current
        )

    def _new_layer(self, labels: np.ndarray) -> DualCompetitiveLayer:
        layer = DualCompetitiveLayer(len(labels), self.n_clusters).float()
        return layer.start_from(torch.from_numpy(labels))

    def _objective(
        self,
        encoder: nn.Module,
        layer: DualCompetitiveLayer,
        anchors: Tensor,
        data: TrainingSet,
        labels: np.ndarray,
    ) -> JointObjective:
        weights = check_loss_weights(self.loss_weights)
        if self.encoder == "identity":  # the layer alone is at its start already
            weights = {"start": 0.0} | weights
        return JointObjective(
            encoder,
            layer,
            anchors,
            data,
            labels,
            objective=self.objective,
            weights=weights,
            temperature=check_temperature(self.temperature),
        )

    @property
    def _rate(self) -> float:
        if self.learning_rate != "auto":
            return self.learning_rate
        return _MLP_RATE if self.encoder in ("mlp", "identity") else _DEEP_RATE

    def _train_in_full(
        self, objective: JointObjective, random: _core.Random, *, resume: bool
    ) -> None:
        """Run a whole cycle of the rate and the temperature."""
        n = objective.data.epoch_rows
        schedule = _core.Schedule.plan(self.max_epochs, n, self.batch_size, _n_steps(n))
        batches = objective.data.batches(schedule.batch_size, random)
        self._train(
            objective,
            batches,
            schedule,
            random,
            resume=resume,
            learning_rate=self._rate,
        )
        self.cluster_centers_, self._width_ = objective.summary(random)

    def _train_gently(
        self, objective: JointObjective, n_new: int, random: _core.Random
    ) -> None:
        """Take in `n_new` streamed rows, at a low rate and the last temperature."""
        objective.temperature = objective.temperature[1], objective.temperature[1]
        size = min(self.batch_size, objective.data.epoch_rows)
        schedule = _core.Schedule(1, math.ceil(_STREAM_PASSES * n_new / size), size)
        batches = objective.data.batches(size, random)
        rate = self._rate / _STREAM_SLOWDOWN
        self._train(
            objective, batches, schedule, random, stream=True, learning_rate=rate
        )
        self.cluster_centers_, self._width_ = objective.summary(random)

    def _logits(self, z: np.ndarray) -> np.ndarray:
        """Return -|z - p|^2 / T, up to a constant in each row."""
        middle = self.cluster_centers_.mean(axis=0)
        p = self.cluster_centers_ - middle
        return (2 * (z - middle) @ p.T - np.square(p).sum(axis=1)) / self._width_

    def _nearest(self, z: np.ndarray) -> np.ndarray:
        return _core.nearest_centre(z, self.cluster_centers_)

    def _predict(self, X: Any) -> np.ndarray:
        return self._encode(X, self._nearest)

    def _current_labels(self, data: TrainingSet) -> np.ndarray:
        network = _core.restore_encoder(self._encoder_)
        return data.embed(network, np.arange(len(data)), self._nearest)

    def _put_lost_clusters_last(self) -> None:
        """Renumber the clusters, so that the labels have no gaps."""
        is_lost = np.bincount(self.labels_, minlength=self.n_clusters) == 0
        order = np.argsort(is_lost, kind="stable")
        self.labels_ = np.argsort(order)[self.labels_]
        self.cluster_centers_ = self.cluster_centers_[order]
        weight = self._heads_["layer.weight"][:, order]
        self._heads_ = self._heads_ | {"layer.weight": weight}
        self._warn_of_lost_clusters(self.labels_)

    def _warn_of_lost_clusters(self, labels: np.ndarray) -> None:
        if (n_used := len(np.unique(labels))) < self.n_clusters:
            warnings.warn(
                f"Only {n_used} of n_clusters={self.n_clusters} clusters have rows; "
                "the rest were lost. X may hold fewer clusters or distinct rows: lower "
                "n_clusters. Or raise max_epochs, or lower temperature.",
                ConvergenceWarning,
                stacklevel=2,
            )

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


def _n_steps(n_rows: int) -> int:
    """Return the automatic number of training steps."""
    wanted = min(n_rows, _STEPS_PER_ROOT_OF_ROWS * math.sqrt(n_rows))
    return int(np.clip(wanted, _MIN_STEPS, _MAX_STEPS))
