"""The built-in networks, and the wrapping of a user's module."""

import itertools
from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._data._images import RowsToImages
from .._random import Random
from .._tensors import to_numpy, to_tensor
from ._frozen import Frozen, copied_module
from ._layers import evaluating
from ._members import MemberLayer, MemberMean, NumberLayer
from ._units import UnitsLayer

_ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU, "gelu": nn.GELU, "tanh": nn.Tanh}
# Each stage of a new CNN halves the sides, which is cheaper on a CPU than pooling.
_CNN_STAGE = {"kernel_size": 3, "stride": 2, "padding": 1}
# The channels double as the map shrinks, up to a bound on the cost of large images.
_CNN_CHANNELS = (32, 64, 128)
# The last map is small enough to flatten, and still says where things are.
_CNN_LAST_SIDE = 4

# With their gradients and Adam's averages, so many weights take 2 GB.
_MAX_WEIGHTS = 2**27


class Architecture(TypedDict):
    """All that it takes to build an encoder again. Saved models hold one."""

    kind: str  # "identity", "mlp", "cnn" or "module"
    n_inputs: int
    input_shape: list[int] | None
    channels_last: bool
    convolutions: list[dict[str, int]]  # the arguments of each Conv2d of a "cnn"
    module_width: int | None  # the outputs of the user's module
    hidden: list[int]
    n_outputs: int | None  # None: end on the last hidden layer, or the user's module
    activation: str
    batch_norm: bool
    shortcut: NotRequired[bool]  # whether the inputs follow the outputs of an "mlp"
    units: NotRequired[list[list[float]] | None]  # a mean and a deviation by channel
    # The inputs are these "columns" of a row of this "width". A "cnn" or a module gets
    # the whole row, with 0 in the others.
    placement: NotRequired[dict[str, Any]]
    has_head: NotRequired[bool]  # a linear layer behind a module of the right width too
    members: NotRequired[int]  # of an "mlp" that is an ensemble
    embedded: NotRequired[int]  # the columns and ramps of an "mlp" on a table


class PlacingLayer(nn.Module):
    """Some columns put in their places in a row of zeros. Saved networks name this."""

    columns: Tensor

    def __init__(self, columns: Sequence[int], width: int) -> None:
        super().__init__()
        self.width = width
        places = torch.tensor(columns, device="cpu")
        self.register_buffer("columns", places, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x.new_zeros(x.shape[0], self.width).index_copy(1, self.columns, x)


class Shortcut(nn.Module):
    """A network's output, and beside it a multiple of each of its inputs.

    Saved networks name this.
    """

    gain: Tensor

    def __init__(self, network: nn.Module, n_inputs: int) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("gain", torch.ones(n_inputs, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.network(x), self.gain * x], dim=1)


class _SkipInit(TorchFunctionMode):
    """Skip `torch.nn.init`, which on the meta device makes torch 2.6 import sympy."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_init = getattr(func, "__module__", None) == "torch.nn.init"
        return None if is_init else func(*args, **kwargs or {})


def _initialised(kind: Any, random: Random, *args: Any, **options: Any) -> Any:
    """Build a layer with torch's usual start, drawn from a private generator."""
    with _SkipInit():
        layer = kind(*args, **options, device="meta")
    bound = layer.weight.shape[1:].numel() ** -0.5
    for name, parameter in list(layer.named_parameters()):
        values = torch.empty(parameter.shape, dtype=torch.float32, device="cpu")
        values.uniform_(-bound, bound, generator=random.torch)
        setattr(layer, name, nn.Parameter(values))
    return layer


def linear(
    n_inputs: int, n_outputs: int, random: Random, bias: bool = True
) -> nn.Linear:
    """Build a linear layer on the host without touching the global generator."""
    return _initialised(nn.Linear, random, n_inputs, n_outputs, bias)


def linear_with(
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    dtype: torch.dtype = torch.float32,
) -> nn.Linear:
    """Build a linear layer on the host from fitted arrays."""
    layer = linear(weight.shape[1], len(weight), Random(0), bias is not None).to(dtype)
    set_weights(layer, {"weight": weight} | ({} if bias is None else {"bias": bias}))
    return layer


def check_layer_sizes(widths: Sequence[int], parameter: str) -> None:
    """Refuse dense layers between these widths, if they would have too many weights."""
    n_weights = sum(a * b for a, b in itertools.pairwise(widths))
    if n_weights > _MAX_WEIGHTS:
        raise ValueError(
            f"Dense layers of the widths {list(widths)} would have {n_weights:,} "
            f"weights, and the limit is {_MAX_WEIGHTS:,}. Lower {parameter}, or reduce "
            "the columns of X first, for example with TruncatedSVD."
        )


def mlp(
    n_inputs: int,
    hidden: Sequence[int],
    n_outputs: int | None,
    random: Random,
    *,
    activation: str = "relu",
    batch_norm: bool = False,
) -> nn.Sequential:
    """Build a flat sequence of hidden layers, then a linear one for `n_outputs`."""
    widths = [n_inputs, *hidden]
    layers = nn.Sequential()
    for before, after in itertools.pairwise(widths):
        layers.append(linear(before, after, random))
        if batch_norm:
            layers.append(nn.BatchNorm1d(after, dtype=torch.float32))
        layers.append(_ACTIVATIONS[activation]())
    if n_outputs is not None:
        layers.append(linear(widths[-1], n_outputs, random))
    return layers


def _ensemble(architecture: Architecture, random: Random) -> nn.Sequential:
    """Build the members of an "mlp". Its first layer is a single matrix product."""
    n_members, n_inputs = architecture["members"], architecture["n_inputs"]
    hidden, n_outputs = architecture["hidden"], architecture["n_outputs"]
    activation = _ACTIVATIONS[architecture["activation"]]
    width = architecture.get("embedded", n_inputs)
    first: nn.Module = linear(width, n_members * hidden[0], random)
    if "embedded" in architecture:
        first = NumberLayer(cast(nn.Linear, first), n_inputs, n_members)
    layers = nn.Sequential(first)
    for before, after in zip(hidden, [*hidden[1:], n_outputs], strict=True):
        layers.append(activation())
        if after is not None:
            dense = linear(before, n_members * after, random)
            layers.append(MemberLayer(dense, n_members) if n_members > 1 else dense)
    return layers.append(MemberMean(n_members)) if n_members > 1 else layers


def plan_convolutions(
    input_shape: Sequence[int], channel_divisor: int = 1
) -> list[dict[str, int]]:
    """Return the stages that take an image down to a small map."""
    side = max(input_shape[1:])
    stages: list[dict[str, int]] = []
    while not stages or side > _CNN_LAST_SIDE:
        channels = _CNN_CHANNELS[min(len(stages), len(_CNN_CHANNELS) - 1)]
        stages.append({"out_channels": channels // channel_divisor, **_CNN_STAGE})
        side = _side_after(stages[-1], side)
    return stages


def _side_after(stage: dict[str, int], side: int) -> int:
    return (side + 2 * stage["padding"] - stage["kernel_size"]) // stage["stride"] + 1


def _convolutions(
    architecture: Architecture, shape: Sequence[int], random: Random
) -> tuple[list[nn.Module], int]:
    """Build the stages of a "cnn"; return them with the size of their last map."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for stage in architecture["convolutions"]:
        layers.append(_initialised(nn.Conv2d, random, channels, **stage))
        channels = stage["out_channels"]
        height = _side_after(stage, height)
        width = _side_after(stage, width)
        if architecture["batch_norm"]:
            layers.append(nn.BatchNorm2d(channels, dtype=torch.float32))
        layers.append(_ACTIVATIONS[architecture["activation"]]())
    return [*layers, nn.Flatten()], channels * height * width


def output_width(network: nn.Module, n_inputs: int) -> int:
    """Return the number of columns that `network`, on the host, gives for flat rows."""
    try:
        with torch.no_grad(), evaluating(network):
            output = network(torch.zeros(2, n_inputs, dtype=torch.float32))
        if len(output) != 2:
            raise ValueError(f"it gave {len(output)} rows for 2")
    except (RuntimeError, ValueError, AttributeError, IndexError, TypeError) as error:
        raise ValueError(
            f"encoder must map a float32 batch to one tensor with a row for each row, "
            f"but it failed on {n_inputs} features: {error}. For a module that takes "
            "images, set input_shape=(channels, height, width)."
        ) from error
    return output.shape[1]


def adopt_module(
    module: nn.Module, architecture: Architecture, random: Random
) -> tuple[nn.Module, int]:
    """Return a copy of the user's module that has run once, and its output width."""
    module = copied_module(module)
    network = build_encoder({**architecture, "n_outputs": None}, module, random)
    with random.as_global():  # lazy layers draw their weights at the first call
        return module, output_width(network, architecture["n_inputs"])


def freeze_module(module: nn.Module) -> Frozen:
    """Keep all of a module but the values that `get_weights` saves."""
    return Frozen.of(module, blank=module.state_dict(keep_vars=True).values())


def build_encoder(
    architecture: Architecture, module: nn.Module | None, random: Random
) -> nn.Sequential:
    """Build the float32 network on the host that maps preprocessed rows to features.

    `module` is a copy of the user's, and becomes part of the network.
    """
    kind = architecture["kind"]
    shape = architecture["input_shape"]
    n_outputs = architecture["n_outputs"]
    layers = nn.Sequential()
    if kind == "identity":
        return layers
    if architecture.get("units"):  # Its values are among the weights.
        layers.append(UnitsLayer(*np.zeros((2, architecture["n_inputs"]))))
    if kind != "mlp" and "placement" in architecture:
        layers.append(PlacingLayer(**architecture["placement"]))
    if kind != "mlp" and shape is not None:
        layers.append(RowsToImages(shape, architecture["channels_last"]))
    if module is not None:
        layers.extend([module.cpu().float(), nn.Flatten()])
        width = architecture["module_width"]
        if width and n_outputs and (n_outputs != width or architecture.get("has_head")):
            layers.append(linear(width, n_outputs, random))
        return layers
    if "members" in architecture:
        return layers.extend(_ensemble(architecture, random))
    width = architecture["n_inputs"]
    if kind == "cnn" and shape is not None:
        convolutions, width = _convolutions(architecture, shape, random)
        layers.extend(convolutions)
    dense = mlp(
        width,
        architecture["hidden"],
        n_outputs,
        random,
        activation=architecture["activation"],
        batch_norm=architecture["batch_norm"],
    )
    if architecture.get("shortcut"):
        return layers.append(Shortcut(dense, architecture["n_inputs"]))
    return layers.extend(dense)


def get_weights(module: nn.Module) -> dict[str, np.ndarray]:
    """Return a module's parameters and buffers as arrays."""
    return {name: to_numpy(value) for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Load what `get_weights` returned."""
    state = module.state_dict()
    module.load_state_dict(
        {name: to_tensor(a, dtype=state[name].dtype) for name, a in weights.items()}
    )
