"""DeepLDATransformer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import (
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    clone,
)
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
)
from torch import nn

from .._core import (
    FloatTransformerMixin,
    Interval,
    Labelled,
    NeuralEstimator,
    Preprocessor,
    Random,
    Schedule,
    StrOptions,
    check_fit_input,
    check_predict_input,
    check_weights,
    encode_classes,
    fitting,
    forget,
    linear,
    output_dtype,
    plain,
    set_weights,
)
from ._calibration import stratified_folds
from ._checks import (
    check_classes,
    count_directions,
    warn_if_collapsed,
    warn_if_unstable,
)
from ._head import Head, project, tempered
from ._linear import LinearProblem
from ._network import EigenvalueObjective, fit_head, jittered, stratified_batches
from ._unlabelled import Lesson, find_labelled, teach, warn_of_minus_one

LINEAR_ENCODERS = ("gated", "diagonal", "identity")

# The rates and lengths were chosen on the data sets of the benchmarks. A gate that
# moves faster drops features on less evidence.
GATED_RATE = 0.15
DIAGONAL_STEPS = 200
NETWORK_RATE = 5e-3
# A network's steps grow with its rows, up to a bound on the time of a fit.
NETWORK_STEPS_PER_ROW = 0.6
NETWORK_STEP_RANGE = (50, 2_000)
# Without it, a batch's classes can be told apart by shrinking them to points.
NETWORK_SHRINKAGE = 0.1
# A network is calibrated on one fold of this many, of at most so many rows.
NETWORK_FOLDS = 8
NETWORK_HELD_OUT_ROWS = 400
# Guessed classes come from fewer axes than these, so an "mlp" needs no more.
GUESSED_AXES = 200
# These rows give the mean confidence of a model to about 0.01.
CONFIDENCE_ROWS = 1000


def _is_linear(estimator: DeepLDATransformer) -> bool:
    return isinstance(estimator.encoder, str) and estimator.encoder in LINEAR_ENCODERS


def _has_support(estimator: DeepLDATransformer) -> bool:
    """Ask the fitted model if there is one: `encoder` may have been set since."""
    is_fitted = hasattr(estimator, "_head_")
    return hasattr(estimator, "scalings_") if is_fitted else _is_linear(estimator)


def _or_auto(value: Any, automatic: Any) -> Any:
    return automatic if isinstance(value, str) else value


class DeepLDATransformer(
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    FloatTransformerMixin,
    NeuralEstimator,
):
    """Discriminant analysis that selects features, or learns them with a network.

    The default encoder puts a gate ``g = u ** depth`` on the standardised features,
    and trains it by gradient descent on::

        sum_i 1 / (1 + l_i),    l_i: the eigenvalues of (G S_b G, G S_w G + ridge I)

    where ``G = diag(g / |g|)``, and S_b and S_w are the covariances between and within
    classes. The weakest gates are dropped as it goes, which traces a path from all
    features to one. See :doc:`/methods/deep_lda`.

    Parameters
    ----------
    n_components : int, default=None
        The number of columns that :meth:`transform` returns: at most, and by default,
        the least of ``n_classes - 1``, the number of features (for linear encoders)
        and ``n_features_to_select``. Predictions do not depend on it.
    encoder : {"gated", "diagonal", "identity", "mlp", "cnn"} or torch.nn.Module, \
default="gated"
        The first three are linear. "diagonal" is the published network, trained on
        Rayleigh's quotient, and "identity" is shrinkage LDA. The others are trained
        on :func:`~sklearn_rep.deep_lda.eigenvalue_loss`. A module is copied.
    n_features_to_select : int, default=None
        Keep exactly this many features. By default "gated" chooses by inner
        cross-validation and "diagonal" keeps all. Other encoders do not select.
    unlabeled : int, float or str, default=None
        The value of y that marks a row without a label, such as -1 or NaN. The labels
        are spread to such rows over the neighbour graph, and all rows are trained on.
        One label a class is enough, and ``encoder="mlp"`` gains the most. Where
        held-out labels show that this does worse, only the labels are used.
    depth : int, default=2
        The number of diagonal layers of "gated" and "diagonal".
    shrinkage : "auto", float in [0, 1] or None, default="auto"
        How far S_w is moved toward a multiple of the identity; None is 0. "auto" is
        chosen by inner cross-validation for linear encoders, and is 0.1 for networks.
    hidden_layer_sizes : sequence of int, default=(256, 256)
        The dense layers of "mlp" and "cnn".
    input_shape : (channels, height, width), default=None
        The image in each row, for "cnn" and for modules that take images.
    channels_last : bool, default=False
        Whether a row's values are in the order (height, width, channels).
    max_epochs : int or "auto", default="auto"
        For networks, the passes over the data; "auto" is 50 to 2,000 steps, by the
        number of rows. For "diagonal", the steps; "auto" is 200. For "gated", the
        steps of the whole path, at least and by default one for each of its points.
    batch_size : int, default=256
        The rows of a network's batch, shared equally among the classes. It is raised
        to two rows a class if need be.
    learning_rate : float or "auto", default="auto"
        For networks, AdamW's peak rate; "auto" is 0.005. For "diagonal", the step
        size; "auto" adapts it. For "gated", the largest relative change of a gate
        in a step, below 1; "auto" is 0.15.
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
        For linear encoders, each feature's share of the standardised weights.
    shrinkage_ : float
        The shrinkage used.
    path_ : dict
        For "gated", one entry for each point of the path, from dense to sparse:
        ``"n_features"``; the ``"log_loss"`` and ``"accuracy"`` of inner
        cross-validation; and lists of arrays, ``"features"`` (column indices) and
        their ``"importances"``.
    history_ : dict of ndarray
        ``"loss"`` by epoch, step or point of the path. "gated" and "diagonal" add
        ``"quasi_norm"``, the conserved ``sum |w| ** (2 / depth)``, in which a dropped
        gate keeps its last value. "identity" has one entry.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had any.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_rep import DeepLDATransformer
    >>> X, y = load_wine(return_X_y=True)
    >>> model = DeepLDATransformer(n_features_to_select=4, random_state=0).fit(X, y)
    >>> model.get_support(indices=True)
    array([ 0,  6,  9, 12])
    >>> model.transform(X).shape
    (178, 2)
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeuralEstimator._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "encoder": [StrOptions({*LINEAR_ENCODERS, "mlp", "cnn"}), nn.Module],
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "unlabeled": [Real, str, None],
        "depth": [Interval(Integral, 1, None, closed="left")],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
        "learning_rate": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
    }
    _head_: Head
    _unlabeled_: float | str | None = None  # as in models saved before `unlabeled`

    def __init__(
        self,
        n_components: int | None = None,
        *,
        encoder: str | nn.Module = "gated",
        n_features_to_select: int | None = None,
        unlabeled: float | str | None = None,
        depth: int = 2,
        shrinkage: float | str | None = "auto",
        hidden_layer_sizes: Sequence[int] = (256, 256),
        input_shape: Sequence[int] | None = None,
        channels_last: bool = False,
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
        self.unlabeled = unlabeled
        self.depth = depth
        self.shrinkage = shrinkage
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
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
        if _is_linear(self) or not self._continuing:  # warm_start has nothing to resume
            forget(self)
        X, labelled, y = self._check_rows(X, y)
        classes, labels = encode_classes(y)
        check_classes(classes, len(labels), getattr(self, "classes_", classes))
        if self.unlabeled is None:
            warn_of_minus_one(classes, labels)
        self._set_classes(classes, X.shape[1])
        self._unlabeled_ = self.unlabeled
        lesson = Lesson(labelled.index, labels[labelled.index])
        if len(labelled) < len(labels):
            lesson = teach(X, lesson, partial(self._predict_alone, X), self._random(X))
        self._learn(X, lesson)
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
        selects = self.encoder in ("gated", "diagonal")
        if self.n_features_to_select is not None and not selects:
            raise ValueError(
                "n_features_to_select needs encoder='gated' or 'diagonal'; other "
                "encoders use every feature."
            )
        rate = _or_auto(self.learning_rate, 0)
        if self.encoder == "gated" and rate >= 1:
            raise ValueError(
                f"learning_rate must be below 1 for encoder='gated'; got {rate}."
            )
        self.classes_ = classes
        n_directions = self._count_directions(n_features)
        self._n_components_ = int(self.n_components or n_directions)

    def _count_directions(self, n_features: int) -> int:
        return count_directions(
            len(self.classes_),
            n_features if _is_linear(self) else None,
            self.n_features_to_select,
            self.n_components,
        )

    def _learn(self, X: Any, lesson: Lesson) -> None:
        X, labels = lesson.of(X)
        if _is_linear(self):
            self._fit_linear(X, labels)
        else:
            self._fit_network(X, labels, lesson.spacing)
        if lesson.accuracy is not None:  # it was calibrated as if no guess were wrong
            sample = X[Random(0).subset(len(labels), CONFIDENCE_ROWS)]
            self._head_ = tempered(self._head_, self._logits(sample), lesson.accuracy)

    def _predict_alone(self, X: Any, lesson: Lesson, rows: np.ndarray) -> np.ndarray:
        """Return the class numbers of some rows, by a quiet copy given a lesson."""
        copy = clone(self).set_params(callbacks=None, verbose=0)
        copy._set_classes(self.classes_, X.shape[1])
        copy._learn(X, lesson)
        return copy._logits(X[rows]).argmax(axis=1)

    @property
    def _scales_each_column(self) -> bool:
        return _is_linear(self)

    def _fit_linear(self, X: Any, labels: np.ndarray) -> None:
        rate = _or_auto(self.learning_rate, None)
        problem = LinearProblem(X, labels, self._random(X), self.verbose)
        shrinkage = None if self.shrinkage == "auto" else float(self.shrinkage or 0)
        if self.encoder == "identity":
            fit = problem.fit_identity(shrinkage)
        elif self.encoder == "gated":
            fit = problem.fit_gated(
                shrinkage,
                depth=int(self.depth),
                n_selected=self.n_features_to_select,
                min_selected=self._count_directions(X.shape[1]),
                n_steps=_or_auto(self.max_epochs, None),
                learning_rate=float(rate or GATED_RATE),
            )
            self.path_ = fit.path
        else:
            fit = problem.fit_diagonal(
                shrinkage,
                depth=int(self.depth),
                n_selected=self.n_features_to_select,
                n_steps=_or_auto(self.max_epochs, DIAGONAL_STEPS),
                step_size=rate and float(rate),
            )
            warn_if_unstable(fit.history, self.learning_rate)
        self._head_ = fit.head
        self.feature_importances_ = fit.importances
        self.shrinkage_ = fit.shrinkage
        self.history_ = fit.history
        self.mean_ = problem.data.preprocessor.offset
        self.scalings_ = np.zeros((X.shape[1], self._n_components_))
        directions = fit.head["directions"][:, : self._n_components_]
        self.scalings_[fit.head["features"]] = directions

    def _fit_network(self, X: Any, labels: np.ndarray, jitter: float) -> None:
        random = self._random(X)
        if not self._continuing:  # a warm start must hold out the same rows
            self._split_seed_ = random.seed()
        split = np.random.default_rng(self._split_seed_)
        held_out, *_ = stratified_folds(
            labels, NETWORK_FOLDS, NETWORK_HELD_OUT_ROWS, split
        )
        training = np.delete(np.arange(len(labels)), held_out)
        self.shrinkage_ = float(_or_auto(self.shrinkage, NETWORK_SHRINKAGE) or 0)
        rows, encoder = self._start(
            X,
            len(self.classes_) - 1,
            random,
            n_principal=GUESSED_AXES if jitter else None,
        )
        auto_steps = int(
            np.clip(NETWORK_STEPS_PER_ROW * len(training), *NETWORK_STEP_RANGE)
        )
        schedule = Schedule.plan(
            self.max_epochs, len(training), self.batch_size, auto_steps
        )
        if jitter:  # or the network would learn the wrong guesses by heart
            batch = jittered(rows, jitter, random)
        else:
            batch = rows.feeding(encoder[0] if self._kind == "mlp" else None)
        self._train(
            EigenvalueObjective(encoder, batch, self.shrinkage_),
            stratified_batches(training, labels, schedule.batch_size, random),
            schedule,
            random,
            learning_rate=_or_auto(self.learning_rate, NETWORK_RATE),
        )
        self._head_ = fit_head(self._encode(X), labels, held_out, random.device)
        warn_if_collapsed(self._head_)

    def _project(self, X: Any) -> np.ndarray:
        is_network = hasattr(self, "_encoder_")
        return project(self._head_, self._encode(X) if is_network else X)

    def _logits(self, X: Any) -> np.ndarray:
        return self._project(X) @ self._head_["slopes"] + self._head_["bias"]

    def transform(self, X: Any) -> np.ndarray:
        """Project rows on the directions that best separate the classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            The most discriminant direction comes first.
        """
        X = check_predict_input(self, X)
        return self._project(X)[:, : self._n_components_].astype(output_dtype(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Values from ``classes_``.
        """
        logits = self._logits(check_predict_input(self, X))
        return self.classes_[logits.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities, calibrated in ``fit`` on held-out rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        X = check_predict_input(self, X)
        return softmax(self._logits(X), axis=1).astype(output_dtype(X), copy=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The weighted share of the rows that are predicted rightly.
        """
        if self._unlabeled_ is None:
            weights = plain(sample_weight, "sample_weight")
            return super().score(X, plain(y, "y"), weights)
        labelled = find_labelled(y, self._unlabeled_)
        X = check_predict_input(self, X)
        check_consistent_length(X, np.zeros(labelled.n_rows))
        weights = check_weights(sample_weight, X)[labelled.index]
        predicted = self.classes_[self._logits(labelled.rows(X)).argmax(axis=1)]
        return accuracy_score(labelled.labels(y), predicted, sample_weight=weights)

    @available_if(_has_support)
    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return the features that a linear encoder kept.

        Parameters
        ----------
        indices : bool, default=False
            Whether to return column indices in place of a mask.

        Returns
        -------
        support : ndarray
            A boolean mask of shape (n_features,), or indices in rising order.
        """
        check_is_fitted(self, "scalings_")
        mask = np.zeros(self.n_features_in_, dtype=bool)
        mask[self._head_["features"]] = True
        return np.flatnonzero(mask) if indices else mask

    def get_encoder(self) -> nn.Sequential:
        """Return :meth:`transform` as a torch module.

        Returns
        -------
        encoder : torch.nn.Module
            A copy on the CPU, in evaluation mode. It takes a tensor of shape
            (n_samples, n_features), in the units of X.
        """
        check_is_fitted(self)
        if hasattr(self, "_encoder_"):
            layers = super().get_encoder()
            weight = self._head_["directions"][:, : self._n_components_]
            bias = -self._head_["center"] @ weight
        else:
            layers = nn.Sequential(self._input_layer(Preprocessor(self.mean_)))
            weight = self.scalings_
            bias = np.zeros(self._n_components_)
        last = linear(len(weight), self._n_components_, Random(0))
        set_weights(last, {"weight": weight.T, "bias": bias})
        return layers.append(last).eval()

    @property
    def _n_features_out(self) -> int:
        return self._n_components_
