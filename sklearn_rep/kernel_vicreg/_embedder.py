"""The estimator."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from torch import nn

from .. import _core
from ._kernels import KernelFunction
from ._loss import LOSS_CONSTRAINTS, KernelVICRegLoss, name_loss_weights
from ._objective import TwoViews
from ._quality import (
    singular_values,
    warn_of_collapse,
)
from ._score import graph_groups, probe_accuracy
from ._shortcut import give_each_input_a_gain, input_gains
from ._stream import with_recent_rows

# The "mlp" sees this many axes, which bounds the cost of a step on wide data. What
# lies in further ones is lost. Text and cells hold much in weak axes.
_PRINCIPAL_AXES = {"euclidean": 100, "cosine": 208}
_MIN_ROWS_FOR_PCA = 200
# A wide, rectified last layer is what a linear probe reads best.
_MLP_HIDDEN = (256, 256)
# A pretrained model's features are all passed on, unrotated, beside so many new ones.
_LEARNED_BESIDE_FEATURES = 64
# Partial whitening: at 0 the strongest axes decide who is near, and at 1 noise counts
# as much as they do.
_GRAPH_WHITENING = 0.4
# Neighbours are sought among at least this many rows, or they would not be near.
_MIN_GRAPH_ROWS = 20_000
# A fit of unknown length links at most this many, which bounds the cost of the search.
_AUTO_GRAPH_ROWS = 200_000
# Samples that bound the cost of the inputs' gains, `effective_rank_` and `score`.
_GAIN_ROWS = 3000
_RANK_ROWS = 1000
_SCORE_ROWS = 3000
_MIN_SCORED_ROWS = 3  # one to learn from, and two groups
# The default of `n_neighbors`, fixed here so that all settings meet one graph.
_SCORE_NEIGHBORS = 8
# What a pass over the rows must take off the loss for "auto" to go on; see `Budget`.
# A deep network on views of images gains for long, at ten times the cost of a step.
_TOLERANCE = 0.08
_IMAGE_TOLERANCE = 0.35
_RATE = 3e-3


def _leave_format_2(attributes: _core.Attributes) -> None:
    name_loss_weights(attributes)
    give_each_input_a_gain(attributes)


class KernelVICRegEmbedder(
    ClassNamePrefixFeaturesOutMixin, _core.FloatTransformerMixin, _core.NeuralEstimator
):
    """Learn features from unlabelled rows with Kernel VICReg.

    Two views of each row, by default the row and a near neighbour, pass an encoder and
    a projector. With K the kernel matrix of a view's b projections, Kc its double
    centring and l the eigenvalues of Kc, training minimises a weighted sum of::

        invariance = tr(K_xx + K_x'x' - 2 K_xx') / b
        variance   = mean_i max(0, 1 - sqrt(l_i / b + 1e-4))^2
        covariance = sqrt(|Kc|_F^2 - sum_i Kc_ii^2) / b

    The first pulls the views together, and the others keep the rows apart.
    :meth:`transform` returns the encoder's output.

    Parameters
    ----------
    n_components : int, default=None
        The width of a last linear layer of the encoder. None adds no such layer, and
        suits a linear model best: the features are then the last hidden layer, the
        last feature map of ``"cnn"``, or the output of your module.
    kernel : str, callable or None, default="laplacian"
        ``"laplacian"``, ``"rbf"``, ``"rational_quadratic"``, ``"linear"``, or a
        function ``kernel(A, B)`` of two tensors that returns their kernel matrix. None
        is Euclidean VICReg. See :class:`~sklearn_rep.kernel_vicreg.KernelVICRegLoss`.
    bandwidth : float, default=1.0
        The kernel's length scale, as a multiple of the root mean squared distance
        between the batch's projections.
    loss_weights : dict of str to float, default=None
        Weights for "invariance", "variance" or "covariance", in place of the kernel's
        own. With a kernel, the variance's is scaled up with the batch size.
    approximation : {"nystroem", "rff"} or None, default=None
        Kernel features that make a step linear in `batch_size`. The exact loss is
        cubic, and takes at most 4,096 rows. ``"rff"`` needs ``"laplacian"``, ``"rbf"``
        or ``"rational_quadratic"``.
    n_kernel_features : int, default=128
        The number of features of an approximation. With as many as `batch_size`,
        ``"nystroem"`` is the exact loss.
    augmentation : str, callable or list of them, default="auto"
        How views are made. A list combines its items.

        - ``"neighbors"``: the second view is a near neighbour of the row.
        - ``"swap"``: a fifth of the cells come from other rows of the batch.
        - ``"noise"``: Gaussian noise of half the data's deviation.
        - ``"image"``: a random zoom, turn, shift, contrast and brightness.
        - ``"flip"``: half of the images are mirrored, left to right.
        - A callable ``f(X, rng)`` gets a float64 array of rows in the units of X and a
          :class:`numpy.random.Generator`, and returns the changed rows.
        - ``"auto"``: ``"image"`` if `input_shape` is set, else ``"neighbors"``.
    augmentation_strength : float, default=1.0
        A factor on the size of ``"swap"``, ``"noise"`` and ``"image"``.
    n_neighbors : int, default=8
        The number of nearest rows among which ``"neighbors"`` draws.
    metric : {"auto", "euclidean", "cosine"}, default="auto"
        How rows are compared. "cosine" ignores their lengths. "auto" chooses it for
        embeddings, word counts and cells, unless `input_shape` is set.
    encoder : {"mlp", "cnn"}, torch.nn.Module or Pretrained, default="mlp"
        The network. ``"mlp"`` sees at most 100 principal components of X, or 208 under
        the cosine. A module is copied, and gets the rows as images if `input_shape` is
        set. A trained one stays frozen unless `warm_start`. With `Pretrained`, X holds
        texts, images or sound; see :doc:`/guide/pretrained`.
    hidden_layer_sizes : "auto" or tuple of int, default="auto"
        The dense layers of a built-in encoder. "auto" is none for ``"cnn"``, and
        (256, 256) for ``"mlp"``. Unless `n_components` is set, the last of those 256
        features are then the network's inputs, so that nothing in them is forgotten.
    projector_sizes : tuple of int, default=(128, 32)
        The layers between the encoder and the loss, used only in training.
    input_shape : tuple of 3 int, default=None
        (channels, height, width), if the rows are images.
    channels_last : bool, default=False
        Whether a row holds each pixel's channels side by side.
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
        The number of passes over the rows. "auto" trains for as long as a pass clearly
        lowers the loss, up to 10,000 steps. See :ref:`budget`.
    batch_size : int, default=64
        The number of rows in a step, each seen in two views.
    learning_rate : float or "auto", default=0.003
        The peak of Adam's rate, which warms up and later falls. "auto" is the default.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    callbacks : list of skorch callbacks, default=None
        They are copied. There is no validation split: monitor ``"train_loss"``.
    verbose : int, default=0
        Whether to show a progress bar.
    device : str or torch.device, default="auto"
        "cpu", "cuda:N", "mps", or "auto", which takes a CUDA GPU for large data.
    mixed_precision : bool, default=False
        Whether a "cnn", a module or a pretrained model trains in bfloat16 on a GPU.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the batches and the views.

    Attributes
    ----------
    effective_rank_ : float
        The number of directions that the features use: the exponential of the entropy
        of their normalised singular values, on at most 1,000 training rows. It is 0
        for constant features. A fit that collapses warns.
    metric_ : str
        "euclidean" or "cosine".
    history_ : dict of str to ndarray of shape (n_epochs,)
        "loss", and the unweighted "invariance", "variance" and "covariance".
    n_iter_ : int
        The number of epochs that were run.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The names of those columns, if they are all strings.

    References
    ----------
    The loss is from [Sepanj2025]_, and that of ``kernel=None`` from [Bardes2022]_.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import KernelVICRegEmbedder
    >>> X, _ = load_iris(return_X_y=True)
    >>> embedder = KernelVICRegEmbedder(8, max_epochs=5, random_state=0).fit(X)
    >>> embedder.transform(X).shape
    (150, 8)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_core.NeuralEstimator._parameter_constraints,
        **LOSS_CONSTRAINTS,
        "metric": [_core.StrOptions(_core.METRICS)],
        "n_components": [_core.Interval(Integral, 1, None, closed="left"), None],
        "augmentation": [
            _core.StrOptions({"auto", *_core.VIEW_NAMES}),
            callable,
            list,
            tuple,
        ],
        "augmentation_strength": [_core.Interval(Real, 0, None, closed="neither")],
        "n_neighbors": [_core.Interval(Integral, 1, None, closed="left")],
        "projector_sizes": [
            "array-like",
            _core.Interval(Integral, 1, None, closed="left"),
        ],
    }
    _earlier_defaults: ClassVar = {"metric": "euclidean"}
    _migrations: ClassVar = {2: _leave_format_2}
    _recent_: np.ndarray | None
    _is_on_features = False  # those of a pretrained model

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: str | KernelFunction | None = "laplacian",
        bandwidth: float = 1.0,
        loss_weights: Mapping[str, float] | None = None,
        approximation: str | None = None,
        n_kernel_features: int = 128,
        augmentation: _core.Augmentation | Sequence[_core.Augmentation] = "auto",
        augmentation_strength: float = 1.0,
        n_neighbors: int = 8,
        metric: str = "auto",
        encoder: str | nn.Module = "mlp",
        hidden_layer_sizes: Sequence[int] | str = "auto",
        projector_sizes: Sequence[int] | int = (128, 32),
        input_shape: Sequence[int] | None = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 64,
        learning_rate: float | str = _RATE,
        warm_start: bool = False,
        callbacks: Sequence[Any] | None = None,
        verbose: int = 0,
        device: str | torch.device = "auto",
        mixed_precision: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.loss_weights = loss_weights
        self.approximation = approximation
        self.n_kernel_features = n_kernel_features
        self.augmentation = augmentation
        self.augmentation_strength = augmentation_strength
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.encoder = encoder
        self.hidden_layer_sizes = hidden_layer_sizes
        self.projector_sizes = projector_sizes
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
        """Train the encoder on unlabelled rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, at least two.
        y : None
            Ignored.

        Returns
        -------
        self : KernelVICRegEmbedder
            The fitted estimator.
        """
        X = self._fit_table(_core.check_fit_input(self, X, ensure_min_samples=2))
        self._recent_ = self._scheduled_ = None
        return self._fit(X, self.max_epochs, X.shape[0], stream=False)

    @_core.fitting
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Train for one pass over a part of the data.

        The first call fixes the centring, the scale and any PCA. Neighbours are sought
        within the part. So that a small one has them too, the estimator keeps up to
        1,000 of the latest rows, and draws its batches from those and the part.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, at least two in the first call.
        y : None
            Ignored.

        Returns
        -------
        self : KernelVICRegEmbedder
            The fitted estimator.
        """
        X = _core.check_fit_input(
            self, X, ensure_min_samples=1 if self._continuing else 2
        )
        X = self._fit_table(X)
        self._scheduled_ = self._scheduled_ or []
        window, self._recent_ = with_recent_rows(X, getattr(self, "_recent_", None))
        if window.shape[0] < 2:  # one row after `fit`: it waits for the next call
            return self
        return self._fit(window, 1, X.shape[0], stream=True)

    def _fit(self, X: Any, n_epochs: int | str, n_new: int, stream: bool) -> Self:
        """Train on a validated X, for passes of `n_new` rows."""
        augmentations = self._augmentations()
        sizes = _core.positive_integers(self.projector_sizes, "projector_sizes")
        if not sizes:
            raise ValueError("projector_sizes must hold one or more positive integers.")
        random = self._random(X)
        loss = self._make_loss(random)
        batch_size = min(self.batch_size, X.shape[0])
        loss._check_batch_size(batch_size)

        rows, encoder = self._start_encoder(X, *self._design(X, stream), random)
        self._n_outputs_ = _core.output_width(encoder, rows.width)
        n_learned = self._n_outputs_ - rows.width * self._has_shortcut
        _core.check_layer_sizes([n_learned, *sizes], "projector_sizes")
        projector = _core.mlp(n_learned, sizes[:-1], sizes[-1], random)
        views = _core.Views(
            rows,
            self._on_matrix(augmentations),
            self.augmentation_strength,
            self.input_shape,
            self.channels_last,
            random,
        )
        pairs = _core.same_row_pairs(len(rows), batch_size, random)
        schedule = self._plan(n_epochs, n_new, batch_size)
        if "neighbors" in augmentations:
            linked = _frozen_features(rows, encoder) if self._stays_frozen else rows
            graph = self._graph(linked, schedule, random)
            if len(graph.sample) > 1:  # or else all rows are the same
                size = min(batch_size, len(graph.sample))
                n_distinct = math.ceil(n_new * len(graph.sample) / len(graph.drawn))
                pairs = _core.neighbor_pairs(graph, size, random)
                schedule = self._plan(n_epochs, n_distinct, size)
        pairs = _core.read_ahead(X, pairs, schedule.n_steps)
        objective = TwoViews(views, encoder, projector, loss)
        self._resume(objective)
        phase = _core.Phase(objective, pairs, schedule, self._rate(_RATE))
        self._train([phase], random, stream=stream)

        if self._has_shortcut:
            self._balance(X[random.subset(len(rows), _GAIN_ROWS)], n_learned, random)
        sample = X[random.subset(len(rows), _RANK_ROWS)]
        features = self._encode(sample)
        spectrum = singular_values(features)
        self.effective_rank_ = _core.effective_rank(spectrum)
        if self._has_shortcut:  # the inputs would hide a collapse
            spectrum = singular_values(features[:, :n_learned])
        warn_of_collapse(spectrum, n_learned, sample, rows.preprocessor)
        return self

    def _balance(self, sample: Any, n_learned: int, random: _core.Random) -> None:
        """Scale the inputs that are passed on to their share of the variance."""
        learned = self._encode(sample)[:, :n_learned].var(axis=0).sum()
        is_table = self._table.units is not None
        gains = input_gains(self._preprocessor(sample), learned, is_table, random)
        if gains is not None:
            weights = self._encoder_["weights"] | {"0.gain": gains.astype(np.float32)}
            self._encoder_ = {**self._encoder_, "weights": weights}

    @property
    def _has_shortcut(self) -> bool:
        return self._encoder_["architecture"].get("shortcut", False)

    @property
    def metric_(self) -> str:
        """The metric, given or chosen."""
        return _core.metric_name(self._preprocessor.cosine)

    def _augmentations(self) -> list[_core.Augmentation]:
        if self._stays_frozen and self.augmentation == "auto":
            return ["neighbors"]
        return _core.checked_augmentations(self.augmentation, self.input_shape)

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        kernel_features = ["approximation", "n_kernel_features"]
        is_nystroem = self.approximation == "nystroem"
        if self.kernel in (None, "linear"):
            yield f"with kernel={self.kernel!r}", ["bandwidth"]
        if self.approximation is None:
            yield "with approximation=None", ["n_kernel_features"]
        elif is_nystroem and self.kernel == "linear":
            yield "with kernel='linear', which is exact at any size", kernel_features
        elif is_nystroem and self.n_kernel_features >= max(self.batch_size, 3):
            yield "unless n_kernel_features is below batch_size", kernel_features
        augmentations = self._augmentations()
        if "neighbors" not in augmentations:
            yield "without the augmentation 'neighbors'", ["n_neighbors"]
        if not any(name in augmentations for name in ("swap", "noise", "image")):
            reason = "without the augmentation 'swap', 'noise' or 'image'"
            yield reason, ["augmentation_strength"]

    def _on_features(self, encoded: _core.Encoded) -> dict[str, Any]:
        return super()._on_features(encoded) | {"_is_on_features": True}

    def _reads_images(self) -> bool:
        return _core.changes_images(self._augmentations()) or super()._reads_images()

    def _code(self) -> list[Any]:
        return [self.encoder, self.kernel]

    def _make_loss(self, random: _core.Random) -> KernelVICRegLoss:
        params = {name: getattr(self, name) for name in LOSS_CONSTRAINTS}
        if isinstance(self.kernel, nn.Module):  # training must not change the user's
            params["kernel"] = _core.copied_module(self.kernel)
        return KernelVICRegLoss(**params, generator=random.torch)

    def _design(self, X: Any, stream: bool) -> tuple[_core.Layers, _core.Preprocessing]:
        # A few first rows of a stream cannot tell which axes matter for the rest.
        is_few = stream and X.shape[0] < _MIN_ROWS_FOR_PCA
        cosine = self._uses_cosine(X, self.metric, self.input_shape is None)
        n_axes = _PRINCIPAL_AXES[_core.metric_name(cosine)]
        hidden: Sequence[int] = _MLP_HIDDEN if self.encoder == "mlp" else ()
        is_default = (
            self.encoder == "mlp"
            and self.n_components is None
            and isinstance(self.input_scaling, str)
            and isinstance(self.hidden_layer_sizes, str)
        )
        if is_default and self._is_on_features:
            hidden = _MLP_HIDDEN[0], _LEARNED_BESIDE_FEATURES + X.shape[1]
            layers = _core.Layers(auto_hidden=hidden, shortcut=True)
            return layers, _core.Preprocessing(cosine)
        layers = _core.Layers(
            self.n_components,
            auto_hidden=hidden,
            batch_norm=self.encoder == "cnn",
            shortcut=is_default and not (is_few and X.shape[1] > n_axes),
        )
        return layers, _core.Preprocessing(cosine, None if is_few else n_axes)

    def _plan(
        self, n_epochs: int | str, n_rows: int, batch_size: int
    ) -> _core.Schedule:
        is_deep = self.encoder != "mlp" and _core.changes_images(self._augmentations())
        tolerance = _IMAGE_TOLERANCE if is_deep else _TOLERANCE
        return _core.Budget.of(n_epochs, max(n_rows, batch_size), batch_size, tolerance)

    def _graph(
        self, rows: _core.Rows, schedule: _core.Schedule, random: _core.Random
    ) -> _core.NeighborGraph:
        # Rows that a short run on large data will never visit need no neighbours.
        n_visits = schedule.n_steps * schedule.batch_size
        if isinstance(schedule, _core.Budget):
            n_visits = min(n_visits, _AUTO_GRAPH_ROWS)
        return _core.NeighborGraph.build(
            rows,
            self.n_neighbors,
            random,
            max_rows=max(n_visits, _MIN_GRAPH_ROWS),
            whitening=_GRAPH_WHITENING,
        )

    def transform(self, X: Any) -> np.ndarray:
        """Return the encoder's features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            In float32 for float32 rows, and otherwise in float64.
        """
        X = _core.check_predict_input(self, X)
        return self._encode(X, dtype=_core.output_dtype(X))

    @_core.on_device
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the accuracy of a linear probe on groups that X itself suggests.

        The rows are split into 10 to 30 groups along their neighbour graph. A ridge
        classifier learns the groups from the features of 100 rows, and is tested on the
        rest. That needs no labels, and does not depend on the loss or on the features'
        scale, so it compares any two settings on the same rows. Use rows that `fit` has
        not seen.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, at least three. Of many, a fixed sample of 3,000 is used.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the accuracy.

        Returns
        -------
        score : float
            From 0 to 1; higher is better. Constant features score 0, and so do fewer
            than three distinct rows.
        """
        X = _core.check_predict_input(self, X, ensure_min_samples=_MIN_SCORED_ROWS)
        weights = _core.check_weights(sample_weight, X)
        # The graph depends on X alone, so that every candidate meets the same one.
        random = _core.Random(0)
        chosen = random.subset(X.shape[0], _SCORE_ROWS)
        X = X[chosen]
        weights = weights[chosen]
        if not weights.any():
            raise ValueError("sample_weight is zero for all the rows that are scored.")
        graph = _core.NeighborGraph.build(
            _core.Rows(X, _core.Preprocessor.fit(X, units=self._table.units)),
            min(_SCORE_NEIGHBORS, (X.shape[0] - 1) // 2),
            random,
            max_rows=_SCORE_ROWS,
            whitening=_GRAPH_WHITENING,
        )
        if len(graph.sample) < _MIN_SCORED_ROWS:
            return 0.0
        groups = graph_groups(graph.edges(), random.numpy)
        weights = graph.pooled(weights) * graph.counts
        features = self._encode(X[graph.sample])
        return probe_accuracy(features, groups, weights, random.numpy)

    @property
    def _n_features_out(self) -> int:
        return self._n_outputs_


def _frozen_features(rows: _core.Rows, encoder: nn.Sequential) -> _core.Rows:
    """Return what a trained module makes of the rows, among which it has neighbours."""
    features = _core.outputs_of(_core.trunk_of(encoder), rows, np.arange(len(rows)))
    return _core.Rows(features, device=rows.device)
