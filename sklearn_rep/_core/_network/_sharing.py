"""A batch that the ranks of a team divide among them.

Every rank draws the whole batch, runs the network on its part, joins the outputs, and
computes the whole loss. The sum over ranks is differentiated exactly, to any order. So
the mean of the ranks' gradients is the gradient of one process.
"""

import zlib
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .._data._chunks import as_float64
from .._random import Random
from .._team import Team, current_team
from .._tensors import sent
from ._precision import autocast, is_mixing, restored

_MIN_ROWS = 2  # of a part. Of a smaller batch, each rank takes all.
_COMPARED_ROWS = 32  # of X, between the ranks
_IS_DIVIDING = ContextVar("is_dividing", default=False)


class _Sum(torch.autograd.Function):
    """The sum over ranks, which is its own adjoint."""

    @staticmethod
    def forward(context: Any, values: Tensor, team: Team) -> Tensor:
        context.team = team
        return team.sum(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(gradient, context.team), None


class Part:
    """This process's part of a batch, and the context to run a network on it.

    Outside a team it is the whole batch. Any mixed precision holds in the context.
    """

    def __init__(self, n_rows: int) -> None:
        team = current_team()
        self.team = team if team and n_rows >= _MIN_ROWS * team.size else None
        self.n_rows = n_rows
        if self.team is not None:
            ends = self.team.rank, self.team.rank + 1
            self.start, self.stop = (n_rows * end // self.team.size for end in ends)

    def of(self, x: Tensor) -> Tensor:
        """Return this process's rows."""
        return x if self.team is None else x[self.start : self.stop]

    def joined(self, x: Tensor) -> Tensor:
        """From each process's rows, return those of all."""
        x = restored(x)
        if self.team is None:
            return x
        padding = [0, 0] * (x.ndim - 1) + [self.start, self.n_rows - self.stop]
        return _Sum.apply(functional.pad(x, padding), self.team)

    def __enter__(self) -> "Part":
        self.contexts = ExitStack()
        self.contexts.enter_context(autocast())
        if self.team is not None:
            self.contexts.callback(_IS_DIVIDING.reset, _IS_DIVIDING.set(True))
            self.contexts.enter_context(_WholeBatchNorm(self.team))
        return self

    def __exit__(self, *error: Any) -> None:
        self.contexts.close()


def is_dividing() -> bool:
    """Tell whether a network runs on a part of its batch."""
    return _IS_DIVIDING.get()


def shared(network: Callable[[Any], Tensor], x: Any) -> Tensor:
    """Return ``network(x)``, of which each rank of a team computes a part."""
    if not (current_team() or is_mixing()) or not isinstance(x, Tensor):
        return network(x)
    with Part(len(x)) as part:
        output = network(part.of(x))
    return part.joined(output)


def _affine(x: Tensor, origin: Tensor, gain: Tensor, shift: Any) -> Tensor:
    """Return ``(x - origin) * gain + shift`` by channel, in one pass over x."""
    fixed = origin.detach().to(x)
    shift = shift + (fixed - origin) * gain
    half = torch.full_like(fixed, 0.5)  # As variance and as eps, it divides by 1.
    return functional.batch_norm(x, fixed, half, gain.to(x), shift.to(x), eps=0.5)


class _Moments(torch.autograd.Function):
    """Each channel's mean and variance, several times faster than `torch.var_mean`."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, variance = torch.batch_norm_update_stats(x, None, None, 0.0)
        context.save_for_backward(x, mean)
        return mean, variance

    @staticmethod
    def backward(context: Any, of_mean: Tensor, of_variance: Tensor) -> Tensor:
        x, mean = context.saved_tensors
        count = x[:, 0].numel()
        return _affine(x, mean, 2 * of_variance / count, of_mean / count)


class _WholeBatchNorm(TorchFunctionMode):
    """A context in which batch normalisation has the statistics of all parts."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self.team = team

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        func = self._batch_norm if func is functional.batch_norm else func
        return func(*args, **kwargs or {})

    def _batch_norm(
        self,
        input: Tensor,
        running_mean: Any,
        running_var: Any,
        weight: Any = None,
        bias: Any = None,
        training: bool = False,
        momentum: float = 0.1,
        eps: float = 1e-5,
    ) -> Tensor:
        if not training:
            arguments = input, running_mean, running_var, weight, bias
            return functional.batch_norm(*arguments, False, momentum, eps)
        input = restored(input)
        own_mean, own_variance = (t.double() for t in _Moments.apply(input))
        moments = torch.ones_like(own_mean), own_mean, own_variance + own_mean.square()
        sums = torch.stack(moments) * input[:, 0].numel()
        count, total, squares = _Sum.apply(sums, self.team)
        mean = total / count
        variance = (squares / count - mean.square()).clamp(min=0)
        if running_mean is not None:
            with torch.no_grad():
                running_mean.lerp_(mean.to(running_mean), momentum)
                unbiased = variance * count / (count - 1)
                running_var.lerp_(unbiased.to(running_var), momentum)
        gain = (variance + eps).rsqrt() * (1 if weight is None else weight)
        return _affine(input, mean, gain, 0 if bias is None else bias)


def require_same_start(X: Any, random: Random, team: Team) -> None:
    """Refuse ranks that were each given their own rows or seed, as for torch's DDP."""
    sample = as_float64(X[np.linspace(0, X.shape[0] - 1, _COMPARED_ROWS, dtype=int)])
    team.require_equal("X", [*X.shape, zlib.crc32(sample.tobytes())], rtol=0)
    team.require_equal("random_state", [random.torch.initial_seed()], rtol=0)


def summed_over_ranks(gradient: Tensor) -> Tensor:
    """Return a multiple of one process's gradient, for an update outside AdamW."""
    team = current_team()
    return gradient if team is None else team.sum(gradient)


def average_gradients(module: nn.Module, team: Team) -> None:
    """Give each parameter the mean of its gradient over the ranks, in one message."""
    trained = [p for p in module.parameters() if p.requires_grad]
    parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in trained]
    are_used = [p.grad is not None for p in trained]
    own = sent(torch.tensor(are_used), parts[0].device, parts[0].dtype)
    *means, n_users = _summed([*parts, own], team)
    if not all(are_used):  # or the host need not wait for the other ranks' answer
        are_used = n_users.tolist()
    for p, part, mean, is_used in zip(trained, parts, means, are_used, strict=True):
        p.grad = torch.div(mean, team.size, out=part) if is_used else None


@torch.no_grad()
def take_first_ranks_weights(module: nn.Module, team: Team) -> None:
    """Make the parameters and buffers of all ranks equal."""
    tensors = list(module.state_dict().values())
    own = [
        t.double() if team.rank == 0 else torch.zeros_like(t).double() for t in tensors
    ]
    for tensor, values in zip(tensors, _summed(own, team), strict=True):
        tensor.copy_(values)


def _summed(tensors: list[Tensor], team: Team) -> Iterable[Tensor]:
    if not tensors:
        return []
    flat = team.sum(torch.cat([tensor.flatten() for tensor in tensors]))
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(t.shape) for part, t in zip(parts, tensors, strict=True)]
