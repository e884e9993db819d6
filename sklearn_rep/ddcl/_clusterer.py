"""The estimator."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from .. import _core
from . import _checks, _novelty, _stream
from ._fitted import FittedClusterer
from ._layer import DualCompetitiveLayer
from ._partition import _kmeans, _linkage, _search
from ._partition._graph import Graph
from ._partition._measures import vote
from ._training import _anchors, _plan
from ._training._data import TrainingSet
from ._training._objective import FeatureObjective, JointObjective

# Until their number is found, there are taken to be this many. With fewer, small tight
# clusters would pass for near copies of a row.
_ASSUMED_CLUSTERS = 25
# The graph from which the number is found, if training has none.
_COUNTING_NEIGHBORS = 10


def _leave_format_2(attributes: _core.Attributes) -> None:
    _core.rename_identity_encoder(attributes)
    _novelty.describe_kept_rows(attributes)


class DDCLClusterer(FittedClusterer):
    """Deep dual competitive learning: clusters and an embedding, trained together.

    An encoder maps rows to features z. A dual competitive layer outputs prototypes
    p as mixtures of the features of some anchor rows. Both minimise::

        L_q = mean_n sum_j q_nj |z_n - p_j|^2,  q_nj = softmax_j(-|z_n - p_j|^2 / T)

    with the other terms of :class:`~sklearn_rep.ddcl.DDCLLoss`, and a term that keeps
    the neighbours of a row close to it. Training starts from a partition of the
    neighbour graph. On images the encoder first learns from randomly changed copies,
    called views, and the graph is built on its features. The label of any row is its
    nearest prototype.

    Parameters
    ----------
    n_clusters : int or "auto", default=4
        The number of clusters, at most 1,000. "auto" finds it, and finds 1 in noise.
    resolution : float, default=1.0
        With ``n_clusters="auto"``, a higher value gives more and smaller clusters.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        How rows are compared. "cosine" ignores their lengths, and gives the frequent
        columns of counts less weight. "auto" chooses it for embeddings, word counts and
        cells, unless `input_shape` is set or the encoder is "linear".
    n_components : int, default=10
        The width of a network's embedding.
    encoder : {"mlp", "cnn", "linear"}, torch.nn.Module or Pretrained, default="mlp"
        The network. Without views, "mlp" sees at most 50 principal components, or 128
        under the cosine. "cnn" needs `input_shape`. "linear" trains only the
        prototypes, on the centred and scaled X, from k-means and without a graph. A
        module is copied, and gets a linear layer behind it unless it has
        `n_components` outputs. A trained one stays frozen unless `warm_start`. With
        `Pretrained`, X holds texts, images or sound; see :doc:`/guide/pretrained`.
    augmentation : str, callable, list of them or None, default="auto"
        Views, as in :class:`KernelVICRegEmbedder`. The encoder learns from them, and
        the clusters are sought in its features. With None they are sought in X. "auto"
        is "image" for "cnn" or a new module with `input_shape`, and else None.
    objective : {"soft", "ols"}, default="soft"
        Whether to minimise L_q, or ``L_OLS = mean_n |z_n - sum_j q_nj p_j|^2``.
    n_neighbors : int, default=10
        The neighbours of each row in the graph. As many more, up to 10, get weaker
        links. With 0 no rows are linked, and the start is k-means.
    n_init : int, default=6
        The runs of each way to partition the graph, from which the start is chosen.
        k-means on the rows is run as often, and at least 10 times.
    temperature : tuple of two floats, default=(0.2, 0.05)
        T at the first and the last step, in units of the embedding's variance.
    loss_weights : dict of str to float, default=None
        Weights that replace the defaults: "quantization", "balance", "entropy",
        "separation" and "quadratic" as in :class:`~sklearn_rep.ddcl.DDCLLoss`;
        "neighbors" (1); and "start" (1), the cross-entropy between q and the starting
        partition, which fades to 0 in the course of training. With views, "start" is 10
        and "separation" 0.003, and "neighbors" weighs the contrast too. Otherwise
        "start" is 3 where repeated rows count as weights.
    hidden_layer_sizes : tuple of int or "auto", default=(96, 96, 96)
        The widths of the hidden layers of "mlp", and of those that end "cnn". "auto" is
        the default.
    input_shape : tuple of int, default=None
        (channels, height, width), to which rows are reshaped for "cnn" or a module.
    channels_last : bool, default=False
        Whether the rows of X hold images as (height, width, channels).
    input_scaling : "auto", "shared", "columns", None or (mean, std), default="auto"
        "columns" divides each column by its own robust scale, and "shared" uses one
        scale for all. "auto" is "shared" for pixels, spectra and embeddings, and
        "columns" for a table. None leaves a network's input unscaled. For a trained
        module, give the mean and standard deviation that it expects, in the units of X,
        as numbers or for each channel.
    missing_values : "auto", number or list, default="auto"
        The codes for a missing value, besides NaN and None. "auto" recognises codes
        such as 999 or -9999 that lie far from the rest of their column. See
        :doc:`/guide/tables`.
    max_epochs : int or "auto", default="auto"
        The passes over the rows. With views, two thirds go to learning the features.
        "auto" trains for as long as a pass clearly lowers the loss; see :ref:`budget`.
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
        "cpu", "cuda:N", "mps", or "auto" for a CUDA GPU if there is one and X is large.
    mixed_precision : bool, default=False
        Whether a "cnn", a module or a pretrained model trains in bfloat16 on a GPU.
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
    linkage_ : ndarray of shape (`n_clusters_` - 1, 4)
        How the clusters merge, in the format of
        :func:`scipy.cluster.hierarchy.linkage`. The leaves are the clusters, and those
        that ``n_clusters="auto"`` would join merge below a height of 1.
    metric_ : str
        "euclidean" or "cosine".
    history_ : dict of str to ndarray of shape (n_epochs,)
        The mean in each epoch of what :class:`~sklearn_rep.ddcl.DDCLLoss` returns,
        such as "loss", "L_q", "L_OLS", "V", "separation" and "concentration", and of
        "neighbors" and "start" where those terms are used. With views, "start" is NaN
        while the features are learned.
    n_iter_ : int
        The number of epochs that were run.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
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
        "encoder": [
            _core.StrOptions({"mlp", "cnn", "linear"}),
            nn.Module,
            _core.Pretrained,
        ],
        "objective": [_core.StrOptions({"soft", "ols"})],
        "n_neighbors": [_core.Interval(Integral, 0, None, closed="left")],
        "n_init": [_core.Interval(Integral, 1, None, closed="left")],
        "temperature": ["array-like"],
        "loss_weights": "no_validation",  # its own check shows the form to use
    }
    _earlier_defaults: ClassVar = {"metric": "euclidean", "augmentation": None}
    _migrations: ClassVar = {2: _leave_format_2}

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
        hidden_layer_sizes: tuple[int, ...] | str = _plan.HIDDEN_LAYER_SIZES,
        input_shape: tuple[int, int, int] | None = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 256,
        learning_rate: float | str = "auto",
        warm_start: bool = False,
        callbacks: list[Any] | None = None,
        verbose: int = 0,
        device: str | torch.device = "auto",
        mixed_precision: bool = False,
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
        self.missing_values = missing_values
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.verbose = verbose
        self.device = device
        self.mixed_precision = mixed_precision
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
        X = self._fit_table(_core.check_fit_input(self, X))
        self._check_settings(X.shape[0])
        self._scheduled_ = None
        random = self._random(X)
        rows, encoder = self._prepare(X, random)
        data = self._training_set(rows, random)

        current = self._current_labels(data) if self._continuing else None
        data = self._learn_features(encoder, data, random)
        start = self._partition(data.graph, current, random)
        self._learn_clusters(encoder, data, start, _anchors.ANCHORS, random)

        self._memory_ = np.empty((0, rows.width), dtype=np.float32)
        self._n_seen_ = self._n_seen_at_start_ = len(rows)
        self._reference_, anchors = self._describe(rows, random)
        self._heads_ = self._heads_ | {"anchors": anchors}
        labels = self._predict(X)
        self.labels_ = self._put_lost_clusters_last(labels)[labels]
        self._link_clusters(
            data.graph, self.labels_[data.graph.neighbors.sample], random
        )
        _checks.warn_of_lost_clusters(self.labels_, self.n_clusters_)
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
        X = self._fit_table(_core.check_fit_input(self, X))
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
        can_link = is_first or _stream.can_link(len(pool), n_seen)
        data = self._training_set(pool, random, can_link)

        is_due = n_seen >= 2 * self._n_seen_at_start_
        if self._finds_number and not is_first:
            n_earlier = len(pool) - len(chunk)
            is_new = _stream.has_new_cluster(data.graph, n_earlier)
            is_due = can_link and (is_due or is_new)
        if is_due:
            self._restart(encoder, data, random)
            self._n_seen_at_start_ = n_seen
        else:
            self._update(encoder, data, len(chunk), random)

        self._memory_ = _stream.remember(
            self._memory_, self._n_seen_, chunk, len(rows), random
        )
        if is_first:
            self._reference_ = {**self._describe(rows, random)[0], "n_fixed": 0}
        if (kept := self._reference_) is not None:
            self._reference_ = _novelty.with_memory(
                kept, self._memory_, rows.preprocessor, self._expected_clusters, random
            )
        self._n_seen_ = n_seen
        self.labels_ = self._predict(X)
        return self

    @property
    def _finds_number(self) -> bool:
        return isinstance(self.n_clusters, str)

    @property
    def _expected_clusters(self) -> int:
        return _ASSUMED_CLUSTERS if self._finds_number else int(self.n_clusters)

    @property
    def _links_rows(self) -> bool:
        return self.encoder != "linear" and self.n_neighbors > 0

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        if not self._finds_number:
            yield "unless n_clusters='auto'", ["resolution"]
            if not self._links_rows and self.n_init <= _kmeans.MIN_STARTS:
                reason = f"without a graph, as k-means gets {_kmeans.MIN_STARTS} starts"
                yield reason, ["n_init"]
        if self.encoder == "linear":
            yield "with encoder='linear'", ["n_components", "n_neighbors"]

    def _reads_images(self) -> bool:
        return _core.changes_images(self._augmentations()) or super()._reads_images()

    def _count(self, labels: np.ndarray) -> int:
        """Return the number of prototypes for a partition."""
        return int(labels.max() + 1 if self._finds_number else self.n_clusters)

    def _check_settings(self, n_rows: int) -> None:
        _checks.check_temperature(self.temperature)
        _checks.check_loss_weights(self.loss_weights)
        if not self._links_rows and not self._augmentations():
            _checks.warn_of_neighbor_weight(self.loss_weights)
        if not self._finds_number:
            fitted = self.n_clusters_ if self._continuing else None
            _checks.check_given_clusters(int(self.n_clusters), n_rows, fitted)

    def _augmentations(self) -> list[_core.Augmentation]:
        takes_images = self.encoder not in ("mlp", "linear") and (
            self.input_shape is not None
        )
        if self.augmentation is None or (
            self.augmentation == "auto" and (self._stays_frozen or not takes_images)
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
        is_linear = self.encoder == "linear"
        may_choose = self.input_shape is None and not is_linear
        cosine = self._uses_cosine(X, self.metric, may_choose)
        sizes, n_axes = (self.n_components, _plan.HIDDEN_LAYER_SIZES), None
        if is_linear:
            layers = _core.Layers()
        elif self._augmentations():
            divisor = _plan.VIEW_CHANNEL_DIVISOR
            layers = _core.Layers(*sizes, batch_norm=True, channel_divisor=divisor)
        else:
            layers = _core.Layers(*sizes, activation="silu")
            n_axes = _core.graph_axes(cosine)
        preprocessing = _core.Preprocessing(cosine, n_axes, by_rarity=True)
        return self._start_encoder(X, layers, preprocessing, random)

    def _training_set(
        self, rows: _core.Rows, random: _core.Random, can_link: bool = True
    ) -> TrainingSet:
        """Return a sample of the rows, with its neighbour graph and any views."""
        n_neighbors = _COUNTING_NEIGHBORS if self._finds_number else 0
        if self._links_rows:
            n_neighbors = self.n_neighbors
        k = self._expected_clusters
        graph = Graph.build(rows, n_neighbors * can_link, k, random)
        if not (augmentations := self._augmentations()):
            return TrainingSet(rows, graph)
        image = self.input_shape, self.channels_last
        augmentations = self._on_matrix(augmentations)
        views = _core.Views(rows, augmentations, _plan.VIEW_STRENGTH, *image, random)
        return TrainingSet(rows, graph, views)

    def _learn_features(
        self, encoder: nn.Sequential, data: TrainingSet, random: _core.Random
    ) -> TrainingSet:
        """Train on any views, and return the rows with the graph of their features."""
        if data.views is None and not self._stays_frozen:
            return data
        trunk = _core.trunk_of(encoder)
        schedule = _plan.feature_schedule(self.max_epochs, self.batch_size, data)
        if schedule.n_epochs and any(p.requires_grad for p in trunk.parameters()):
            k = self._expected_clusters
            labels = _kmeans.rough_partition(data.graph, k, random)
            layer, anchors = _anchors.new_layer(data, labels, k, random)
            kind = partial(FeatureObjective, random=random)
            objective = self._objective(encoder, layer, anchors, data, labels, kind)
            self._train([self._phase(objective, schedule, random)], random)
        return data.relinked(trunk, random)

    def _partition(
        self, graph: Graph, current: np.ndarray | None, random: _core.Random
    ) -> np.ndarray:
        """Return the starting partition, numbered like any `current` labels."""
        if self._finds_number:
            labels = _search.detect_clusters(
                graph, self.resolution, self.n_init, random
            )
            k = self._count(labels)
            _checks.check_found_clusters(k)
            if not self._links_rows:
                labels = _kmeans.kmeans_partition(graph, k, self.n_init, random)
        else:
            k = self._expected_clusters
            labels = _search.partition_into(graph, k, self.n_init, random, current)
        return labels if current is None else _search.numbered_like(labels, current, k)

    def _learn_clusters(
        self,
        encoder: nn.Sequential,
        data: TrainingSet,
        start: np.ndarray,
        n_anchors: int,
        random: _core.Random,
    ) -> None:
        """Train the encoder and a new dual layer from the partition `start`."""
        k, is_linear = self._count(start), self.encoder == "linear"
        layer, anchors = _anchors.new_layer(
            data, start, k, random, least=n_anchors, is_linear=is_linear
        )
        objective = self._objective(encoder, layer, anchors, data, start)
        schedule = _plan.full_schedule(self.max_epochs, self.batch_size, objective.data)
        self._train([self._phase(objective, schedule, random)], random)
        self.cluster_centers_, self._width_ = objective.prototypes(random)

    def _restart(
        self, encoder: nn.Sequential, data: TrainingSet, random: _core.Random
    ) -> None:
        """Partition a stream's pool afresh, and train on it as `fit` does."""
        current = self._current_labels(data) if self._continuing else None
        data = self._learn_features(encoder, data, random)
        start = self._partition(data.graph, current, random)
        self._learn_clusters(encoder, data, start, _anchors.STREAM_ANCHORS, random)
        labels = self._current_labels(data)
        if self._finds_number:
            labels = self._put_lost_clusters_last(labels)[labels]
        self._link_clusters(data.graph, labels, random)
        _checks.warn_of_lost_clusters(labels, self.n_clusters_)

    def _update(
        self,
        encoder: nn.Sequential,
        data: TrainingSet,
        n_new: int,
        random: _core.Random,
    ) -> None:
        """Learn from a pool's `n_new` new rows, at a low rate and the last temperature.

        The pool begins with the anchors.
        """
        labels = self._current_labels(data)
        if data.graph.edges is not None and self._links_rows:
            if data.views is not None or self._stays_frozen:
                data = data.relinked(_core.trunk_of(encoder), random)
            labels = vote(_core.transitions(data.graph.edges), labels)
        chosen = data.graph.neighbors.nodes[: len(self._heads_["anchors"])]
        layer = _anchors.layer_at(labels[chosen], self.n_clusters_)
        objective = self._objective(encoder, layer, data.take(chosen), data, labels)
        objective.temperature = objective.temperature[1], objective.temperature[1]
        schedule = _plan.update_schedule(n_new, self.batch_size, data)
        self._resume(objective)
        phase = self._phase(objective, schedule, random, _plan.STREAM_SLOWDOWN)
        self._train([phase], random, stream=True)
        self.cluster_centers_, self._width_ = objective.prototypes(random)

    def _objective(
        self,
        encoder: nn.Module,
        layer: DualCompetitiveLayer,
        anchors: Tensor,
        data: TrainingSet,
        labels: np.ndarray,
        kind: Any = JointObjective,
    ) -> JointObjective:
        given = _checks.check_loss_weights(self.loss_weights)
        return kind(
            encoder,
            layer,
            anchors,
            data if self._links_rows else data.unlinked(),
            labels,
            objective=self.objective,
            weights=_plan.default_weights(self.encoder, data) | given,
            temperature=_checks.check_temperature(self.temperature),
        )

    def _phase(
        self,
        objective: JointObjective,
        schedule: _core.Schedule,
        random: _core.Random,
        slowdown: float = 1,
    ) -> _core.Phase:
        rate = self._rate(_plan.automatic_rate(self.encoder, objective.data))
        batches = objective.data.batches(schedule, random)
        return _core.Phase(objective, batches, schedule, rate / slowdown)

    def _link_clusters(
        self, graph: Graph, labels: np.ndarray, random: _core.Random
    ) -> None:
        is_found = self._finds_number
        resolution = self.resolution if is_found else 1.0
        self.linkage_ = _linkage.linkage(
            graph, labels, self.n_clusters_, resolution, random, were_found=is_found
        )

    def _describe(
        self, rows: _core.Rows, random: _core.Random
    ) -> tuple[_novelty.Reference, np.ndarray]:
        """Return what stands for the rows in `score_samples`, and for the anchors."""
        anchors = self._heads_["anchors"]
        return _novelty.new_reference(rows, self._expected_clusters, anchors, random)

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
