"""The base of the estimators that train an encoder."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._data._chunks import as_float64
from .._data._images import checked_image_shape
from .._data._metric import calls_for_cosine, metric_name
from .._data._preprocessor import Preprocessor
from .._data._rows import Rows
from .._data._validation import positive_integers
from .._network._building import (
    Architecture,
    adopt_module,
    build_encoder,
    freeze_module,
    get_weights,
    plan_convolutions,
    set_weights,
)
from .._network._callbacks import SchedulerState, check_callbacks, copied
from .._network._inference import EncoderState, encode, restore_encoder
from .._network._optimizer import Moments
from .._network._sharing import take_first_ranks_weights
from .._network._training import History, Objective, Schedule, joined_histories, train
from .._network._units import checked_units, reversible, units_layer
from .._random import Random
from .._sklearn import Interval, StrOptions
from .._team import Team, current_team
from ._base import Estimator, on_device
from ._migrations import describe_whole_encoder

_COMPARED_ROWS = 32  # of X, between the ranks of a team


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
        "input_scaling": [StrOptions({"auto"}), "array-like", None],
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
    _migrations: ClassVar = {1: describe_whole_encoder}
    encoder: Any
    hidden_layer_sizes: Any
    input_shape: Any
    channels_last: bool
    input_scaling: Any = "auto"  # for a subclass whose constructor leaves it out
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
    # A list while `partial_fit` trains, whose schedules go on from call to call.
    _scheduled_: list[SchedulerState] | None = None

    def __sklearn_clone__(self) -> Self:
        """Clone it, even if a callback holds something that cannot be copied."""
        bare = object.__new__(type(self))
        bare.__dict__ = vars(self) | {"callbacks": None}
        twin: Any = super(NeuralEstimator, bare).__sklearn_clone__()
        twin.callbacks = callbacks = self.callbacks
        if isinstance(callbacks, list | tuple):
            twin.callbacks = type(callbacks)(map(copied, callbacks))
        return twin

    def _code(self) -> list[Any]:
        return [self.encoder]

    def _fitted_code(self) -> list[Any]:
        module = self._encoder_["module"]
        return [] if module is None else [module.skeleton]

    @property
    def _continuing(self) -> bool:
        """Whether training has run before, as under `warm_start` or `partial_fit`."""
        return hasattr(self, "_heads_")

    def _random(self, X: Any) -> Random:
        """Return this call's generators, on the device chosen for X."""
        epochs_done = len(self.history_["loss"]) if self._continuing else 0
        return Random(self.random_state, self._fit_device(X), epochs_done)

    @property
    def _preprocessor(self) -> Preprocessor:
        """The fitted preprocessing."""
        return Preprocessor(**self._encoder_["scaling"])

    @property
    def _kind(self) -> str:
        """The kind of the fitted encoder, whatever `encoder` has been set to since."""
        return self._encoder_["architecture"]["kind"]

    def _uses_cosine(self, X: Any, metric: str, may_choose: bool) -> bool:
        """Resolve a `metric`. "auto" looks at X only if `may_choose`, and only once."""
        if not self._continuing:
            may_choose = may_choose and isinstance(self.input_scaling, str)
            is_chosen = metric == "auto" and may_choose and calls_for_cosine(X)
            return is_chosen or metric == "cosine"
        if metric not in ("auto", metric_name(self._preprocessor.cosine)):
            raise _changed_network()
        return self._preprocessor.cosine

    def _start(
        self,
        X: Any,
        n_outputs: int | None,
        random: Random,
        *,
        encoder: Any = None,
        auto_hidden: Sequence[int] = (),
        n_principal: int | None = None,
        activation: str = "relu",
        batch_norm: bool = False,
        thinning: int = 1,
        cosine: bool = False,
        shortcut: bool = False,
        preprocessor: Preprocessor | None = None,
        placement: Any = None,
    ) -> tuple[Rows, nn.Sequential]:
        """Return the preprocessed rows, and the encoder on the host.

        `encoder` stands in for the parameter, and `auto_hidden` for "auto" as
        `hidden_layer_sizes`. `n_principal` puts PCA in front of "mlp" or "identity";
        other encoders get all columns. With `shortcut`, the inputs of an "mlp" take the
        place of as many units of its last layer. If X is some columns of the user's,
        `placement` says which: see `Architecture`. A fit that continues gets the first
        one's preprocessing and the trained encoder, whatever these arguments are now.
        """
        encoder = self.encoder if encoder is None else encoder
        kind = encoder if isinstance(encoder, str) else "module"
        if self._continuing:
            placement = self._encoder_["architecture"].get("placement")
        n_features = placement["width"] if placement else X.shape[1]
        asked = self._asked_shape(kind, n_features, n_outputs)
        check_callbacks(self.callbacks)
        if team := current_team():
            _require_same_start(X, random, team)
        if self._continuing:
            preprocessor = self._preprocessor
            network, module = self._trained_encoder(encoder, asked)
            architecture = self._encoder_["architecture"]
        else:
            if (units := asked["units"]) and cosine:
                raise ValueError(
                    "metric='cosine' scales each row to length 1, so it needs "
                    "input_scaling='auto'."
                )
            if preprocessor is None:
                preprocessor = Preprocessor.fit(X, cosine)
                preprocessor = reversible(preprocessor) if units else preprocessor
            if n_principal is not None and kind in ("mlp", "identity") and not units:
                preprocessor = preprocessor.with_pca(X, n_principal, random)
            stages = []
            if kind == "cnn":
                stages = plan_convolutions(asked["input_shape"], thinning)
            architecture = {
                "n_inputs": preprocessor.width,
                "convolutions": stages,
                "module_width": None,
                "hidden": list(auto_hidden),
                "activation": activation,
                "batch_norm": batch_norm,
                **asked,  # type: ignore[typeddict-item]
            }
            if placement:
                architecture["placement"] = placement
            if shortcut:
                architecture["shortcut"] = True
                architecture["hidden"][-1] -= preprocessor.width
            module = None
            if kind == "module":
                module, width = adopt_module(encoder, architecture, random)
                architecture["module_width"] = width
            network = build_encoder(architecture, module, random)
            if units:
                columns = placement["columns"] if placement else slice(None)
                is_last = asked["channels_last"]
                network[0] = units_layer(
                    preprocessor, units, columns, n_features, is_last
                )
        if team:  # Each rank's module may have been drawn with a seed of its own.
            take_first_ranks_weights(network, team)
        self._encoder_ = EncoderState(
            scaling=preprocessor.state,
            architecture=architecture,
            module=None if module is None else freeze_module(module),
            weights=get_weights(network),
        )
        if kind == "cnn" and architecture["batch_norm"]:  # a quarter faster on a CPU
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Rows(X, preprocessor, random.device), network

    def _asked_shape(
        self, kind: str, n_features: int, n_outputs: int | None
    ) -> dict[str, Any]:
        """Validate and return the part of an `Architecture` that parameters decide."""
        asked: dict[str, Any] = {
            "kind": kind,
            "input_shape": None,
            "channels_last": bool(self.channels_last),
            "n_outputs": None if n_outputs is None else int(n_outputs),
        }
        if self.input_shape is not None:
            asked["input_shape"] = checked_image_shape(self.input_shape, n_features)
        elif kind == "cnn":
            raise ValueError(
                "encoder='cnn' needs input_shape=(channels, height, width)."
            )
        units = checked_units(self.input_scaling, n_features, asked["input_shape"])
        asked["units"] = None if kind == "identity" else units
        if not isinstance(sizes := self.hidden_layer_sizes, str):
            asked["hidden"] = positive_integers(sizes, "hidden_layer_sizes")
        return asked

    def _trained_encoder(
        self, encoder: Any, asked: dict[str, Any]
    ) -> tuple[nn.Sequential, nn.Module | None]:
        """Return the fitted network for more training, and any module in it.

        That module is a new copy of the user's, who may have unfrozen layers of it.
        """
        architecture: Architecture = self._encoder_["architecture"]
        if any(architecture.get(name) != value for name, value in asked.items()):
            raise _changed_network()
        module = None
        if asked["kind"] == "module":
            module, width = adopt_module(encoder, architecture, Random(0))
            architecture = {**architecture, "module_width": width}
        network = build_encoder(architecture, module, Random(0))
        try:
            set_weights(network, self._encoder_["weights"])
        except (KeyError, RuntimeError) as error:
            raise _changed_network() from error
        return network, module

    def _seeded(self, random: Random) -> AbstractContextManager[None]:
        """Return the context in which a user's module may run in training mode."""
        if not isinstance(self.encoder, nn.Module):
            return nullcontext()
        team = current_team()
        return random.as_global(team.rank if team else 0)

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
            history, optimizer, scheduled = train(
                objective,
                batches,
                schedule,
                learning_rate=learning_rate or self.learning_rate,
                device=random.device,
                weight_decay=weight_decay,
                decay=not stream,
                moments=self._moments_ if resume and stream else None,
                callbacks=self.callbacks,
                scheduled=self._scheduled_ or (),
                verbose=self.verbose,
            )
        self.history_ = (
            joined_histories(self.history_, history) if self._continuing else history
        )
        self._encoder_ = {**self._encoder_, "weights": get_weights(objective.encoder)}
        self._heads_ = _outside_encoder(get_weights(objective))
        self._moments_ = optimizer.moments() if stream else None
        if self._scheduled_ is not None:
            self._scheduled_ = scheduled

    @on_device
    def _encode(self, X: Any, head: Any = None, dtype: Any = None) -> np.ndarray:
        """Return the encoder's output for a validated X, in float64 or `dtype`.

        `head`, a function of arrays, is applied to each chunk: the features of a
        million rows need not be held to get their class scores.
        """
        return encode(self, self._encoder_, X, self._predict_device(X), head, dtype)

    @on_device
    def get_encoder(self) -> nn.Sequential:
        """Return the trained network with its preprocessing.

        Returns
        -------
        encoder : torch.nn.Module
            A copy on the CPU, in evaluation mode. It takes a tensor of shape
            (n_samples, n_features), in the units of X.
        """
        check_is_fitted(self)
        network = restore_encoder(self._encoder_)
        return nn.Sequential(self._input_layer(self._preprocessor), *network).eval()


def _require_same_start(X: Any, random: Random, team: Team) -> None:
    """Refuse ranks that were each given their own rows or seed, as for torch's DDP."""
    sample = as_float64(X[np.linspace(0, X.shape[0] - 1, _COMPARED_ROWS, dtype=int)])
    team.require_equal("X", [*X.shape, zlib.crc32(sample.tobytes())], rtol=0)
    team.require_equal("random_state", [random.torch.initial_seed()], rtol=0)


def _outside_encoder(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: a for name, a in weights.items() if not name.startswith("encoder.")}


def _changed_network() -> ValueError:
    return ValueError(
        "Training cannot continue, because a parameter that shapes the network has "
        "changed since the last fit. Restore it, or call fit with warm_start=False."
    )
