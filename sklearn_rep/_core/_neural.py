"""The base of the estimators that train an encoder."""

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import nn

from ._base import Estimator
from ._inference import EncoderState, encode, restore_encoder
from ._networks import Architecture, build_encoder, get_weights, set_weights
from ._optimizer import Moments
from ._random import Random
from ._rows import Rows
from ._scaling import ScalingLayer, add_pca, fit_scaling, scaled_width
from ._sklearn import Interval, StrOptions
from ._training import History, Objective, Schedule, train


class NeuralEstimator(Estimator):
    """An estimator with an encoder. A subclass's `fit` reads::

        X = check_fit_input(self, X)
        random = self._random(X)
        rows, encoder = self._start(X, n_outputs, random)
        schedule = Schedule.plan(self.max_epochs, len(rows), batch_size, auto_steps)
        batches = shuffled_batches(len(rows), schedule.batch_size, random)
        self._train(MyObjective(encoder, rows, ...), batches, schedule, random)

    and it predicts from `self._encode(X)`, with a head kept as arrays. A subclass adds
    its own names for `encoder` to the constraints.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "encoder": [StrOptions({"mlp", "cnn"}), nn.Module],
        "hidden_layer_sizes": [
            "array-like",
            Interval(Integral, 1, None, closed="left"),
        ],
        "input_shape": ["array-like", None],
        "channels_last": ["boolean"],
        "max_epochs": [
            StrOptions({"auto"}),
            Interval(Integral, 1, None, closed="left"),
        ],
        "batch_size": [Interval(Integral, 2, None, closed="left")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "warm_start": ["boolean"],
        "callbacks": [list, tuple, None],
        "verbose": ["verbose"],
    }
    encoder: Any
    hidden_layer_sizes: Any
    input_shape: Any
    channels_last: bool
    max_epochs: int | str
    batch_size: Any
    learning_rate: Any
    warm_start: bool
    callbacks: Sequence[Any] | None
    verbose: int

    history_: History
    _encoder_: EncoderState
    _heads_: dict[str, np.ndarray]
    _moments_: Moments | None

    @property
    def _continuing(self) -> bool:
        """Whether training has run before, as under `warm_start` or `partial_fit`."""
        return hasattr(self, "_heads_")

    def _random(self, X: Any) -> Random:
        """Return this call's generators, on the device chosen for X."""
        epochs_done = len(self.history_["loss"]) if self._continuing else 0
        return Random(self.random_state, self._fit_device(X), epochs_done)

    def _start(
        self,
        X: Any,
        n_outputs: int | None,
        random: Random,
        *,
        encoder: Any = None,
        hidden: Any = None,
        n_principal: int | None = None,
        activation: str = "relu",
        batch_norm: bool = False,
    ) -> tuple[Rows, nn.Sequential]:
        """Return the preprocessed rows, and the encoder on the host.

        A fit that continues gets the first one's preprocessing and the trained encoder.
        `encoder` and `hidden` stand in for the estimator's parameters. `n_principal`
        puts PCA in front of "mlp" or "identity"; other encoders get all columns.
        """
        encoder = self.encoder if encoder is None else encoder
        kind = encoder if isinstance(encoder, str) else "module"
        input_shape = self._checked_input_shape(kind, X.shape[1])
        hidden = self.hidden_layer_sizes if hidden is None else hidden
        hidden = _positive_integers(hidden, "hidden_layer_sizes")
        if self._continuing:
            scaling = self._encoder_["scaling"]
        else:
            scaling = fit_scaling(X)
            if n_principal is not None and kind in ("mlp", "identity"):
                scaling = add_pca(X, scaling, n_principal, random)
        architecture = Architecture(
            kind=kind,
            n_inputs=scaled_width(scaling),
            hidden=hidden,
            n_outputs=None if n_outputs is None else int(n_outputs),
            activation=activation,
            batch_norm=batch_norm,
            input_shape=input_shape,
            channels_last=bool(self.channels_last),
        )
        if not self._continuing:
            network = build_encoder(architecture, encoder, random)
            self._encoder_ = EncoderState(
                scaling=scaling, architecture=architecture, weights=get_weights(network)
            )
        elif architecture == self._encoder_["architecture"]:
            try:
                network = restore_encoder(self._encoder_, encoder)
            except (KeyError, RuntimeError) as error:  # another module of the user's
                raise _changed_network() from error
        else:
            raise _changed_network()
        return Rows(X, scaling, random.device), network

    def _checked_input_shape(self, kind: str, n_features: int) -> list[int] | None:
        if self.input_shape is None:
            if kind == "cnn":
                raise ValueError(
                    "encoder='cnn' needs input_shape=(channels, height, width)."
                )
            return None
        shape = _positive_integers(self.input_shape, "input_shape")
        if len(shape) != 3 or math.prod(shape) != n_features:
            raise ValueError(
                "input_shape must be (channels, height, width) with a product of "
                f"{n_features}, the number of columns of X; got {self.input_shape}."
            )
        return shape

    def _seeded(self, random: Random) -> AbstractContextManager[None]:
        """Return the context in which a user's module may run in training mode."""
        is_module = isinstance(self.encoder, nn.Module)
        return random.as_global() if is_module else nullcontext()

    def _resume(self, objective: Objective) -> None:
        """Load the last call's weights outside the encoder into `objective`."""
        weights = get_weights(objective)
        shapes = {name: a.shape for name, a in _outside_encoder(weights).items()}
        if shapes != {name: a.shape for name, a in self._heads_.items()}:
            raise _changed_network()
        set_weights(objective, weights | self._heads_)

    def _train(
        self,
        objective: Objective,
        batches: Iterator[Any],
        schedule: Schedule,
        random: Random,
        *,
        resume: bool = True,
        stream: bool = False,
        weight_decay: float = 0.0,
        learning_rate: float | None = None,
    ) -> None:
        """Train `objective`, store its weights and extend `history_`.

        `objective.encoder` is the network that `_start` gave. Its other weights go to
        `_heads_`, by their names in its `state_dict`, and are loaded from there when a
        fit continues; `resume=False` skips that, for a second phase of one fit.
        `stream` is for `partial_fit`: a constant rate, and Adam's averages carry over.
        """
        resume = resume and self._continuing
        if resume:
            self._resume(objective)
        with self._seeded(random):
            history, optimizer = train(
                objective,
                batches,
                schedule,
                learning_rate=learning_rate or self.learning_rate,
                device=random.device,
                weight_decay=weight_decay,
                decay=not stream,
                moments=self._moments_ if resume and stream else None,
                callbacks=self.callbacks,
                verbose=self.verbose,
            )
        self.history_ = _joined(self.history_, history) if self._continuing else history
        self._encoder_ = {**self._encoder_, "weights": get_weights(objective.encoder)}
        self._heads_ = _outside_encoder(get_weights(objective))
        self._moments_ = optimizer.moments() if stream else None

    def _encode(self, X: Any, head: Any = None) -> np.ndarray:
        """Return the encoder's float64 output for a validated X.

        `head`, a function of arrays, is applied to each chunk: the features of a
        million rows need not be held to get their class scores.
        """
        return encode(
            self, self._encoder_, self.encoder, X, self._predict_device(X), head
        )

    def get_encoder(self) -> nn.Sequential:
        """Return the trained network with its preprocessing.

        Returns
        -------
        encoder : torch.nn.Module
            A copy on the CPU, in evaluation mode. It takes a tensor of shape
            (n_samples, n_features), in the units of X.
        """
        check_is_fitted(self)
        network = restore_encoder(self._encoder_, self.encoder)
        return nn.Sequential(ScalingLayer(self._encoder_["scaling"]), *network).eval()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _positive_integers(value: Any, name: str) -> list[int]:
    items = [value] if isinstance(value, Integral) else list(value)
    if not all(isinstance(item, Integral) and int(item) > 0 for item in items):
        raise ValueError(f"{name} must hold positive integers; got {value!r}.")
    return [int(item) for item in items]


def _outside_encoder(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: a for name, a in weights.items() if not name.startswith("encoder.")}


def _joined(first: History, second: History) -> History:
    """Append one history to another; a term that a run did not have is NaN there."""
    gaps = [np.full(len(part["loss"]), np.nan) for part in (first, second)]
    return {
        name: np.concatenate([first.get(name, gaps[0]), second.get(name, gaps[1])])
        for name in first | second
    }


def _changed_network() -> ValueError:
    return ValueError(
        "Training cannot continue, because a parameter that shapes the network has "
        "changed since the last fit. Restore it, or call fit with warm_start=False."
    )
