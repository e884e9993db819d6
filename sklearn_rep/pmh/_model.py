"""What the PMH classifier and regressor share."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._core import (
    Interval,
    NeuralEstimator,
    Random,
    Rows,
    Schedule,
    StrOptions,
    check_fit_input,
    check_predict_input,
    fitting,
    linear,
    output_dtype,
    output_width,
    shuffled_batches,
    to_tensor,
)
from ._choice import METADATA, SIGMA_CONSTRAINT, HasSigma, inner_copy
from ._metadata import encode, labelled_score, require_labelled_rows, take_labels
from ._nuisance import Nuisance
from ._objective import Penalty, PMHObjective


def _auto_steps(n_rows: int) -> int:
    return round(min(8000, max(20 * math.sqrt(n_rows), n_rows / 4)))


class PMHModel(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, HasSigma, NeuralEstimator
):
    """A network with a linear head, trained with the Jacobian penalty."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = METADATA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **NeuralEstimator._parameter_constraints,
        "sigma": SIGMA_CONSTRAINT,
        "strength": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
        "encoder": [StrOptions({"mlp", "cnn", "linear"}), nn.Module],
        "learning_rate": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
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
        warmup: float = 0.1,
        cap: float | None = None,
        hidden_layer_sizes: Any = (128, 128),
        input_shape: Any = None,
        channels_last: bool = False,
        max_epochs: int | str = "auto",
        batch_size: int = 128,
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
            The rows, labelled or not.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Unlabelled rows may hold any placeholder.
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
        X = check_fit_input(self, X)
        domain = encode(sample_domain, "sample_domain", X.shape[0])
        group = encode(sample_group, "sample_group", X.shape[0])
        labelled = require_labelled_rows(domain, X.shape[0])
        X_labelled = X if len(labelled) == X.shape[0] else X[labelled]
        targets = self._fit_targets(take_labels(y, labelled, X.shape[0]), X_labelled)

        random = self._random(X)
        kind = "identity" if self.encoder == "linear" else None
        rows, encoder = self._start(X_labelled, None, random, encoder=kind)
        # With draws of its own, so that all arms share their start and their batches.
        noise = Random(random.seed(), random.device)
        y = np.full(
            (X.shape[0], *targets.shape[1:]), -1 if targets.ndim == 1 else np.nan
        )
        y[labelled] = targets
        sigma = inner_copy(self.sigma, self, noise)
        self.sigma_ = sigma._fit_for(self, X, y, domain, group)

        nuisance = self._matched(X, domain, group, noise)
        self.strength_ = float(
            nuisance.strength if self.strength == "auto" else self.strength
        )
        if self.control == "isotropic":
            nuisance = nuisance.isotropic_control()
        elif self.control == "wrong":
            nuisance = nuisance.wrong_control(noise.numpy)
        elif self.control == "signal":
            nuisance = nuisance.signal_control(X_labelled, targets)
        nuisance = nuisance.scaled(rows.scaling["scale"])
        group = None if group is None else group[labelled]
        self._minimise(rows, encoder, targets, group, nuisance, random, noise)
        return self

    def _fit_targets(self, y: Any, X: Any) -> np.ndarray:
        """Validate y; return class codes, or standardised columns of targets."""
        raise NotImplementedError

    def _matched(self, X: Any, domain: Any, group: Any, noise: Random) -> Nuisance:
        """Return what the fitted Sigma asks the model to be penalised along."""
        nuisance = self.sigma_._nuisance(X, domain, group, noise.numpy)
        if nuisance.pairs is not None and self.encoder != "mlp":
            raise ValueError("D4DomainShift(per_layer=True) needs encoder='mlp'.")
        return nuisance

    def _minimise(
        self,
        rows: Rows,
        encoder: nn.Module,
        targets: np.ndarray,
        group: Any,
        nuisance: Nuisance,
        random: Random,
        noise: Random,
    ) -> None:
        """Train the encoder and a head on the preprocessed rows."""
        classes = targets.ndim == 1
        n_outputs = len(self.classes_) if classes else targets.shape[1]
        with self._seeded(random):
            head = linear(output_width(encoder, rows.width), n_outputs, random)
        n_rows = len(rows)
        steps = _auto_steps(n_rows)
        schedule = Schedule.plan(self.max_epochs, n_rows, self.batch_size, steps)
        warmup = 0.0 if self._continuing else self.warmup
        objective = PMHObjective(
            encoder,
            head,
            rows,
            to_tensor(
                targets, random.device, torch.int64 if classes else torch.float32
            ),
            nuisance,
            Penalty(self.strength_, self.penalty_on == "layers", warmup, self.cap),
            schedule.batch_size,
            noise,
        )
        batches = shuffled_batches(n_rows, schedule.batch_size, random)
        rate, decay = self._rate_and_decay(rows, schedule)
        self._train(
            objective, batches, schedule, random, learning_rate=rate, weight_decay=decay
        )

    def _auto_rate(self, rows: Rows) -> float:
        """Adam moves each weight by about the rate, so wide rows need a lower one."""
        if self.encoder == "linear":
            return 0.3 / rows.width**0.5
        return min(0.06 / rows.width**0.5, 0.005)

    def _rate_and_decay(self, rows: Rows, schedule: Schedule) -> tuple[float, float]:
        """Return AdamW's rate and weight decay.

        A built-in network decays by a set amount over a run, which fades the random
        start in directions that no training row corrects.
        """
        rate = (
            self._auto_rate(rows)
            if self.learning_rate == "auto"
            else self.learning_rate
        )
        if self.encoder not in ("mlp", "cnn"):
            return rate, 0.01
        return rate, min(1.0, 2 / (rate * schedule.n_epochs * schedule.steps_per_epoch))

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias from features to logits or predictions."""
        return self._heads_["head.weight"], self._heads_["head.bias"]

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the float64 logits or predictions of a validated X."""
        weight, bias = self._head()
        return self._encode(X, lambda features: features @ weight.T + bias)

    @property
    def _is_linear(self) -> bool:
        return self._encoder_["architecture"]["kind"] == "identity"

    @property
    def _n_features_out(self) -> int:
        return self._heads_["head.weight"].shape[0 if self._is_linear else 1]

    def _linear_model(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights and bias of a linear model, in the units of X."""
        check_is_fitted(self)
        if not self._is_linear:
            raise AttributeError("coef_ and intercept_ need encoder='linear'.")
        weight, bias = self._head()
        scaling = self._encoder_["scaling"]
        weight = weight.astype(np.float64) / scaling["scale"]
        return weight, bias - weight @ scaling["offset"]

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
        return self._encode(X, lambda features: features.astype(dtype, copy=False))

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

    def get_network(self) -> nn.Sequential:
        """Return the whole trained model: preprocessing, encoder and head.

        Returns
        -------
        network : torch.nn.Module
            A copy on the CPU, in evaluation mode. It maps rows in the units of X to
            logits, or to predictions of shape (n_samples, n_targets).
        """
        return self._network(torch.float32)

    def _network(self, dtype: torch.dtype) -> nn.Sequential:
        network = super().get_encoder()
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
        return labelled_score(self, X, y, sample_weight, sample_domain)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
