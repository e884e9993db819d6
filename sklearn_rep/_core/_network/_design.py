"""From a method's description of its encoder to a network, new or trained before."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from torch import nn

from .._data._preprocessor import Preprocessor
from .._data._sparse import WIDE
from .._random import Random
from ._building import (
    Architecture,
    adopt_module,
    build_encoder,
    check_layer_sizes,
    freeze_module,
    get_weights,
    plan_convolutions,
    set_weights,
)
from ._inference import EncoderState
from ._members import NumberLayer
from ._ramps import Blur, Ramps
from ._units import reversible, units_layer

# An ensemble has as many members as fit in this product of all their weights and the
# root of the number of rows, with which the steps of a fit grow.
_ENSEMBLE_WORK = 1.5e7
# These rows give the quantiles of a column.
_QUANTILE_ROWS = 4000


@dataclass(frozen=True)
class Layers:
    """What a method decides about the layers of its encoder."""

    n_outputs: int | None = None  # None: no last linear layer
    auto_hidden: Sequence[int] = ()  # what hidden_layer_sizes="auto" stands for
    activation: str = "relu"
    batch_norm: bool = False
    channel_divisor: int = 1  # of a "cnn"
    # Whether the inputs of an "mlp" take the place of as many units of its last layer.
    shortcut: bool = False
    # An "mlp" is an ensemble of up to so many, and may embed the numbers of a table.
    max_members: int = 0
    embeds_numbers: bool = False
    blur: Blur | None = None  # in the units of the matrix


@dataclass(frozen=True)
class Preprocessing:
    """What a method does to X before its encoder; by default, centre and scale it."""

    cosine: bool = False
    # PCA in front of an "mlp" or of no network. Other encoders get all columns.
    n_principal: int | None = None
    # Only these are used. A "cnn" or a module gets 0 in the others.
    columns: np.ndarray | None = None
    # A function of those columns, whose result replaces the default.
    scaler: Callable[[Any], Preprocessor] | None = None
    weights: np.ndarray | None = None  # of the rows
    by_rarity: bool = False  # whether that PCA weights counts as a neighbour graph does

    def selected(self, X: Any) -> Any:
        """Return the columns of X that are used."""
        is_all = self.columns is None or len(self.columns) == X.shape[1]
        return X if is_all else X[:, self.columns]

    def fit(
        self, X: Any, scales: np.ndarray | None, asked: dict[str, Any], random: Random
    ) -> Preprocessor:
        """Fit it to the selected columns, which have these `scales` if not one for all.

        `asked` is the architecture that the user asked for.
        """
        units = asked["units"]
        if (units or scales is not None) and self.cosine:
            raise ValueError(
                "metric='cosine' scales each row to length 1, so it needs "
                "input_scaling='auto' or 'shared'."
            )
        if self.scaler:
            fitted = self.scaler(X)
        else:
            fitted = Preprocessor.fit(X, self.cosine, scales, self.weights)
        if units:
            return fitted if self.scaler else reversible(fitted)
        if self.n_principal is not None and asked["kind"] in ("mlp", "identity"):
            fitted = fitted.by_rarity(X) if self.by_rarity else fitted
            return fitted.with_pca(X, self.n_principal, random)
        return fitted


class Encoder(NamedTuple):
    """A network on the host, and all that it takes to save it."""

    preprocessor: Preprocessor
    architecture: Architecture
    module: nn.Module | None  # the copy of the user's that is part of `network`
    network: nn.Sequential

    def state(self) -> EncoderState:
        return EncoderState(
            scaling=self.preprocessor.state,
            architecture=self.architecture,
            module=None if self.module is None else freeze_module(self.module),
            weights=get_weights(self.network),
        )


def new_encoder(
    X: Any,
    preprocessor: Preprocessor,
    layers: Layers,
    asked: dict[str, Any],
    module: nn.Module | None,
    random: Random,
) -> Encoder:
    """Build an encoder of X. `asked` is the settled part of its `Architecture`."""
    stages = []
    if asked["kind"] == "cnn":
        stages = plan_convolutions(asked["input_shape"], layers.channel_divisor)
    architecture: Architecture = {
        "n_inputs": preprocessor.width,
        "convolutions": stages,
        "module_width": None,
        "hidden": list(layers.auto_hidden),
        "activation": layers.activation,
        "batch_norm": layers.batch_norm,
        **asked,  # type: ignore[typeddict-item]
    }
    if asked["kind"] in ("mlp", "cnn"):
        first = stages[-1]["out_channels"] if stages else preprocessor.width
        last = [layers.n_outputs] if layers.n_outputs else []
        check_layer_sizes([first, *architecture["hidden"], *last], "hidden_layer_sizes")
    if layers.shortcut:
        architecture["shortcut"] = True
        architecture["hidden"][-1] -= preprocessor.width
    if module is not None:
        module, width = adopt_module(module, architecture, random)
        architecture["module_width"] = width
    ramps = None
    if layers.max_members and asked["kind"] == "mlp" and architecture["hidden"]:
        is_table = layers.embeds_numbers and not asked["units"]
        if is_table and preprocessor.projection is None and preprocessor.width < WIDE:
            sample = preprocessor.as_float32(
                X[random.subset(X.shape[0], _QUANTILE_ROWS)]
            )
            blur = layers.blur and Blur(
                *(s * preprocessor.factors for s in layers.blur)
            )
            ramps = Ramps.between_quantiles(sample, blur)
            architecture["embedded"] = len(ramps.columns)
        n_members = _affordable_members(architecture, X.shape[0])
        architecture["members"] = min(n_members, layers.max_members)
    network = build_encoder(architecture, module, random)
    if ramps is not None:
        ramps.set_in(cast(NumberLayer, network[0]), sample)
    if units := asked["units"]:
        whole = {"columns": slice(None), "width": preprocessor.width}
        place = asked.get("placement", whole)
        layout = place["columns"], place["width"], asked["channels_last"]
        network[0] = units_layer(preprocessor, units, *layout)
    return Encoder(preprocessor, architecture, module, network)


def _affordable_members(architecture: Architecture, n_rows: int) -> int:
    first = architecture.get("embedded", architecture["n_inputs"])
    widths = [first, *architecture["hidden"], architecture["n_outputs"] or 0]
    n_weights = sum(a * b for a, b in itertools.pairwise(widths))
    return max(1, int(_ENSEMBLE_WORK / n_rows**0.5 / n_weights))


def trained_encoder(
    state: EncoderState, asked: dict[str, Any], module: nn.Module | None
) -> Encoder:
    """Rebuild a fitted encoder for more training, if it is still what is `asked`.

    It gets a new copy of the user's module, who may have unfrozen layers of it.
    """
    architecture = rebuilt = state["architecture"]
    if any(architecture.get(name) != value for name, value in asked.items()):
        raise changed_network()
    if module is not None:
        module, width = adopt_module(module, architecture, Random(0))
        rebuilt = {**architecture, "module_width": width}
    network = build_encoder(rebuilt, module, Random(0))
    try:
        set_weights(network, state["weights"])
    except (KeyError, RuntimeError) as error:
        raise changed_network() from error
    return Encoder(Preprocessor(**state["scaling"]), architecture, module, network)


def changed_network() -> ValueError:
    """Return the error for a fit that cannot go on from the last one."""
    return ValueError(
        "Training cannot continue, because a parameter that shapes the network has "
        "changed since the last fit. Restore it, or call fit with warm_start=False."
    )
