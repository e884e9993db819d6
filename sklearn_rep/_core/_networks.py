"""The built-in networks, and the wrapping of a user's module."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ._device import to_numpy, to_tensor
from ._random import Random

_ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU, "gelu": nn.GELU, "tanh": nn.Tanh}
_CNN_CHANNELS = (32, 64, 128)
_CNN_LAST_SIDE = 4


class Architecture(TypedDict):
    """What it takes to build an encoder again. Saved models hold one."""

    kind: str  # "identity", "mlp", "cnn" or "module"
    n_inputs: int
    hidden: list[int]
    n_outputs: int | None  # None: end on the last hidden layer, or the user's module
    activation: str
    batch_norm: bool
    input_shape: list[int] | None
    channels_last: bool


class RowsToImages(nn.Module):
    """Reshape flat rows to (n, channels, height, width)."""

    def __init__(self, input_shape: Sequence[int], channels_last: bool) -> None:
        super().__init__()
        self.input_shape = tuple(input_shape)
        self.channels_last = channels_last

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = self.input_shape
        if self.channels_last:
            return x.reshape(-1, height, width, channels).permute(0, 3, 1, 2)
        return x.reshape(-1, channels, height, width)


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


def _convolutions(
    shape: Sequence[int], random: Random, activation: str, batch_norm: bool
) -> tuple[list[nn.Module], int]:
    """Build stride-2 stages down to a small map; return them with its size."""
    channels, height, width = shape
    layers: list[nn.Module] = []
    for stage in itertools.count():
        after = _CNN_CHANNELS[min(stage, len(_CNN_CHANNELS) - 1)]
        layers.append(
            _initialised(nn.Conv2d, random, channels, after, 3, stride=2, padding=1)
        )
        if batch_norm:
            layers.append(nn.BatchNorm2d(after, dtype=torch.float32))
        layers.append(_ACTIVATIONS[activation]())
        channels, height, width = after, math.ceil(height / 2), math.ceil(width / 2)
        if max(height, width) <= _CNN_LAST_SIDE:
            break
    return [*layers, nn.Flatten()], channels * height * width


def output_width(network: nn.Module, n_inputs: int) -> int:
    """Return the number of columns that `network`, on the host, gives for flat rows."""
    modes = [(module, module.training) for module in network.modules()]
    try:
        with torch.no_grad():
            output = network.eval()(torch.zeros(2, n_inputs, dtype=torch.float32))
        if len(output) != 2:
            raise ValueError(f"it gave {len(output)} rows for 2")
    except (RuntimeError, ValueError, AttributeError, IndexError, TypeError) as error:
        raise ValueError(
            f"encoder must map a float32 batch to one tensor with a row for each row, "
            f"but it failed on {n_inputs} features: {error}. For a module that takes "
            "images, set input_shape=(channels, height, width)."
        ) from error
    for module, training in modes:
        module.training = training
    return output.shape[1]


def build_encoder(
    architecture: Architecture, module: Any, random: Random
) -> nn.Sequential:
    """Build the float32 network on the host that maps preprocessed rows to features.

    `module` is the user's, and is copied; built-in kinds ignore it.
    """
    kind, width = architecture["kind"], architecture["n_inputs"]
    shape, n_outputs = architecture["input_shape"], architecture["n_outputs"]
    style: dict[str, Any] = {
        "activation": architecture["activation"],
        "batch_norm": architecture["batch_norm"],
    }
    layers = nn.Sequential()
    if kind == "identity":
        return layers
    if kind != "mlp" and shape is not None:
        layers.append(RowsToImages(shape, architecture["channels_last"]))
    if kind == "module":
        layers.extend([copy.deepcopy(module).cpu().float(), nn.Flatten()])
        with random.as_global():  # lazy layers draw their weights at the first call
            width = output_width(layers, width)
        if n_outputs not in (None, width):
            layers.extend(mlp(width, (), n_outputs, random))
        return layers
    if kind == "cnn" and shape is not None:
        convolutions, width = _convolutions(shape, random, **style)
        layers.extend(convolutions)
    return layers.extend(mlp(width, architecture["hidden"], n_outputs, random, **style))


def get_weights(module: nn.Module) -> dict[str, np.ndarray]:
    """Return a module's parameters and buffers as arrays."""
    return {name: to_numpy(value) for name, value in module.state_dict().items()}


def set_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Load what `get_weights` returned."""
    state = module.state_dict()
    module.load_state_dict(
        {name: to_tensor(a, dtype=state[name].dtype) for name, a in weights.items()}
    )
