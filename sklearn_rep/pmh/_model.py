"""What the PMH classifier and regressor share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
    FloatTransformerMixin,
    Interval,
    Layers,
    NeuralEstimator,
    Phase,
    Preprocessing,
    Random,
    Rows,
    ScalingLayer,
    StrOptions,
    Target,
    check_fit_input,
    check_predict_input,
    fitting,
    forget,
    linear,
    on_device,
    output_dtype,
    output_width,
    read_ahead,
    restore_encoder,
    shuffled_batches,
    to_tensor,
)
from ._data._matrix import labelled_table_matrix
from ._data._metadata import METADATA, Metadata
from ._data._sample import Sample, without_missing_targets
from ._data._targets import Targets, checked_labels, labelled_score
from ._sigma._augmentation import D3Augmentation
from ._sigma._choice import SIGMA_CONSTRAINT, HasSigma, as_estimator, inner_copy
from ._training import _plan
from ._training._nuisance import Nuisance
from ._training._objective import Penalty, PMHObjective


class PMHModel(
    ClassNamePrefixFeaturesOutMixin, FloatTransformerMixin, HasSigma, NeuralEstimator
):
    """A network with a linear head, trained with the Jacobian penalty."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = METADATA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeuralEstimator._parameter_constraints,
        "sigma": SIGMA_CONSTRAINT,
        "strength": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "encoder": [StrOptions({"mlp", "cnn", "linear"}), nn.Module],
        "penalty_on": [StrOptions({"output", "layers"})],
        "control": [StrOptions({"wrong", "signal", "isotropic"}), None],
        "warmup": [Interval(Real, 0, 1, closed="both")],
        "cap": [Interval(Real, 0, None, closed="neither"), None],
    }

    def __init__(
        self,
        sigma: Any = "D2",
        *,
        strength: float | str = "auto",
        encoder: Any = "mlp",
        penalty_on: str = "output",
        control: str | None = None,
        warmup: float = _plan.WARMUP,
        cap: float | None = None,
        hidden_layer_sizes: Any = _plan.HIDDEN_LAYER_SIZES,
        input_shape: Any = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = _plan.BATCH_SIZE,
        learning_rate: float | str = "auto",
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "auto",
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
        self.warm_start = warm_start
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(
        self, X: Any, y: Any, sample_domain: Any = None, sample_group: Any = None
    ) -> Self:
        """Estimate Sigma on all rows, then train on the labelled ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, labelled or not. They may have missing cells, and a DataFrame
            may have text and dates.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Unlabelled rows may hold any placeholder. A row whose numeric
            target is a far run of nines, such as -9999, is left out.
        sample_domain : array-like of shape (n_samples,), default=None
            An integer or a string for each row. A negative integer marks an
            unlabelled row, whose y is never read.
        sample_group : array-like of shape (n_samples,), default=None
            Rows with one value are the same thing measured again. A negative value
            means no partner.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if not self._continuing:
            forget(self)
        data = self._read(X, y, sample_domain, sample_group)
        X, labelled = data.X, data.known.labelled
        X_labelled = labelled.rows(X)
        targets = data.targets._replace(values=labelled.rows(data.targets.values))

        random = self._random(X)
        layers = Layers(auto_hidden=_plan.HIDDEN_LAYER_SIZES)
        rows, encoder = self._start_encoder(X_labelled, layers, Preprocessing(), random)
        # With draws of its own, so that all arms share their start and their batches.
        noise = Random(random.seed(), random.device)
        self.sigma_ = inner_copy(self.sigma, self, noise)._fit_for(self, *data)
        self.sigma_._warn_of_unused("inside a PMH model", ["damping"])

        matched = self._matched(self.sigma_, data, noise)
        self.strength_ = float(
            matched.strength if self.strength == "auto" else self.strength
        )
        nuisance = self._of_arm(self.sigma_, matched, X_labelled, targets, noise)
        self._minimise(rows, encoder, targets, data, nuisance, random, noise)
        return self

    def _read(self, X: Any, y: Any, sample_domain: Any, sample_group: Any) -> Sample:
        """Validate the input of `fit`, and return the matrix with its targets."""
        X = check_fit_input(self, X)
        known = Metadata.checked(sample_domain, sample_group, X.shape[0])
        are_classes = is_classifier(self)
        y = checked_labels(
            y, known.require_labelled(), are_classes, type(self).__name__
        )
        if not are_classes:
            X, y, known = without_missing_targets(X, y, known, self.missing_values)
        targets = self._fit_targets(y)
        X, known = labelled_table_matrix(self, X, known, Target.of(*targets))
        return Sample(X, targets.spread(known.labelled), known)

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

    def _fit_targets(self, y: np.ndarray) -> Targets:
        """Return the class codes, or the standardised columns, of a validated y."""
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
            return replace(nuisance, strength=_plan.GUESS_IN_REGRESSION)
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
        encoder: nn.Module,
        targets: Targets,
        data: Sample,
        nuisance: Nuisance,
        random: Random,
        noise: Random,
    ) -> None:
        """Train the encoder and a head on the preprocessed rows."""
        with self._seeded(random):
            head = linear(output_width(encoder, rows.width), self._n_outputs, random)
        has_changes = bool(self.strength_ and nuisance.changes)
        schedule = _plan.plan_schedule(
            self.max_epochs, len(rows), self.batch_size, has_changes=has_changes
        )
        warmup = 0.0 if self._continuing else self.warmup
        objective = PMHObjective(
            encoder,
            head,
            rows,
            targets.tensor(random.device),
            nuisance,
            Penalty(self.strength_, self.penalty_on == "layers", warmup, self.cap),
            schedule.batch_size,
            noise,
        )
        self._resume(objective)
        rate = self._rate(
            _plan.auto_rate(
                rows, is_linear=self._is_linear, are_classes=targets.are_classes
            )
        )
        decay = _plan.LIGHT_DECAY
        if self._kind in ("mlp", "cnn"):
            decay = _plan.fading_decay(rate, schedule)
        batches = shuffled_batches(len(rows), schedule.batch_size, random)
        batches = read_ahead(rows.source, batches, schedule.n_steps)
        self._train([Phase(objective, batches, schedule, rate, decay)], random)

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias from features to logits or predictions."""
        return self._heads_["head.weight"], self._heads_["head.bias"]

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the float64 logits or predictions of rows of the matrix."""
        if self._is_linear and sparse.issparse(X):
            weight, bias = self._linear_model()
            return X @ weight.T + bias
        weight, bias = self._head()
        return self._encode(X, lambda features: features @ weight.T + bias)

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
            What the head sees. With ``penalty_on="output"`` only the head's output is
            held still, so use "layers" if other models are to read these.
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
        """Return the whole trained model: preprocessing, encoder and head.

        Returns
        -------
        network : torch.nn.Module
            A copy on the CPU, in evaluation mode. It maps rows in the units of X to
            logits, or to predictions of shape (n_samples, n_targets).
        """
        check_is_fitted(self)
        network = self._network(torch.float32)
        network[0] = self._input_layer(self._preprocessor)
        return network.eval()

    @on_device
    def _network(self, dtype: torch.dtype) -> nn.Sequential:
        """Return the trained model of the matrix."""
        scaling = ScalingLayer(self._preprocessor)
        network = nn.Sequential(scaling, *restore_encoder(self._encoder_))
        weight, bias = self._head()
        head = linear(weight.shape[1], len(weight), Random(0))
        head.weight = nn.Parameter(to_tensor(weight, dtype=dtype))
        head.bias = nn.Parameter(to_tensor(bias, dtype=dtype))
        network.append(head).eval()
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
            Rows with a negative domain are left out.
        sample_group : array-like of shape (n_samples,), default=None
            Not used; accepted so that searches can pass what `fit` takes.

        Returns
        -------
        score : float
            Higher is better.
        """
        predicted = self.predict(X)  # type: ignore[attr-defined]
        return labelled_score(
            predicted, y, sample_weight, sample_domain, is_classifier(self)
        )
