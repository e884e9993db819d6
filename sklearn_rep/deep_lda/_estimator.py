"""DeepLDATransformer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import clone
from torch import nn

from .. import _core
from .._core import Interval, StrOptions, SupervisedEstimator, fitting
from . import _checks
from ._fitted import LINEAR_ENCODERS
from ._lda._examples import Examples
from ._lda._head import (
    Head,
    among_classes,
    column_weights,
    explained_variance_ratio,
    tempered,
    with_all_classes,
    with_priors,
)
from ._linear._diagonal import fit_diagonal
from ._linear._gated import fit_gated
from ._linear._problem import LinearProblem
from ._linear._shrinkage import fit_shrinkage
from ._network_fit import NetworkDiscriminant
from ._selection import Selection
from ._unlabelled._marker import find_labelled, warn_of_minus_one
from ._unlabelled._pseudo_labels import PseudoLabels, find_pseudo_labels
from ._weights import ClassWeights, observed


class DeepLDATransformer(NetworkDiscriminant):
    """Discriminant analysis that selects features, or learns them with a network.

    The default encoder multiplies each standardised feature by a learned weight, its
    gate ``g = u ** depth``. Gradient descent on the gates minimises::

        the sum over pairs of classes of  sqrt(p_a p_b) / (1 + D_ab^2 / 4)

    where p are the class proportions, and D is the distance between two class means
    under a ridge discriminant of the gated features. The weakest features are dropped
    at each step, which traces a path from all features to one. See
    :doc:`/methods/deep_lda`.

    Parameters
    ----------
    n_components : int, default=None
        The number of columns that :meth:`transform` returns: at most, and by default,
        ``n_classes - 1``. For linear encoders the number of features and
        ``n_features_to_select`` bound it too. Predictions do not depend on it.
    encoder : {"gated", "diagonal", "linear", "mlp", "cnn"}, torch.nn.Module or \
Pretrained, default="gated"
        The first three are linear. "diagonal" is the published network, trained on
        Rayleigh's quotient, and "linear" is shrinkage LDA. The others are networks;
        see :doc:`/guide/networks`. A module is copied. With `Pretrained`, X holds
        texts, images or sound; see :doc:`/guide/pretrained`.
    objective : {"likelihood", "eigenvalue"}, default="likelihood"
        What a network is trained on: the likelihood of the labels under an LDA of its
        output, or the published :func:`~sklearn_rep.deep_lda.eigenvalue_loss`.
    n_features_to_select : int, default=None
        Keep exactly this many features. By default "gated" chooses by inner
        cross-validation, and the others keep all. A network is trained once with gates
        to choose the features, and then again on those. "linear" does not select.
    feature_groups : array-like of shape (n_features,), default=None
        A group label for each column. Columns with the same label, such as the one-hot
        columns of a variable, are kept or dropped together, and count as one feature in
        ``n_features_to_select`` and ``path_["n_features"]``.
    priors : array-like of shape (n_classes,), default=None
        The class proportions where the model will be used, in the order of
        ``classes_``. The default is the weighted proportions in y. They do not affect
        the selection.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows; "balanced" gives all classes the
        same total. It shapes the selection and the directions, and the probabilities
        too unless `priors` is given. A class without weight is never predicted.
    unlabeled : int, float or str, default=None
        The value of y that marks a row without a label, such as -1 or NaN. Such rows
        get pseudo-labels from the nearest-neighbour graph, and are trained on if
        cross-validation and the clusters of X suggest that this helps. One label a
        class is enough.
    depth : int, default=2
        The number of diagonal layers of a gate, and of "diagonal".
    shrinkage : "auto", float in [0, 1] or None, default="auto"
        How far the within-class covariance is shrunk towards a multiple of the
        identity; None is 0. "auto" is chosen by inner cross-validation for linear
        encoders. It is 0.1 in the eigenvalue loss. Under "likelihood" it is 0.001, and
        shapes only `transform`.
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        The widths of the dense layers of "cnn", and of each network in the "mlp"
        ensemble. "auto" is (128, 128).
    input_shape : (channels, height, width), default=None
        The image in each row, for "cnn" and for modules that take images.
    channels_last : bool, default=False
        Whether a row's values are in the order (height, width, channels).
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
        For networks, the maximum number of epochs; "auto" allows more steps for more
        rows. Their feature selection takes as many epochs, or 500 to 2,000 steps for
        "auto". For "diagonal", the number of steps; "auto" is 200. For "gated", the
        number of steps along the whole path; the minimum and default is one for each
        point.
    batch_size : int, default=256
        The number of rows in a network's batch. Feature selection and the eigenvalue
        loss draw equally from each class, and at least two rows a class.
    learning_rate : float or "auto", default="auto"
        For networks, AdamW's peak rate; "auto" is at most 0.005, and lower for many
        columns. For "diagonal", the step size; "auto" adapts it. For "gated", the
        largest relative change of a gate in a step, below 1; "auto" is 0.1.
    early_stopping : "auto" or bool, default="auto"
        Whether validation rows stop a network's training, calibrate it, and blend an
        "mlp" with a linear model. "auto" is True, except that a warm start does not
        stop early.
    validation_fraction : float or int, default=0.125
        The fraction or number of rows that each network holds out for validation.
    warm_start : bool, default=False
        Whether ``fit`` trains the last network further.
    callbacks : list of skorch callbacks, default=None
        Used in the training of networks. They can monitor ``train_loss`` or
        ``valid_loss``.
    device : str, default="auto"
        "auto", "cpu", "cuda:N" or "mps".
    mixed_precision : bool, default=False
        Whether a "cnn", a module or a pretrained model trains in bfloat16 on a GPU.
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
        For linear encoders, the change in a class's log probability, relative to the
        average class, when a feature rises by one standard deviation. It is 0 for
        dropped features.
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
        there. "linear" has one entry. Early stopping adds ``"validation_loss"``.
    n_iter_ : int
        The number of those entries.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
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
        **SupervisedEstimator._parameter_constraints,
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "encoder": [
            StrOptions({*LINEAR_ENCODERS, "mlp", "cnn"}),
            nn.Module,
            _core.Pretrained,
        ],
        "objective": [StrOptions({"likelihood", "eigenvalue"})],
        "n_features_to_select": [Interval(Integral, 1, None, closed="left"), None],
        "feature_groups": ["array-like", None],
        "priors": ["array-like", None],
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
        "unlabeled": [Real, str, None],
        "depth": [Interval(Integral, 1, None, closed="left")],
        "shrinkage": [StrOptions({"auto"}), Interval(Real, 0, 1, closed="both"), None],
    }
    _migrations: ClassVar = {2: _core.rename_identity_encoder}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        encoder: str | nn.Module = "gated",
        objective: str = "likelihood",
        n_features_to_select: int | None = None,
        feature_groups: Any = None,
        priors: Any = None,
        class_weight: Any = None,
        unlabeled: float | str | None = None,
        depth: int = 2,
        shrinkage: float | str | None = "auto",
        hidden_layer_sizes: Sequence[int] | str = "auto",
        input_shape: Sequence[int] | None = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = 256,
        learning_rate: float | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = _core.VALIDATION_FRACTION,
        warm_start: bool = False,
        callbacks: Sequence[Any] | None = None,
        device: str | torch.device = "auto",
        mixed_precision: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.encoder = encoder
        self.objective = objective
        self.n_features_to_select = n_features_to_select
        self.feature_groups = feature_groups
        self.priors = priors
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.depth = depth
        self.shrinkage = shrinkage
        self.hidden_layer_sizes = hidden_layer_sizes
        self.input_shape = input_shape
        self.channels_last = channels_last
        self.input_scaling = input_scaling
        self.missing_values = missing_values
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.device = device
        self.mixed_precision = mixed_precision
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Learn the discriminant.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their classes, or `unlabeled` where there is none.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. A weight of 2 counts as a repeated row, and 0 as none.

        Returns
        -------
        self : DeepLDATransformer
            The fitted estimator.
        """
        if self._is_linear or not self._continuing:  # warm_start has nothing to resume
            _core.forget(self)
        X, labelled, y = self._check_rows(X, y)
        classes, labels = _core.encode_classes(y)
        _checks.check_classes(classes, len(labels), getattr(self, "classes_", classes))
        if self.unlabeled is None:
            warn_of_minus_one(classes, labels)
        priors = _checks.check_priors(self.priors, len(classes))
        labels = labelled.spread(labels[labelled.index], -1)
        weights = _core.check_weights(sample_weight, X)
        by_class = ClassWeights.of(self.class_weight, classes, labels, weights)
        priors = by_class.learnt_priors(priors)
        X, labels, weights = by_class.counted(X, labels, weights)
        total = by_class.times(labels, weights)
        target = _core.Target.of(labels, are_classes=True)
        X = self._fit_table(X, target, None if (total == 1).all() else total)
        self._set_classes(classes[by_class.is_learnt])
        self._unlabeled_ = self.unlabeled

        training, examples, pseudo = self._training_rows(X, labels, weights, by_class)
        gains = self._fit_discriminant(training, by_class.on(examples), pseudo.spacing)
        if pseudo.accuracy is not None:  # the fit had no true label to calibrate on
            logits = self._logits(pseudo.sample)
            self._head_ = tempered(self._head_, logits, pseudo.accuracy)
        self._describe(priors, gains)
        self._restore_classes(classes, by_class.is_learnt)
        if self.encoder == "gated":
            n_points = len(self.path_["n_features"])
            if _checks.or_auto(self.max_epochs, 0) <= n_points:
                reason = f"up to {n_points}, as each point of the path takes a step"
                self._warn_of_unused(reason, ["max_epochs"])
        return self

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        if self._is_linear:
            names = ["objective", "batch_size", "warm_start", "callbacks"]
            names += ["early_stopping", "validation_fraction"]
            if self.encoder == "linear":
                names += ["feature_groups", "depth", "max_epochs", "learning_rate"]
            yield f"with encoder={self.encoder!r}", names
        if self.n_features_to_select is None:
            if not self._is_linear:
                reason = "on a network without n_features_to_select"
                yield reason, ["feature_groups", "depth"]
            elif self.encoder == "diagonal":
                yield "on 'diagonal' without n_features_to_select", ["feature_groups"]

    def _check_rows(self, X: Any, y: Any) -> tuple[Any, _core.Labelled, np.ndarray]:
        """Validate X and y. A row without a label gets another's, which is not used."""
        if self.unlabeled is None or y is None:
            X, y = _core.check_fit_input(self, X, y)
            return X, _core.Labelled(np.ones(len(y), dtype=bool)), y
        labelled = find_labelled(y, self.unlabeled)
        given = labelled.labels(y)
        X, y = _core.check_fit_input(self, X, labelled.spread(given, given[0]))
        return X, labelled, y

    def _labels(self, n_rows: int, arguments: dict[str, Any]) -> _core.Labels:
        stand_in = np.zeros((n_rows, 1))
        _, labelled, y = clone(self)._check_rows(stand_in, arguments["y"])
        weights = _core.check_weights(arguments.get("sample_weight"), stand_in)
        return _core.Labels(labelled.index, labelled.rows(y), labelled.rows(weights))

    def _sharpen(self, factor: float) -> None:
        head = self._head_
        slopes, bias = factor * head["slopes"], factor * head["bias"]
        self._head_ = {**head, "slopes": slopes, "bias": bias}

    def _restore_classes(self, classes: np.ndarray, is_learnt: np.ndarray) -> None:
        """Give the classes that had no weight their place in the results."""
        self.classes_ = classes
        self._head_ = with_all_classes(self._head_, is_learnt)
        self.priors_ = among_classes(self.priors_, is_learnt, 0)
        if self._is_linear:
            self.markers_ = among_classes(self.markers_.T, is_learnt, 0).T.copy()

    def _set_classes(self, classes: np.ndarray) -> None:
        """Check the parameters that depend on the classes, and store these."""
        _checks.check_encoder(
            self.encoder, self.n_features_to_select, self.learning_rate
        )
        self.classes_ = classes
        n_directions = self._count_directions()
        self._n_components_ = int(self.n_components or n_directions)

    @property
    def _selection(self) -> Selection:
        return Selection(self._table, self.feature_groups, self.n_features_to_select)

    def _count_directions(self) -> int:
        selection = self._selection
        return _checks.count_directions(
            len(self.classes_),
            selection.table.n_features,
            selection.table.width,
            selection.n_groups,
            self.n_features_to_select,
            self.n_components,
            is_linear=self._is_linear,
        )

    def _training_rows(
        self, X: Any, labels: np.ndarray, weights: np.ndarray, by_class: ClassWeights
    ) -> tuple[Any, Examples, PseudoLabels]:
        """Return the rows with labels, and any that are given pseudo-labels."""
        matrix, examples = observed(X, labels, weights)
        if labels.min() >= 0:
            return matrix, examples, PseudoLabels()
        pseudo = find_pseudo_labels(
            matrix,
            by_class.on(examples),
            self._table,
            self._random(X),
            fit_predict=self._fit_predict_copy,
            is_linear=self._is_linear,
            is_perceptron=self.encoder == "mlp",
        )
        if pseudo.labels is None:  # in the order that a fit without the others has
            rows = np.flatnonzero(labels >= 0)
            return *observed(X[rows], labels[rows], weights[rows]), pseudo
        rows = np.flatnonzero(pseudo.labels >= 0)
        matrix = matrix if len(rows) == matrix.shape[0] else matrix[rows]
        return matrix, examples._replace(labels=pseudo.labels).take(rows), pseudo

    def _fit_predict_copy(self, X: Any, examples: Examples, new: Any) -> np.ndarray:
        """Fit a quiet copy, and return the class numbers that it gives `new` rows."""
        copy = clone(self).set_params(callbacks=None, verbose=0)
        copy._table_ = self._table_
        copy._set_classes(self.classes_)
        copy._fit_discriminant(X, examples)
        return copy._logits(new).argmax(axis=1)

    def _fit_discriminant(
        self, X: Any, examples: Examples, noise: float = 0.0
    ) -> np.ndarray | None:
        """Fit the encoder with its LDA. If linear, return the columns' factors."""
        selection, gains = self._selection, None
        if self._is_linear:
            self._head_, gains = self._fit_linear(X, examples, selection)
        else:
            self._head_ = self._fit_network(X, examples, selection, noise)
        self.priors_ = examples.shares
        return gains

    def _describe(self, priors: np.ndarray | None, gains: np.ndarray | None) -> None:
        """Move the head to any priors, and store what it says about the columns."""
        if priors is not None:
            self._head_ = with_priors(self._head_, priors, self.priors_)
            self.priors_ = priors
        head, selection = self._head_, self._selection
        ratios = explained_variance_ratio(head, self.priors_)
        self.explained_variance_ratio_ = ratios[: self._n_components_]
        table = selection.table
        if gains is not None:
            scalings, markers = column_weights(head, gains)
            self.scalings_ = table.weights(scalings.T[: self._n_components_]).T.copy()
            self.markers_ = table.weights(markers)
        if self._selects:
            kept = head["features"] if self._columns_ is None else self._columns_
            self._support_ = selection.support(kept)
            self._table_ = table.filling_from(self._support_).state

    def _fit_linear(
        self, X: Any, examples: Examples, selection: Selection
    ) -> tuple[Head, np.ndarray]:
        """Return the head, and the factors that standardise the columns."""
        table = selection.table
        problem = LinearProblem(
            X,
            examples,
            table,
            self._random(X),
            self.verbose,
            # Its steps magnify rounding, so a sparse X would not give the dense fit.
            may_stay_sparse=self.encoder != "diagonal",
        )
        deviations = problem.deviations
        shrinkage = None if self.shrinkage == "auto" else float(self.shrinkage or 0)
        rate = _checks.or_auto(self.learning_rate, None)
        if self.encoder == "linear":
            fit = fit_shrinkage(problem, shrinkage)
        elif self.encoder == "gated":
            fit = fit_gated(
                problem,
                shrinkage,
                depth=int(self.depth),
                groups=selection.groups,
                n_selected=selection.n_selected,
                min_selected=self._count_directions(),
                n_steps=_checks.or_auto(self.max_epochs, None),
                learning_rate=rate,
            )
            self.path_ = selection.path(fit.path, deviations)
        else:
            fit = fit_diagonal(
                problem,
                shrinkage,
                depth=int(self.depth),
                groups=selection.groups,
                n_selected=selection.n_selected,
                n_steps=_checks.or_auto(self.max_epochs, None),
                step_size=rate and float(rate),
            )
            _checks.warn_if_unstable(fit.history, self.learning_rate)
        self.feature_importances_ = selection.importances(fit.importances * deviations)
        self.shrinkage_ = fit.shrinkage
        self.history_ = fit.history
        self.mean_ = table.of_numbers(problem.standardising.offset)
        return fit.head, problem.standardising.factors
