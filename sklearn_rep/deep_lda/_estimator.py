"""DeepLDATransformer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import nn

from .._core import (
    Interval,
    Labelled,
    NeuralEstimator,
    Random,
    StrOptions,
    check_fit_input,
    encode_classes,
    fitting,
    forget,
    rename_identity_encoder,
)
from ._checks import check_classes, check_priors, count_directions, warn_if_unstable
from ._columns import number_groups
from ._deep import DeepDiscriminant, or_auto
from ._fitted import LINEAR_ENCODERS
from ._head import Head, explained_variance_ratio, tempered, with_priors
from ._linear import LinearProblem
from ._unlabelled import Lesson, find_labelled, teach, warn_of_minus_one

# The rates and lengths were chosen on the data sets of the benchmarks. A gate that
# moves faster drops features on less evidence.
GATED_RATE = 0.1
DIAGONAL_STEPS = 200
# These rows give the mean confidence of a model to about 0.01.
CONFIDENCE_ROWS = 1000


class DeepLDATransformer(DeepDiscriminant):
    """Discriminant analysis that selects features, or learns them with a network.

    The default encoder puts a gate ``g = u ** depth`` on the standardised features,
    and trains it by gradient descent on::

        the sum over pairs of classes of  sqrt(p_a p_b) / (1 + D_ab^2 / 4)

    where p are the classes' shares, and D is the distance between two class means
    under a ridge discriminant of the gated features. The weakest gates are dropped as
    it goes, which traces a path from all features to one. See :doc:`/methods/deep_lda`.

    Parameters
    ----------
    n_components : int, default=None
        The number of columns that :meth:`transform` returns: at most, and by default,
        ``n_classes - 1``. For linear encoders the number of features and
        ``n_features_to_select`` bound it too. Predictions do not depend on it.
    encoder : {"gated", "diagonal", "linear", "mlp", "cnn"} or torch.nn.Module, \
default="gated"
        The first three are linear. "diagonal" is the published network, trained on
        Rayleigh's quotient, and "linear" is shrinkage LDA. The others are trained
        on :func:`~sklearn_rep.deep_lda.eigenvalue_loss`. A module is copied.
    n_features_to_select : int, default=None
        Keep exactly this many features. By default "gated" chooses by inner
        cross-validation, and the others keep all. With a network, a first training
        behind a gate chooses the features. "linear" does not select.
    feature_groups : array-like of shape (n_features,), default=None
        A label for each column. Those with the same, such as the one-hot columns of a
        variable, are kept or dropped together, and count as one feature in
        ``n_features_to_select`` and ``path_["n_features"]``.
    priors : array-like of shape (n_classes,), default=None
        The share of each class where the model will be used, in the order of
        ``classes_``; by default their shares in y. It does not affect the selection.
    unlabeled : int, float or str, default=None
        The value of y that marks a row without a label, such as -1 or NaN. The labels
        are spread to such rows over the neighbour graph, and all rows are trained on.
        One label a class is enough, and ``encoder="mlp"`` gains the most. Where
        held-out labels show that this does worse, only the labels are used.
    depth : int, default=2
        The number of diagonal layers of a gate, and of "diagonal".
    shrinkage : "auto", float in [0, 1] or None, default="auto"
        How far S_w is moved toward a multiple of the identity; None is 0. "auto" is
        chosen by inner cross-validation for linear encoders, and is 0.1 for networks.
    hidden_layer_sizes : sequence of int, default=(256, 256)
        The dense layers of "mlp" and "cnn".
    input_shape : (channels, height, width), default=None
        The image in each row, for "cnn" and for modules that take images.
    channels_last : bool, default=False
        Whether a row's values are in the order (height, width, channels).
    input_scaling : "auto", None or (mean, std), default="auto"
        What a network gets. "auto" is X centred, over one scale for all columns. None
        is X as it is. For a pretrained network, give the mean and the deviation that it
        expects, in the units of X: a number each, or one for each channel.
    max_epochs : int or "auto", default="auto"
        For networks, the passes over the data; "auto" is 50 to 2,000 steps, by the
        number of rows. A gate before it takes as many again, and at least 100 steps.
        For "diagonal", the steps; "auto" is 200. For "gated", the steps of the whole
        path, at least and by default one for each of its points.
    batch_size : int, default=256
        The rows of a network's batch, shared equally among the classes. It is raised
        to two rows a class if need be.
    learning_rate : float or "auto", default="auto"
        For networks, AdamW's peak rate; "auto" is 0.005. For "diagonal", the step
        size; "auto" adapts it. For "gated", the largest relative change of a gate
        in a step, below 1; "auto" is 0.1.
    warm_start : bool, default=False
        Whether ``fit`` trains the last network further. Linear encoders start afresh.
    callbacks : list of skorch callbacks, default=None
        Used in the training of networks. They can monitor ``train_loss``.
    device : str, default="auto"
        "auto", "cpu" or "cuda:N".
    random_state : int, RandomState instance or None, default=None
        Seeds the inner folds, and a network's weights and batches.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    scalings_ : ndarray of shape (n_features, n_components)
        For linear encoders, the directions in the units of X, with zero rows for the
        features left out: ``transform(X)`` is ``(X - mean_) @ scalings_``.
    mean_ : ndarray of shape (n_features,)
        For linear encoders, the mean of X.
    feature_importances_ : ndarray of shape (n_features,)
        For linear encoders, each feature's share of the standardised weights. For a
        network that selects, its share of the gates. It is 0 for those left out.
    markers_ : ndarray of shape (n_classes, n_features)
        For linear encoders, what one standard deviation more of a feature adds to a
        class's log probability, against the average class. It is 0 for those left out.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each direction's share of the variance between the classes.
    priors_ : ndarray of shape (n_classes,)
        The priors used.
    shrinkage_ : float
        The shrinkage used.
    path_ : dict
        For "gated", one entry for each point of the path, from dense to sparse:
        ``"n_features"``; the ``"log_loss"`` and ``"accuracy"`` of inner
        cross-validation; and lists of arrays, ``"features"`` (column indices) and
        their ``"importances"``.
    history_ : dict of ndarray
        ``"loss"`` by epoch, step or point of the path. A gate and "diagonal" add
        ``"quasi_norm"``, the conserved ``sum |w| ** (2 / depth)``, in which a dropped
        gate keeps its last value. A network's epochs follow its gate's, and have NaN
        there. "linear" has one entry.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had any.

    References
    ----------
    The diagonal network is from [Li2026]_, and the eigenvalue loss from [Dorfer2016]_.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rep import DeepLDATransformer
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DeepLDATransformer(n_features_to_select=4, random_state=0).fit(X, y)
    >>> model.get_support(indices=True)
    array([ 0,  6, 11, 12])
    >>> model.transform(X).shape
    (178, 2)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeuralEstimator._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "encoder": [StrOptions({*LINEAR_ENCODERS, "mlp", "cnn"}), nn.Module],
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "feature_groups": ["array-like", None],
        "priors": ["array-like", None],
        "unlabeled": [Real, str, None],
        "depth": [Interval(Integral, 1, None, closed="left")],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
        "learning_rate": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
    }
    _migrations: ClassVar = {2: rename_identity_encoder}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        encoder: str | nn.Module = "gated",
        n_features_to_select: int | None = None,
        feature_groups: Any = None,
        priors: Any = None,
        unlabeled: float | str | None = None,
        depth: int = 2,
        shrinkage: float | str | None = "auto",
        hidden_layer_sizes: Sequence[int] = (256, 256),
        input_shape: Sequence[int] | None = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 256,
        learning_rate: float | str = "auto",
        warm_start: bool = False,
        callbacks: Sequence[Any] | None = None,
        device: str | torch.device = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.encoder = encoder
        self.n_features_to_select = n_features_to_select
        self.feature_groups = feature_groups
        self.priors = priors
        self.unlabeled = unlabeled
        self.depth = depth
        self.shrinkage = shrinkage
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.input_scaling = input_scaling
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any) -> Self:
        """Learn the discriminant.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their classes, or `unlabeled` where there is none.

        Returns
        -------
        self : DeepLDATransformer
            The fitted estimator.
        """
        if self._is_linear or not self._continuing:  # warm_start has nothing to resume
            forget(self)
        X, labelled, y = self._check_rows(X, y)
        classes, labels = encode_classes(y)
        check_classes(classes, len(labels), getattr(self, "classes_", classes))
        if self.unlabeled is None:
            warn_of_minus_one(classes, labels)
        self._set_classes(classes, X.shape[1])
        priors = check_priors(self.priors, len(classes))
        self._unlabeled_ = self.unlabeled
        lesson = Lesson(labelled.index, labels[labelled.index])
        if len(labelled) < len(labels):
            lesson = teach(X, lesson, partial(self._predict_alone, X), self._random(X))
        self._learn(X, lesson, priors)
        return self

    def _check_rows(self, X: Any, y: Any) -> tuple[Any, Labelled, np.ndarray]:
        """Validate X and y. A row without a label gets another's, which is not used."""
        if self.unlabeled is None or y is None:
            X, y = check_fit_input(self, X, y)
            return X, Labelled(np.ones(len(y), dtype=bool)), y
        labelled = find_labelled(y, self.unlabeled)
        given = labelled.labels(y)
        X, y = check_fit_input(self, X, labelled.spread(given, given[0]))
        return X, labelled, y

    def _set_classes(self, classes: np.ndarray, n_features: int) -> None:
        """Check the parameters that depend on the classes, and store these."""
        if self.n_features_to_select is not None and self.encoder == "linear":
            raise ValueError(
                "encoder='linear' uses every feature. For n_features_to_select, "
                "use encoder='gated' or any other."
            )
        rate = or_auto(self.learning_rate, 0)
        if self.encoder == "gated" and rate >= 1:
            raise ValueError(
                f"learning_rate must be below 1 for encoder='gated'; got {rate}."
            )
        self.classes_ = classes
        n_directions = self._count_directions(n_features)
        self._n_components_ = int(self.n_components or n_directions)

    def _count_directions(self, n_features: int) -> int:
        groups = number_groups(self.feature_groups, n_features)
        return count_directions(
            len(self.classes_),
            n_features,
            int(groups.max()) + 1,
            self.n_features_to_select,
            self.n_components,
            is_linear=self._is_linear,
        )

    def _learn(self, X: Any, lesson: Lesson, priors: np.ndarray | None = None) -> None:
        X, labels = lesson.of(X)
        groups = number_groups(self.feature_groups, X.shape[1])
        if self._is_linear:
            head, gains = self._fit_linear(X, labels, groups)
        else:
            head = self._fit_network(X, labels, groups, lesson.spacing)
        self._head_ = head
        if lesson.accuracy is not None:  # it was calibrated as if no guess were wrong
            sample = X[Random(0).subset(len(labels), CONFIDENCE_ROWS)]
            head = tempered(head, self._logits(sample), lesson.accuracy)
        shares = np.bincount(labels) / len(labels)
        self._head_ = head if priors is None else with_priors(head, priors, shares)
        self.priors_ = shares if priors is None else priors
        ratios = explained_variance_ratio(self._head_, self.priors_)
        self.explained_variance_ratio_ = ratios[: self._n_components_]
        if self._is_linear:
            self._describe_columns(gains)

    def _predict_alone(self, X: Any, lesson: Lesson, rows: np.ndarray) -> np.ndarray:
        """Return the class numbers of some rows, by a quiet copy given a lesson."""
        copy = clone(self).set_params(callbacks=None, verbose=0)
        copy._set_classes(self.classes_, X.shape[1])
        copy._learn(X, lesson)
        return copy._logits(X[rows]).argmax(axis=1)

    @property
    def _scales_each_column(self) -> bool:
        return self._selects

    def _fit_linear(
        self, X: Any, labels: np.ndarray, groups: np.ndarray
    ) -> tuple[Head, np.ndarray]:
        rate = or_auto(self.learning_rate, None)
        problem = LinearProblem(X, labels, self._random(X), self.verbose)
        shrinkage = None if self.shrinkage == "auto" else float(self.shrinkage or 0)
        if self.encoder == "linear":
            fit = problem.fit_shrinkage(shrinkage)
        elif self.encoder == "gated":
            fit = problem.fit_gated(
                shrinkage,
                depth=int(self.depth),
                groups=groups,
                n_selected=self.n_features_to_select,
                min_selected=self._count_directions(X.shape[1]),
                n_steps=or_auto(self.max_epochs, None),
                learning_rate=float(rate or GATED_RATE),
            )
            self.path_ = fit.path
        else:
            fit = problem.fit_diagonal(
                shrinkage,
                depth=int(self.depth),
                groups=groups,
                n_selected=self.n_features_to_select,
                n_steps=or_auto(self.max_epochs, DIAGONAL_STEPS),
                step_size=rate and float(rate),
            )
            warn_if_unstable(fit.history, self.learning_rate)
        self.feature_importances_ = fit.importances
        self.shrinkage_ = fit.shrinkage
        self.history_ = fit.history
        self.mean_ = problem.data.preprocessor.offset
        return fit.head, problem.data.preprocessor.factors

    def _describe_columns(self, gains: np.ndarray) -> None:
        """Store a linear model's weights by column; `gains` standardise these."""
        kept = self._head_["features"]
        directions = self._head_["directions"]
        self.scalings_ = np.zeros((len(gains), self._n_components_))
        self.scalings_[kept] = directions[:, : self._n_components_]
        self.markers_ = np.zeros((len(self.classes_), len(gains)))
        self.markers_[:, kept] = (directions @ self._head_["slopes"]).T
        self.markers_ /= np.where(gains > 0, gains, 1)
