"""The base of the estimators that train an encoder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._data._images import checked_image_shape
from .._data._metric import calls_for_cosine, metric_name
from .._data._preprocessor import Preprocessor
from .._data._rows import Rows
from .._data._validation import positive_integers
from .._network._building import check_layer_sizes, get_weights, set_weights
from .._network._design import (
    Layers,
    Preprocessing,
    changed_network,
    new_encoder,
    trained_encoder,
)
from .._network._inference import EncoderState, encode, restore_encoder
from .._network._sharing import require_same_start, take_first_ranks_weights
from .._network._trained import (
    are_trained,
    hold_statistics,
    takes_rows_as_given,
    would_lose_by_training,
)
from .._network._units import checked_units
from .._pretrained._copies import views_of_features
from .._random import Random
from .._sklearn import Interval, StrOptions
from .._table._frame import Frame
from .._table._treatment import Treatment
from .._team import current_team
from .._training._callbacks import SchedulerState, check_callbacks, copied
from .._training._history import History, joined_histories
from .._training._loop import Trainer
from .._training._optimizer import Moments
from .._training._phase import Objective, Phase
from ._base import TABLE_CONSTRAINTS, Estimator, on_device
from ._migrations import describe_whole_encoder
from ._on_features import Encoded, TakesPretrained
from ._pretrained import Pretrained


class NeuralEstimator(TakesPretrained):
    """An estimator with an encoder. A subclass's `fit` reads::

        X = self._fit_table(check_fit_input(self, X))
        random = self._random(X)
        rows, encoder = self._start_encoder(X, Layers(...), Preprocessing(...), random)
        objective = MyObjective(encoder, rows, ...)
        self._resume(objective)
        schedule = Schedule.plan(self.max_epochs, len(rows), batch_size, auto_steps)
        batches = shuffled_batches(len(rows), schedule.batch_size, random)
        self._train([Phase(objective, batches, schedule, self._rate(auto))], random)

    and it predicts from `self._encode(X)`, with a head kept as arrays. A subclass adds
    its own names for `encoder` to the constraints; those have no network.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "encoder": [StrOptions({"mlp", "cnn"}), nn.Module, Pretrained],
        "hidden_layer_sizes": [
            StrOptions({"auto"}),
            "array-like",
            Interval(Integral, 1, None, closed="left"),
        ],
        "input_shape": ["array-like", None],
        "channels_last": ["boolean"],
        **TABLE_CONSTRAINTS,
        "input_scaling": [*TABLE_CONSTRAINTS["input_scaling"], "array-like", None],
        "max_epochs": [
            StrOptions({"auto"}),
            Interval(Integral, 1, None, closed="left"),
        ],
        "batch_size": [Interval(Integral, 2, None, closed="left")],
        "learning_rate": [
            StrOptions({"auto"}),
            Interval(Real, 0, None, closed="neither"),
        ],
        "warm_start": ["boolean"],
        "mixed_precision": ["boolean"],
        "callbacks": [list, tuple, None],
        "verbose": ["verbose"],
    }
    _migrations: ClassVar = {1: describe_whole_encoder}
    _pretrained_parameter = "encoder"
    _needs_float64 = False
    encoder: Any
    hidden_layer_sizes: Any
    input_shape: Any
    channels_last: bool
    input_scaling: Any
    missing_values: Any = "auto"  # for a subclass whose constructor leaves it out
    max_epochs: int | str
    batch_size: Any
    learning_rate: Any
    warm_start: bool
    mixed_precision = False
    callbacks: Sequence[Any] | None
    verbose: int

    history_: History
    _encoder_: EncoderState
    _heads_: dict[str, np.ndarray]
    _moments_: Moments | None
    # A list while `partial_fit` trains, whose schedules go on from call to call.
    _scheduled_: list[SchedulerState] | None = None
    # Of a user's module: whether it came trained, and whether it gets X as it is.
    _is_trained_ = _is_unscaled_ = False

    def _own_clones(self) -> dict[str, Any]:
        clones, callbacks = super()._own_clones(), getattr(self, "callbacks", None)
        if isinstance(callbacks, list | tuple):  # One may hold what cannot be copied.
            clones["callbacks"] = type(callbacks)(map(copied, callbacks))
        return clones

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        if isinstance(self.encoder, nn.Module):
            yield "with a module as encoder", ["hidden_layer_sizes"]
        elif self.encoder not in ("mlp", "cnn"):
            units = [] if isinstance(self.input_scaling, str) else ["input_scaling"]
            yield f"with encoder={self.encoder!r}", ["hidden_layer_sizes", *units]
        if not self._may_mix:
            yield f"with encoder={self.encoder!r}", ["mixed_precision"]
        if self.input_shape is None:
            yield "without input_shape", ["channels_last"]
        elif not self._reads_images():
            reason = f"with encoder={self.encoder!r}, as nothing reads rows as images"
            shape = [] if self._shape_decides_metric() else ["input_shape"]
            yield reason, [*shape, "channels_last"]

    def _on_features(self, encoded: Encoded) -> dict[str, Any]:
        changed = {"encoder": "mlp", "input_shape": None, "channels_last": False}
        changed["mixed_precision"] = False
        if hasattr(self, "augmentation"):
            changed["augmentation"] = views_of_features(self.augmentation, *encoded)
        return changed

    @property
    def _input_scaling(self) -> Any:
        """`input_scaling`, as far as a trained module leaves it open."""
        return None if self._is_unscaled_ else self.input_scaling

    @property
    def _may_mix(self) -> bool:
        """Whether the encoder may be large enough to gain from mixed precision."""
        return not isinstance(self.encoder, str) or self.encoder == "cnn"

    @property
    def _stays_frozen(self) -> bool:
        """Whether a trained module is kept as it is: no label can show a gain."""
        return self._is_trained_ and not self.warm_start

    def _treatment(self) -> Treatment:
        is_module = isinstance(self.encoder, nn.Module)
        is_network = is_module or self.encoder in ("mlp", "cnn")
        if is_network and not isinstance(self._input_scaling, str):
            return Treatment(
                self.missing_values, "shared", "missing", drops_empty=False
            )
        scaling = self.input_scaling if isinstance(self.input_scaling, str) else "auto"
        is_image = self.input_shape is not None and (
            self._reads_images() or self._shape_decides_metric()
        )
        if scaling == "auto" and (is_image or getattr(self, "metric", "") == "cosine"):
            scaling = "shared"
        if is_module or is_image:
            return Treatment(self.missing_values, scaling, "values", drops_empty=False)
        return Treatment(self.missing_values, scaling)

    def _fit_table(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        sizes = self.hidden_layer_sizes
        takes_all = self.encoder == "mlp" and not isinstance(self.input_scaling, str)
        if takes_all and not isinstance(sizes, str):  # Refuse before X is read.
            hidden = positive_integers(sizes, "hidden_layer_sizes")
            check_layer_sizes([X.shape[1], *hidden], "hidden_layer_sizes")
        if isinstance(self.encoder, nn.Module) and self._table_ is None:
            self._examine_module(X)
        return super()._fit_table(X, *args, **kwargs)

    def _examine_module(self, X: Any) -> None:
        """Note whether the module came trained, and then whether to scale its input."""
        self._is_trained_ = would_lose_by_training(self.encoder)
        is_open = isinstance(self.input_scaling, str) and self.input_scaling == "auto"
        is_open = is_open and getattr(self, "metric", None) != "cosine"
        is_open = is_open and not isinstance(X, Frame)
        if is_open and (self._is_trained_ or are_trained(self.encoder.parameters())):
            asked = self._asked_architecture(X.shape[1], None)
            self._is_unscaled_ = takes_rows_as_given(self.encoder, asked, X)

    def _takes_missing(self, is_new_fit: bool) -> bool:
        return is_new_fit or super()._takes_missing(is_new_fit)

    def _reads_images(self) -> bool:
        """Whether anything depends on where each pixel and channel lies in a row."""
        if self.encoder == "mlp":  # Only a mean or a deviation by channel does.
            scaling = self.input_scaling
            is_pair = not (scaling is None or isinstance(scaling, str))
            return is_pair and any(np.size(part) > 1 for part in scaling)
        return self.encoder == "cnn" or isinstance(self.encoder, nn.Module)

    def _shape_decides_metric(self) -> bool:
        """Whether `input_shape` keeps ``metric="auto"`` from choosing the cosine."""
        may_choose = self.encoder == "mlp" and isinstance(self.input_scaling, str)
        return may_choose and getattr(self, "metric", None) == "auto"

    def _code(self) -> list[Any]:
        return [self.encoder]

    def _fitted_code(self) -> list[Any]:
        module = self._encoder_["module"]
        return [] if module is None else [module.skeleton]

    @property
    def _continuing(self) -> bool:
        """Whether training has run before, as under `warm_start` or `partial_fit`."""
        return hasattr(self, "_heads_")

    @property
    def n_iter_(self) -> int:
        """The number of epochs in `history_`."""
        return len(self.history_["loss"])

    def _random(self, X: Any) -> Random:
        """Return this call's generators, on the device chosen for X."""
        epochs_done = self.n_iter_ if self._continuing else 0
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
            may_choose = may_choose and isinstance(self._input_scaling, str)
            may_choose = may_choose and self._table.units is None
            is_chosen = metric == "auto" and may_choose and calls_for_cosine(X)
            return is_chosen or metric == "cosine"
        if metric not in ("auto", metric_name(self._preprocessor.cosine)):
            raise changed_network()
        return self._preprocessor.cosine

    def _on_matrix(self, augmentations: Iterable[Any]) -> list[Any]:
        """Make a user's functions of the rows of X take those of the matrix."""
        lift = self._table.in_user_units
        return [lift(a) if callable(a) else a for a in augmentations]

    def _rate(self, auto: float) -> float:
        """Return `learning_rate`, for which "auto" stands for `auto`."""
        return auto if isinstance(self.learning_rate, str) else self.learning_rate

    def _check_callbacks(self) -> None:
        check_callbacks(self.callbacks, has_held_out_rows=False)

    def _start_encoder(
        self, X: Any, layers: Layers, preprocessing: Preprocessing, random: Random
    ) -> tuple[Rows, nn.Sequential]:
        """Return the preprocessed rows, and the encoder on the host.

        A fit that continues gets the first one's preprocessing and the trained encoder.
        """
        selected = preprocessing.selected(X)
        module = self.encoder if isinstance(self.encoder, nn.Module) else None
        self._check_callbacks()
        if team := current_team():
            require_same_start(selected, random, team)
        if self._continuing:
            placement = self._encoder_["architecture"].get("placement")
            width = placement["width"] if placement else selected.shape[1]
            asked = self._asked_architecture(width, layers.n_outputs)
            encoder = trained_encoder(self._encoder_, asked, module)
        else:
            asked = self._asked_architecture(X.shape[1], layers.n_outputs)
            if (columns := preprocessing.columns) is not None:
                asked["placement"] = {"columns": columns.tolist(), "width": X.shape[1]}
            if self._is_trained_:  # Its weights may not be the ones to change.
                asked["has_head"] = True
            preprocessor = preprocessing.fit(selected, self._table.units, asked, random)
            encoder = new_encoder(selected, preprocessor, layers, asked, module, random)
        network = encoder.network
        if team:  # Each rank's module may have been drawn with a seed of its own.
            take_first_ranks_weights(network, team)
        self._encoder_ = encoder.state()
        if encoder.module is not None and self._is_trained_:
            hold_statistics(encoder.module)
            if self._stays_frozen:
                encoder.module.requires_grad_(False).eval()
        if self._kind == "cnn" and encoder.architecture["batch_norm"]:
            # This layout is a quarter faster on a CPU.
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return Rows(selected, encoder.preprocessor, random.device), network

    def _asked_architecture(
        self, n_features: int, n_outputs: int | None
    ) -> dict[str, Any]:
        """Validate and return the part of an `Architecture` that parameters decide."""
        kind = "module"
        if isinstance(self.encoder, str):
            kind = self.encoder if self.encoder in ("mlp", "cnn") else "identity"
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
        units = checked_units(self._input_scaling, n_features, asked["input_shape"])
        asked["units"] = None if kind == "identity" else units
        if not isinstance(sizes := self.hidden_layer_sizes, str):
            hidden = positive_integers(sizes, "hidden_layer_sizes")
            asked |= {"hidden": hidden} if kind in ("mlp", "cnn") else {}
        return asked

    def _seeded(self, random: Random) -> AbstractContextManager[None]:
        """Return the context in which a user's module may run in training mode."""
        if not isinstance(self.encoder, nn.Module):
            return nullcontext()
        team = current_team()
        return random.as_global(team.rank if team else 0)

    def _resume(self, objective: Objective) -> None:
        """If the fit continues, load the last call's weights outside the encoder."""
        if not self._continuing:
            return
        weights = get_weights(objective)
        shapes = {name: a.shape for name, a in _outside_encoder(weights).items()}
        if shapes != {name: a.shape for name, a in self._heads_.items()}:
            raise changed_network()
        set_weights(objective, weights | self._heads_)

    def _train(
        self,
        phases: Iterable[Phase],
        random: Random,
        *,
        weights: np.ndarray | None = None,
        stream: bool = False,
    ) -> None:
        """Run the phases, store the last one's weights and extend `history_`.

        Its `objective.encoder` is the network that `_start_encoder` gave last. Its
        other weights go to `_heads_`, by their names in its `state_dict`. `stream` is
        for `partial_fit`: a constant rate, and Adam's averages carry over.
        """
        is_asked = self.mixed_precision and self._may_mix
        self._check_mixed_precision(is_asked, random.device)
        trainer = Trainer(
            random.device,
            weights=weights,
            callbacks=self.callbacks,
            verbose=self.verbose,
            context=partial(self._seeded, random),
            is_mixed=is_asked,
            stream=stream,
            moments=self._moments_ if stream and self._continuing else None,
            schedulers=self._scheduled_,
        )
        run = trainer.train(phases)
        earlier = [self.history_] if self._continuing else []
        self.history_ = joined_histories(*earlier, run.history)
        trained = get_weights(run.objective.encoder)
        self._encoder_ = {**self._encoder_, "weights": trained}
        self._heads_ = _outside_encoder(get_weights(run.objective))
        self._moments_ = run.moments
        if run.schedulers is not None:
            self._scheduled_ = run.schedulers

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


def _outside_encoder(weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: a for name, a in weights.items() if not name.startswith("encoder.")}
