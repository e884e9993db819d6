"""The estimator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import special
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import ClassifierTags, Tags
from torch import Tensor, nn

from .. import _core
from .._core import warn
from ..exceptions import ConvergenceWarning
from . import _graph, _novelty, _plan, _start, _stream
from ._data import TrainingSet
from ._layer import DualCompetitiveLayer
from ._objective import (
    FeatureObjective,
    JointObjective,
    check_loss_weights,
    check_temperature,
    trunk_of,
)
from ._score import partition_score

_MAX_CLUSTERS = 1000  # the cost of the start grows with their cube
# Until their number is found, there are taken to be this many. With fewer, small tight
# clusters would pass for near copies of a row.
_GUESSED_CLUSTERS = 25
# The graph from which the number is found, if training has none.
_COUNTING_NEIGHBORS = 10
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
    neighbour graph. On images the encoder first learns from views, and the graph is
    that of its features. The label of a row, seen or new, is its nearest prototype.

    Parameters
    ----------
    n_clusters : int or "auto", default=4
        The number of clusters, at most 1,000. "auto" finds it, and finds 1 in noise.
    resolution : float, default=1.0
        With ``n_clusters="auto"``, a higher value gives more and smaller clusters.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        How rows are compared. Under "cosine" their lengths do not count, and the graph
        suits noisy neighbours. "auto" takes it for an X that is like embeddings, word
        counts or cells, unless `input_shape` is set or the encoder is "linear".
    n_components : int, default=10
        The width of the embedding. ``encoder="linear"`` ignores it.
    encoder : {"mlp", "cnn", "linear"} or torch.nn.Module, default="mlp"
        The network. Without views, "mlp" sees at most 50 principal components, or 128
        under the cosine. "cnn" needs `input_shape`. "linear" trains only the
        prototypes, on the centred and scaled X, from k-means and without a graph. A
        module is copied, and gets a linear layer behind it unless it has
        `n_components` outputs.
    augmentation : str, callable, list of them or None, default="auto"
        Views, as in :class:`KernelVICRegEmbedder`. The encoder learns from them, and
        the clusters are sought in its features. With None they are sought in X. "auto"
        is "image" for "cnn" or a module with `input_shape`, and else None.
    objective : {"soft", "ols"}, default="soft"
        Whether to minimise L_q, or ``L_OLS = mean_n |z_n - sum_j q_nj p_j|^2``.
    n_neighbors : int, default=10
        The neighbours of each row in the graph; up to 10 more under the cosine and
        among learned features. With 0 no rows are linked, and the start is k-means.
    n_init : int, default=6
        The number of partitions of the graph to choose the start from. k-means is run
        as often, and at least 10 times.
    temperature : tuple of two floats, default=(0.2, 0.05)
        T at the first and the last step, in units of the embedding's variance.
    loss_weights : dict of str to float, default=None
        Weights that replace the defaults: "quantization", "balance", "entropy",
        "separation" and "quadratic" as in :class:`~sklearn_rep.ddcl.DDCLLoss`;
        "neighbors" (1); and "start" (1), the cross-entropy between q and the starting
        partition, which fades to 0 in the course of training. With views, "start" is 10
        and "separation" 0.003, and "neighbors" weighs the contrast too.
    hidden_layer_sizes : tuple of int, default=(96, 96, 96)
        The widths of the hidden layers of "mlp", and of those that end "cnn".
    input_shape : tuple of int, default=None
        (channels, height, width), to which rows are reshaped for "cnn" or a module.
    channels_last : bool, default=False
        Whether the rows of X hold images as (height, width, channels).
    input_scaling : "auto", None or (mean, std), default="auto"
        What a network gets. "auto" is X centred, over one scale for all columns. None
        is X as it is. For a pretrained network, give the mean and the deviation that it
        expects, in the units of X: a number each, or one for each channel.
    max_epochs : int or "auto", default="auto"
        The passes over the rows. "auto" is a number of steps that grows with the
        rows, up to a bound. With views, two thirds go to learning the features.
    batch_size : int, default=256
        The rows of a step. Each brings one neighbour along. With views a step takes
        a quarter as many.
    learning_rate : float or "auto", default="auto"
        Adam's highest rate. "auto" is 0.02, and 0.003 for "cnn" or a module. With
        views it is 0.005 for "mlp" and "cnn".
    warm_start : bool, default=False
        Whether `fit` continues from the fitted encoder and clusters.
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
    n_clusters_ : int
        The number of clusters, given or found.
    cluster_centers_ : ndarray of shape (`n_clusters_`, n_components)
        The prototypes, in the embedding.
    metric_ : str
        "euclidean" or "cosine".
    history_ : dict of str to ndarray of shape (n_epochs,)
        The mean in each epoch of what :class:`~sklearn_rep.ddcl.DDCLLoss` returns,
        such as "loss", "L_q", "L_OLS", "V", "separation" and "concentration", and of
        "neighbors" and "start" where those terms are used. With views, "start" is NaN
        while the features are learned.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The names of the columns, if X had string names.

    References
    ----------
    The dual competitive layer and its loss are from [Cirrincione2026]_.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from sklearn_rep import DDCLClusterer
    >>> X, y = make_moons(400, noise=0.05, random_state=0)
    >>> model = DDCLClusterer(n_clusters="auto", random_state=0).fit(X[:300])
    >>> model.n_clusters_, adjusted_rand_score(y[300:], model.predict(X[300:]))
    (2, 1.0)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_core.NeuralEstimator._parameter_constraints,
        "n_clusters": [
            _core.Interval(Integral, 1, None, closed="left"),
            _core.StrOptions({"auto"}),
        ],
        "resolution": [_core.Interval(Real, 0, None, closed="neither")],
        "metric": [_core.StrOptions(_core.METRICS)],
        "augmentation": [
            _core.StrOptions({"auto", *_core.VIEW_NAMES}),
            callable,
            list,
            tuple,
            None,
        ],
        "n_components": [_core.Interval(Integral, 1, None, closed="left")],
        "encoder": [_core.StrOptions({"mlp", "cnn", "linear"}), nn.Module],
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
    _earlier_defaults: ClassVar = {"metric": "euclidean", "augmentation": None}
    _migrations: ClassVar = {2: _core.rename_identity_encoder}
    # None in a model that was saved before `score_samples`.
    _reference_: _novelty.Reference | None = None

    def __init__(
        self,
        n_clusters: int | str = 4,
        *,
        resolution: float = 1.0,
        metric: str = "auto",
        n_components: int = 10,
        encoder: str | nn.Module = "mlp",
        augmentation: _core.Augmentation | Sequence[_core.Augmentation] | None = "auto",
        objective: str = "soft",
        n_neighbors: int = 10,
        n_init: int = 6,
        temperature: tuple[float, float] = (0.2, 0.05),
        loss_weights: dict[str, float] | None = None,
        hidden_layer_sizes: tuple[int, ...] = (96, 96, 96),
        input_shape: tuple[int, int, int] | None = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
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
        self.resolution = resolution
        self.metric = metric
        self.n_components = n_components
        self.encoder = encoder
        self.augmentation = augmentation
        self.objective = objective
        self.n_neighbors = n_neighbors
        self.n_init = n_init
        self.temperature = temperature
        self.loss_weights = loss_weights
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.input_scaling = input_scaling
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
        self._scheduled_ = None
        random = self._random(X)
        rows, encoder = self._prepare(X, random)
        data = self._training_set(rows, rows.preprocessor.cosine, True, random)
        self._train_in_full(encoder, data, _plan.ANCHORS, random, may_resume=True)

        self._memory_ = np.empty((0, rows.width), dtype=np.float32)
        self._n_seen_ = self._n_seen_at_start_ = len(rows)
        self._reference_ = _novelty.new_reference(rows, random)
        labels = self._predict(X)
        self.labels_ = self._put_lost_clusters_last(labels)[labels]
        self._warn_of_lost_clusters(self.labels_)
        return self

    @_core.fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from one chunk of a stream.

        The first chunk fixes the metric and the preprocessing, so it should be a fair
        sample of a few hundred rows. Each later one is trained on together with a
        uniform sample of at most 4,096 earlier rows, which the model keeps. Whenever
        the stream has doubled, those rows are partitioned and trained on in full, and
        the clusters keep their numbers as far as possible. With ``n_clusters="auto"``
        their number is found anew then, and when a chunk brings a group of its own.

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
        self._scheduled_ = self._scheduled_ or []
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
        anchors = chunk[:0] if is_first else self._heads_["anchors"]
        values = np.concatenate([anchors, self._memory_, chunk])
        pool = _stream.as_rows(values, rows, bool(self._augmentations()))
        is_enough = is_first or len(pool) >= min(n_seen, _MIN_GRAPH_ROWS)
        data = self._training_set(pool, rows.preprocessor.cosine, is_enough, random)

        is_due = n_seen >= 2 * self._n_seen_at_start_
        if self._finds_number and not is_first:
            n_earlier = len(pool) - len(chunk)
            is_due = is_due or _stream.brings_new_kind(data.graph, n_earlier)
            is_due = is_due and is_enough
        if is_due:
            self._restart(encoder, data, random)
            self._n_seen_at_start_ = n_seen
        else:
            self._take_in(encoder, data, len(chunk), random)

        if is_first:
            self._reference_ = _novelty.new_reference(rows, random)
        elif self._reference_ is not None:
            self._reference_ = _novelty.extended_reference(
                self._reference_, self._n_seen_, rows, random
            )
        self._memory_ = _stream.remember(
            self._memory_, self._n_seen_, chunk, len(rows), random
        )
        self._n_seen_ = n_seen
        self.labels_ = self._predict(X)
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
        q : ndarray of shape (n_samples, `n_clusters_`)
            Rows that sum to 1. They are not calibrated probabilities.
        """
        X = _core.check_predict_input(self, X)
        q = self._encode(X, lambda z: special.softmax(self._logits(z), axis=1))
        return q.astype(_core.output_dtype(X), copy=False)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return how much each row resembles the training rows.

        This is minus the distance to the nearest of at most 2,048 training rows, on
        their principal axes and in units of their spacing. Unlike `predict_proba`, it
        shows rows that belong to no cluster.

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
                "This model was saved before score_samples existed, and kept no rows "
                "to compare with. Call fit again."
            )
        scores = _novelty.resemblance(X, self._reference_, self._preprocessor)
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
        return partition_score(X, self._predict(X), self.n_clusters_, weights, random)

    @property
    def n_clusters_(self) -> int:
        """The number of clusters, given or found."""
        return len(self.cluster_centers_)

    @property
    def metric_(self) -> str:
        """The metric, given or chosen."""
        return _core.metric_name(self._preprocessor.cosine)

    @property
    def _finds_number(self) -> bool:
        return isinstance(self.n_clusters, str)

    @property
    def _expected_clusters(self) -> int:
        return _GUESSED_CLUSTERS if self._finds_number else int(self.n_clusters)

    @property
    def _links_rows(self) -> bool:
        return self.encoder != "linear" and self.n_neighbors > 0

    def _count(self, labels: np.ndarray) -> int:
        """Return the number of prototypes for a partition."""
        return int(labels.max() + 1 if self._finds_number else self.n_clusters)

    def _check_settings(self, n_rows: int) -> None:
        check_temperature(self.temperature)
        check_loss_weights(self.loss_weights)
        if isinstance(k := self.n_clusters, str):
            return
        if k > _MAX_CLUSTERS:
            raise ValueError(
                f"n_clusters={k} is over the limit of {_MAX_CLUSTERS}: the cost "
                "of the start grows with its cube. Use MiniBatchKMeans."
            )
        if n_rows < k:
            raise ValueError(f"n_samples={n_rows} should be >= n_clusters={k}.")
        if self._continuing and k != self.n_clusters_:
            raise ValueError(
                "Training cannot continue, because n_clusters has changed since the "
                "last fit. Restore it, or call fit with warm_start=False."
            )

    def _augmentations(self) -> list[_core.Augmentation]:
        takes_images = self.encoder not in ("mlp", "linear") and (
            self.input_shape is not None
        )
        if self.augmentation is None or (
            self.augmentation == "auto" and not takes_images
        ):
            return []
        if self.encoder == "linear":
            raise ValueError(
                "encoder='linear' cannot learn from views. Use augmentation=None, or "
                "another encoder."
            )
        return _core.checked_augmentations(self.augmentation, self.input_shape)

    def _prepare(
        self, X: Any, random: _core.Random
    ) -> tuple[_core.Rows, nn.Sequential]:
        has_views = bool(self._augmentations())
        is_linear = self.encoder == "linear"
        may_choose = self.input_shape is None and not is_linear
        cosine = self._uses_cosine(X, self.metric, may_choose)
        if is_linear:
            return self._start(X, None, random, encoder="identity", cosine=cosine)
        if has_views:
            return self._start(
                X,
                self.n_components,
                random,
                batch_norm=True,
                thinning=_plan.VIEW_THINNING,
                cosine=cosine,
            )
        return self._start(
            X,
            self.n_components,
            random,
            n_principal=_core.graph_axes(cosine),
            activation="silu",
            cosine=cosine,
        )

    def _training_set(
        self, rows: _core.Rows, cosine: bool, may_link: bool, random: _core.Random
    ) -> TrainingSet:
        n_neighbors = _COUNTING_NEIGHBORS if self._finds_number else 0
        if self._links_rows:
            n_neighbors = self.n_neighbors
        data = TrainingSet.build(
            rows, n_neighbors * may_link, self._expected_clusters, cosine, random
        )
        if not (augmentations := self._augmentations()):
            return data
        views = _core.Views(
            rows,
            augmentations,
            _plan.VIEW_STRENGTH,
            self.input_shape,
            self.channels_last,
            random,
        )
        return replace(data, views=views)

    def _partition(
        self, data: TrainingSet, current: np.ndarray | None, random: _core.Random
    ) -> np.ndarray:
        """Return the starting partition, numbered like any `current` labels."""
        if self._finds_number:
            labels = _start.partition_freely(data, self.resolution, self.n_init, random)
            if (k := self._count(labels)) > _MAX_CLUSTERS:
                raise ValueError(
                    f"n_clusters='auto' found {k} clusters, over the limit of "
                    f"{_MAX_CLUSTERS}. Lower resolution, or raise n_neighbors."
                )
            if not self._links_rows:
                labels = _start.plain_partition(data, k, self.n_init, random)
        else:
            k = self._expected_clusters
            labels = _start.partition_into(data, k, self.n_init, random, current)
        return labels if current is None else _start.numbered_like(labels, current, k)

    def _new_layer(
        self,
        data: TrainingSet,
        labels: np.ndarray,
        k: int,
        least: int,
        random: _core.Random,
    ) -> tuple[Tensor, DualCompetitiveLayer]:
        """Return at least `least` anchors, and a layer that starts from `labels`."""
        n_anchors = _plan.count_anchors(least, k, data, self.encoder == "linear")
        chosen = _start.choose_anchors(labels, n_anchors, random)
        return data.take(chosen), _layer_at(labels[chosen], k)

    def _objective(
        self,
        encoder: nn.Module,
        layer: DualCompetitiveLayer,
        anchors: Tensor,
        data: TrainingSet,
        labels: np.ndarray,
        kind: Any = JointObjective,
    ) -> JointObjective:
        weights = check_loss_weights(self.loss_weights)
        if self.encoder == "linear":  # the layer alone is at its start already
            weights = {"start": 0.0} | weights
        if data.views is not None:
            weights = _plan.VIEW_WEIGHTS | weights
        return kind(
            encoder,
            layer,
            anchors,
            data if self._links_rows else replace(data, edges=None),
            labels,
            objective=self.objective,
            weights=weights,
            temperature=check_temperature(self.temperature),
        )

    def _learn_features(
        self,
        encoder: nn.Sequential,
        data: TrainingSet,
        random: _core.Random,
    ) -> TrainingSet:
        """Train on views, and return the rows with the graph of their features."""
        trunk = trunk_of(encoder)
        schedule = _plan.feature_schedule(self.max_epochs, self.batch_size, data)
        if schedule.n_epochs and any(p.requires_grad for p in trunk.parameters()):
            k = self._expected_clusters
            labels = _start.rough_partition(data, k, random)
            anchors, layer = self._new_layer(data, labels, k, 0, random)
            kind = partial(FeatureObjective, random=random)
            objective = self._objective(encoder, layer, anchors, data, labels, kind)
            self._run(objective, schedule, random, resume=False)
        return data.relinked(trunk, random)

    def _train_in_full(
        self,
        encoder: nn.Sequential,
        data: TrainingSet,
        n_anchors: int,
        random: _core.Random,
        *,
        may_resume: bool = False,
    ) -> None:
        """Learn any features, partition the rows, and train for a whole cycle.

        With `may_resume`, the fitted dual layer is kept if it still suits the clusters.
        """
        current = self._current_labels(data) if self._continuing else None
        may_resume = may_resume and self._continuing and data.views is None
        if data.views is not None:
            data = self._learn_features(encoder, data, random)
        labels = self._partition(data, current, random)

        k = self._count(labels)
        resumes = may_resume and k == self.n_clusters_
        if resumes:
            anchors = _core.to_tensor(self._heads_["anchors"])
            layer = DualCompetitiveLayer(len(anchors), k)
        else:
            anchors, layer = self._new_layer(data, labels, k, n_anchors, random)
        objective = self._objective(encoder, layer, anchors, data, labels)
        schedule = _plan.full_schedule(self.max_epochs, self.batch_size, objective.data)
        self._run(objective, schedule, random, resume=resumes)
        self.cluster_centers_, self._width_ = objective.summary(random)

    def _restart(
        self, encoder: nn.Sequential, data: TrainingSet, random: _core.Random
    ) -> None:
        """Partition a stream's pool afresh, and train on it in full."""
        self._train_in_full(encoder, data, _plan.STREAM_ANCHORS, random)
        labels = self._current_labels(data)
        if self._finds_number:
            self._put_lost_clusters_last(labels)
        self._warn_of_lost_clusters(labels)

    def _take_in(
        self,
        encoder: nn.Sequential,
        data: TrainingSet,
        n_new: int,
        random: _core.Random,
    ) -> None:
        """Take in a pool's `n_new` new rows, at a low rate and the last temperature.

        The pool begins with the anchors.
        """
        labels = self._current_labels(data)
        if data.edges is not None and self._links_rows:
            if data.views is not None:
                data = data.relinked(trunk_of(encoder), random)
            labels = _graph.vote(_core.transitions(data.edges), labels)
        chosen = data.graph.nodes[: len(self._heads_["anchors"])]
        layer = _layer_at(labels[chosen], self.n_clusters_)
        objective = self._objective(encoder, layer, data.take(chosen), data, labels)
        objective.temperature = objective.temperature[1], objective.temperature[1]
        schedule = _plan.gentle_schedule(n_new, self.batch_size, data)
        self._run(objective, schedule, random, stream=True)
        self.cluster_centers_, self._width_ = objective.summary(random)

    def _run(
        self,
        objective: JointObjective,
        schedule: _core.Schedule,
        random: _core.Random,
        *,
        resume: bool = True,
        stream: bool = False,
    ) -> None:
        rate = self.learning_rate
        if rate == "auto":
            rate = _plan.automatic_rate(self.encoder, objective.data)
        if stream:
            rate /= _plan.STREAM_SLOWDOWN
        batches = objective.data.batches(schedule, random)
        self._train(
            objective,
            batches,
            schedule,
            random,
            resume=resume,
            stream=stream,
            learning_rate=rate,
        )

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

    def _put_lost_clusters_last(self, labels: np.ndarray) -> np.ndarray:
        """Close the gaps in the labels, and return each cluster's new number.

        Where the number of clusters is ours to find, the lost ones are dropped.
        """
        is_lost = np.bincount(labels, minlength=self.n_clusters_) == 0
        order = np.argsort(is_lost, kind="stable")
        kept = order[: (~is_lost).sum()] if self._finds_number else order
        self.cluster_centers_ = self.cluster_centers_[kept]
        weight = self._heads_["layer.weight"][:, kept]
        self._heads_ = self._heads_ | {"layer.weight": weight}
        return np.argsort(order)

    def _warn_of_lost_clusters(self, labels: np.ndarray) -> None:
        if (n_used := len(np.unique(labels))) < self.n_clusters_:
            warn(
                f"Only {n_used} of n_clusters={self.n_clusters} clusters have rows; "
                "the rest were lost. X may hold fewer clusters or distinct rows: lower "
                "n_clusters. Or raise max_epochs, or lower temperature.",
                ConvergenceWarning,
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


def _layer_at(labels: np.ndarray, k: int) -> DualCompetitiveLayer:
    """Return a layer with each prototype at the mean of the anchors of its label."""
    layer = DualCompetitiveLayer(len(labels), k).float()
    return layer.start_from(torch.from_numpy(labels))
