"""What the PMH classifier and regressor share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, is_classifier
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._core import (
    VALIDATION_FRACTION,
    AddedLater,
    Backbone,
    Change,
    Encoded,
    FloatTransformerMixin,
    Interval,
    Labels,
    Preprocessing,
    Pretrained,
    Random,
    Rows,
    ScalingLayer,
    StrOptions,
    SupervisedEstimator,
    Target,
    beside_linear,
    check_fit_input,
    check_predict_input,
    fitting,
    forget,
    linear,
    linear_with,
    missing_targets,
    on_device,
    output_dtype,
    output_width,
    restore_encoder,
)
from ._data._matrix import labelled_table_matrix
from ._data._metadata import METADATA, Metadata
from ._data._sample import (
    Sample,
    observed,
    with_weights,
    without_missing_targets,
    without_weightless,
)
from ._data._targets import Targets, checked_labels, labelled_score, placeholders
from ._sigma._augmentation import D3Augmentation
from ._sigma._choice import SIGMA_CONSTRAINT, HasSigma, as_estimator, inner_copy
from ._sigma._on_features import change_of, of_features, with_augmentations_of
from ._sigma._strength import Setting, chosen_setting
from ._sigma._temporal import D6Temporal
from ._training._nuisance import Nuisance
from ._training._objective import Penalty, PMHObjective

HIDDEN_LAYER_SIZES = (128, 128)
BATCH_SIZE = 128
WARMUP = 0.1
# Rows that are changed anew at each step are more to learn. A third share adds nothing.
_EFFORT_FOR_CHANGES = 2
# The strength of white noise that nobody has measured. A classifier's margins absorb
# slight noise, but it flattens a regression function wherever that is steep.
_GUESS_IN_REGRESSION = 0.003


class PMHModel(
    ClassNamePrefixFeaturesOutMixin,
    FloatTransformerMixin,
    HasSigma,
    SupervisedEstimator,
):
    """A network with a linear head, trained with the Jacobian penalty."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = METADATA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SupervisedEstimator._parameter_constraints,
        "sigma": SIGMA_CONSTRAINT,
        "strength": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "encoder": [StrOptions({"mlp", "cnn", "linear"}), nn.Module, Pretrained],
        "penalty_on": [StrOptions({"output", "layers"})],
        "control": [StrOptions({"wrong", "signal", "isotropic"}), None],
        "warmup": [Interval(Real, 0, 1, closed="both")],
        "cap": [Interval(Real, 0, None, closed="neither"), None],
    }
    _placeholders_: Sequence[Any] = ()
    shrinkage_ = AddedLater()
    rank_ = AddedLater()

    def __init__(
        self,
        sigma: Any = "D2",
        *,
        strength: float | str = "auto",
        encoder: Any = "mlp",
        penalty_on: str = "output",
        control: str | None = None,
        warmup: float = WARMUP,
        cap: float | None = None,
        hidden_layer_sizes: Any = HIDDEN_LAYER_SIZES,
        input_shape: Any = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = BATCH_SIZE,
        learning_rate: float | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = VALIDATION_FRACTION,
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "auto",
        mixed_precision: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.sigma = sigma
        self.strength = strength
        self.encoder = encoder
        self.penalty_on = penalty_on
        self.control = control
        self.warmup = warmup
        self.cap = cap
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
    def fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any = None,
        sample_group: Any = None,
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Estimate Sigma on all rows, then train on the labelled ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, labelled or not. They may have missing values, and a DataFrame may
            have text and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Unlabelled rows may hold any placeholder. A row whose numeric
            target is a code for a missing value, such as -9999, is left out.
        sample_domain : array-like of shape (n_samples,), default=None
            The site, instrument or batch of each row, as an integer or a string, or one
            such column for each factor. A negative integer marks an unlabelled row,
            whose y is not read.
        sample_group : array-like of shape (n_samples,), default=None
            Rows with the same value are repeated measurements of one sample. A negative
            value marks a row without repeats. A group is held out as a whole.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the loss. A row of weight 0 is left out, of Sigma too.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if not self._continuing:
            forget(self)
        X = check_fit_input(self, X)
        known = Metadata.checked(sample_domain, sample_group, X.shape[0])
        data, training, factors = self._read(X, y, with_weights(known, sample_weight))
        classes = getattr(self, "classes_", None)
        self._placeholders_ = placeholders(y, known.labelled, classes)

        random = self._random(training.X)
        # With draws of its own, so that all arms share their start and their batches.
        noise = Random(random.seed(), random.device)
        self.sigma_ = inner_copy(self.sigma, self, noise)._fit_for(self, *data)
        self.sigma_._warn_of_unused("inside a PMH model", ["damping"])
        matched = self._matched(self.sigma_, data, noise)
        setting = self._setting(data, matched)
        matched = setting.applied(matched)
        self.strength_ = float(
            matched.strength if self.strength == "auto" else self.strength
        )
        self.shrinkage_ = setting.shrinkage
        self.rank_ = len(matched.without_changes().factor)
        if setting.has_copies and self.control is None:
            data = data.with_copies()
            training = observed(data.labelled(), factors)
        X, targets, task = training.X, training.targets, training.task(self._n_outputs)

        blur = None
        if self.strength_ and not self.sigma_._is_guess_:
            blur = (
                matched.without_changes().times(1 / self.sigma_._columns.gains).blur()
            )
        layers = self._layers(task, HIDDEN_LAYER_SIZES, blur=blur)
        scaling = Preprocessing(weights=task.weights)
        rows, encoder = self._start_encoder(X, layers, scaling, random)
        nuisance = self._of_arm(self.sigma_, matched, X, targets, noise)
        self._minimise(rows, encoder, training, data, nuisance, random, noise)
        return self

    def _setting(self, data: Sample, matched: Nuisance) -> Setting:
        """Return what ``strength="auto"`` makes of Sigma."""
        is_open = self.strength == "auto" and self.sigma_._is_open(data.known)
        if np.any(matched.epsilon) or not is_open:  # An adversary follows the model.
            return Setting()
        rng = Random(0).numpy  # All arms, and all seeds, choose alike.
        is_linear = self.encoder == "linear"
        return chosen_setting(self.sigma_, data, matched, is_linear, rng)

    def _read(self, X: Any, y: Any, known: Metadata) -> tuple[Sample, Sample, Any]:
        """Validate y; return the rows for Sigma, those to train on, and class weights.

        Copies are merged into weights, unless Sigma needs each row's metadata or place.
        """
        are_classes = is_classifier(self)
        y = checked_labels(
            y, known.require_labelled(), are_classes, type(self).__name__
        )
        if not are_classes:
            X, y, known = without_missing_targets(X, y, known, self.missing_values)
        values, factors = self._fit_targets(y, known.labelled.rows(known.row_weights))
        X, values, known = without_weightless(X, values, known)
        targets = Targets(values, are_classes)
        X, known = labelled_table_matrix(self, X, known, Target.of(*targets))
        data = Sample(X, targets.spread(known.labelled), known)
        training = observed(data.labelled(), factors)
        terms = as_estimator(self.sigma)._with_terms()
        has_metadata = known.domain is not None or known.group is not None
        if has_metadata or any(isinstance(term, D6Temporal) for term in terms):
            return data, training, factors
        return training, training, factors

    def _labels(self, n_rows: int, arguments: dict[str, Any]) -> Labels:
        domain, group = map(arguments.get, METADATA)
        known = Metadata.checked(domain, group, n_rows)
        known = with_weights(known, arguments.get("sample_weight"))
        labelled, are_classes = known.require_labelled(), is_classifier(self)
        y = checked_labels(arguments["y"], labelled, are_classes, type(self).__name__)
        own = known.of_rows(labelled.index)
        weights = own.row_weights
        if not are_classes:
            y = y.reshape(len(y), -1)
            weights = weights * ~missing_targets(y, self.missing_values).any(axis=1)
        return Labels(labelled.index, y, weights, own.group, own.domain)

    def _change(self, backbone: Backbone, inputs: Any) -> tuple[Change | None, float]:
        change = change_of(self.sigma, backbone, inputs)
        strength = 1.0 if self.strength == "auto" else float(self.strength)
        return change if strength and self.control is None else None, strength

    def _on_features(self, encoded: Encoded) -> dict[str, Any]:
        return super()._on_features(encoded) | {
            "sigma": of_features(self.sigma, encoded)
        }

    def _adopt(self, twin: Self, model: Pretrained) -> None:
        super()._adopt(twin, model)
        with_augmentations_of(self.sigma, self.sigma_)

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        if self.strength == 0:
            yield "with strength=0", ["penalty_on", "control", "warmup", "cap"]
        elif self.encoder == "linear":
            yield "with encoder='linear'", ["penalty_on"]
        elif self.encoder == "mlp" and np.size(self.hidden_layer_sizes) == 0:
            # A layer that changes the units of the input would count as a hidden one.
            names = ["penalty_on"] if isinstance(self.input_scaling, str) else []
            yield "without a hidden layer", names

    def _reads_images(self) -> bool:
        return super()._reads_images() or any(
            term._changes_images() and term.input_shape is None
            for term in as_estimator(self.sigma)._with_terms()
            if isinstance(term, D3Augmentation)
        )

    def _fit_targets(
        self, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the class codes or standardised columns, and any class weights."""
        raise NotImplementedError

    @property
    def _n_outputs(self) -> int:
        """The number of logits or of targets."""
        raise NotImplementedError

    def _matched(self, sigma: Any, data: Sample, noise: Random) -> Nuisance:
        """Return what a fitted Sigma asks the model to be penalised along."""
        nuisance = sigma._nuisance(data.X, data.known, noise.numpy)
        if nuisance.pairs is not None and self.encoder != "mlp":
            raise ValueError("D4DomainShift(per_layer=True) needs encoder='mlp'.")
        if sigma._is_guess_ and not data.targets.are_classes:
            return replace(nuisance, strength=_GUESS_IN_REGRESSION)
        return nuisance

    def _of_arm(
        self, sigma: Any, nuisance: Nuisance, X: Any, targets: Targets, noise: Random
    ) -> Nuisance:
        """Return the nuisance or its control, in the units of the preprocessed rows.

        A control has Sigma's trace in the units in which that was given or estimated.
        """
        gains = sigma._columns.gains
        if self.control is not None:
            nuisance = nuisance.without_changes()
            if sigma._is_given():
                nuisance, gains = nuisance.times(1 / gains), 1.0
            else:
                X = sigma._columns.scaled(X)
        if self.control == "isotropic":
            nuisance = nuisance.isotropic_control()
        elif self.control == "wrong":
            nuisance = nuisance.wrong_control(noise.numpy)
        elif self.control == "signal":
            nuisance = nuisance.signal_control(X, targets)
        scaling = self._preprocessor
        factors = 1 / scaling.scale if scaling.gains is None else scaling.factors
        return nuisance.times(factors / gains)

    def _minimise(
        self,
        rows: Rows,
        encoder: nn.Sequential,
        training: Sample,
        data: Sample,
        nuisance: Nuisance,
        random: Random,
        noise: Random,
    ) -> None:
        """Train the encoder and a head on the preprocessed rows."""
        task = training.task(self._n_outputs)
        with self._seeded(random):
            head = linear(output_width(encoder, rows.width), self._n_outputs, random)
        on_layers = self.penalty_on == "layers" and len(encoder) > 0
        settings = self.strength, on_layers, self.cap
        is_guess = self.sigma_._is_guess_ and settings == ("auto", False, None)
        objective = PMHObjective(
            encoder,
            head,
            rows,
            task,
            self._baseline(task),
            nuisance,
            Penalty(self.strength_, on_layers, self.cap, is_guess),
            min(self.batch_size, len(rows)),
            noise,
            is_built_in=self._kind != "module",
        )
        self._resume(objective)
        is_penalised = bool(objective.active or objective.changes) and not is_guess
        phases = self._phases(
            objective,
            self._split(task, rows.source, objective.n_members, random),
            random,
            effort=_EFFORT_FOR_CHANGES if objective.changes else 1,
            warm_up=0.0 if self._continuing or not self.strength_ else self.warmup,
            has_linear=not is_penalised or self._can_judge_linear(data, nuisance),
            penalty=nuisance.on_linear_model(self.strength_) if is_penalised else None,
        )
        self._train(phases, random, weights=task.weights)

    def _can_judge_linear(self, data: Sample, nuisance: Nuisance) -> bool:
        """Tell whether held-out rows show what a penalised linear model is worth.

        It cannot follow changes that differ by row. A Sigma that ties the rows gives it
        their labels, unless those are held out together. And it relies on weak
        directions, in which an unlabelled domain may differ unseen but for pairs.
        """
        known = data.known
        is_unseen = len(known.labelled) < known.labelled.n_rows and known.group is None
        is_within_groups = known.group is not None and self.sigma_._is_from_rows(known)
        ties = not is_within_groups and self.sigma_._ties_rows(data.X, known)
        return not (nuisance.changes or is_unseen or ties)

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias from features to logits or predictions."""
        weight, bias = self._heads_["head.weight"], self._heads_["head.bias"]
        if (blend := self._blend_) is None:
            return weight, bias
        gain = np.float64(blend["gain"])
        return gain * weight, gain * bias + blend["baseline"] + blend["bias"]

    @property
    def _linear_weight(self) -> np.ndarray | None:
        """The weights of the linear model that is added to the network, if any."""
        return self._blend_["weight"] if self._blend_ else None

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the float64 logits or predictions of rows of the matrix."""
        if self._is_linear and sparse.issparse(X):
            weight, bias = self._linear_model()
            return X @ weight.T + bias
        weight, bias = self._head()
        outputs = self._encode(X, lambda features: features @ weight.T + bias)
        if (beside := self._linear_weight) is not None:
            outputs += self._linear_part(X, beside)
        return outputs

    def _predictions(self, X: Any) -> np.ndarray:
        """Return what `predict` does, given rows of the matrix."""
        raise NotImplementedError

    @property
    def _is_linear(self) -> bool:
        return self._kind == "identity"

    @property
    def _n_features_out(self) -> int:
        return self._heads_["head.weight"].shape[0 if self._is_linear else 1]

    def _linear_model(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias of a linear model on the matrix."""
        check_is_fitted(self)
        if not self._is_linear:
            raise AttributeError("coef_ and intercept_ need encoder='linear'.")
        return self._preprocessor.folded(*self._head())

    def transform(self, X: Any) -> np.ndarray:
        """Return the encoder's features; for a linear model, its outputs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            The input of the linear head. ``penalty_on="output"`` makes only the head's
            output robust, so use "layers" if other models will use these features.
        """
        X = check_predict_input(self, X)
        dtype = output_dtype(X)
        if self._is_linear:
            return self._outputs(X).astype(dtype, copy=False)
        return self._encode(X, dtype=dtype)

    def get_encoder(self) -> nn.Sequential:
        """Return the network that `transform` applies, with its preprocessing.

        Returns
        -------
        encoder : torch.nn.Module
            A copy on the CPU, in evaluation mode. It takes a tensor of shape
            (n_samples, n_features), in the units of X.
        """
        check_is_fitted(self)
        return self.get_network() if self._is_linear else super().get_encoder()

    @on_device
    def get_network(self) -> nn.Sequential:
        """Return the whole predictor, with its preprocessing.

        Returns
        -------
        network : torch.nn.Module
            A copy on the CPU, in evaluation mode. It maps rows in the units of X to
            logits, or to predictions of shape (n_samples, n_targets).
        """
        check_is_fitted(self)
        network = self._network(torch.float32)
        network[0] = self._input_layer(self._preprocessor)
        return beside_linear(network, self._linear_weight).eval()

    @on_device
    def _network(self, dtype: torch.dtype) -> nn.Sequential:
        """Return the trained network of the matrix, without any linear model."""
        scaling = ScalingLayer(self._preprocessor)
        network = nn.Sequential(scaling, *restore_encoder(self._encoder_))
        network.append(linear_with(*self._head(), dtype)).eval()
        return network.double() if dtype == torch.float64 else network

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sample_domain: Any = None,
        sample_group: Any = None,
    ) -> float:
        """Return the accuracy, or for a regressor R^2, on the labelled rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        sample_domain : array-like of shape (n_samples,), default=None
            Rows with a negative domain are left out. By default, those are left out
            whose y is the placeholder that `fit` saw: for a classifier any one label
            that is no class, and for a regressor NaN.
        sample_group : array-like of shape (n_samples,), default=None
            Not used; accepted so that searches can pass what `fit` takes.

        Returns
        -------
        score : float
            Higher is better.
        """
        predicted = self.predict(X)  # type: ignore[attr-defined]
        kind = is_classifier(self), self._placeholders_
        return labelled_score(predicted, y, sample_weight, sample_domain, *kind)
