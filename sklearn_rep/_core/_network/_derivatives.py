"""The context in which a module runs when it is differentiated in its input."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ._sharing import is_dividing

# torch's choice of kernels is one setting for the process. Without the lock, two
# threads could each restore what the other had set.
_KERNEL_LOCK = threading.RLock()


def _standardised(x: Tensor, axes: list[int], eps: float) -> Tensor:
    centred = x - x.mean(axes, keepdim=True)
    return centred * (centred.square().mean(axes, keepdim=True) + eps).rsqrt()


def _affine(x: Tensor, weight: Any, bias: Any, shape: Sequence[int]) -> Tensor:
    x = x if weight is None else x * weight.view(shape)
    return x if bias is None else x + bias.view(shape)


def _by_channel(
    x: Tensor, axes: list[int], weight: Any, bias: Any, eps: float
) -> Tensor:
    shape = [-1] + [1] * (x.ndim - 2)
    return _affine(_standardised(x, axes, eps), weight, bias, shape)


# The next three have the signatures of their namesakes in torch.nn.functional.


def _batch_norm(
    input: Tensor,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    arguments = input, running_mean, running_var, weight, bias, training, momentum, eps
    if not training:
        return functional.batch_norm(*arguments)
    with torch.no_grad():  # torch checks the input, and updates the running statistics
        functional.batch_norm(*arguments)
    return _by_channel(input, [0, *range(2, input.ndim)], weight, bias, eps)


def _instance_norm(
    input: Tensor,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    arguments = input, running_mean, running_var, weight, bias, use_input_stats
    if not use_input_stats:
        return functional.instance_norm(*arguments, momentum, eps)
    with torch.no_grad():
        functional.instance_norm(*arguments, momentum, eps)
    return _by_channel(input, list(range(2, input.ndim)), weight, bias, eps)


def _layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,  # of torch.layer_norm
) -> Tensor:
    axes = list(range(-len(normalized_shape), 0))
    return _affine(_standardised(input, axes, eps), weight, bias, normalized_shape)


# The second derivatives of these kernels treat the saved mean and variance as
# constants, so the penalty's gradient would be wrong (pytorch issue 186256).
_WRITTEN_OUT: dict[Any, Callable[..., Tensor]] = {
    functional.batch_norm: _batch_norm,
    functional.instance_norm: _instance_norm,
    functional.layer_norm: _layer_norm,
    torch.layer_norm: _layer_norm,
    # This one has no second derivative at all.
    functional.hardsigmoid: lambda input, inplace=False: (input / 6 + 0.5).clamp(0, 1),
}
# The fused kernels of these have no second derivative, and cuDNN's recurrent ones have
# no first in evaluation mode.
_FUSED = {
    torch.lstm,
    torch.gru,
    torch.rnn_tanh,
    torch.rnn_relu,
    functional.scaled_dot_product_attention,
    functional.multi_head_attention_forward,
}


@contextmanager
def _plain_kernels() -> Iterator[None]:
    # `cudnn.flags` would also reset the user's other settings while it lasts.
    cudnn: Any = torch.backends.cudnn
    mkldnn: Any = torch.backends.mkldnn
    with _KERNEL_LOCK, sdpa_kernel(SDPBackend.MATH):
        before = cudnn.enabled, mkldnn.enabled
        cudnn.enabled = mkldnn.enabled = False
        try:
            yield
        finally:
            cudnn.enabled, mkldnn.enabled = before


class ExactDerivatives(TorchFunctionMode):
    """A context for a forward pass whose derivatives, of any order, must be right.

    Normalisations are written out with means and variances. Recurrent and attention
    layers run without cuDNN and other fused kernels, which convolutions keep.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.batch_norm and is_dividing():  # exact there
            return func(*args, **kwargs or {})
        if func in _FUSED:
            with _plain_kernels():
                return func(*args, **kwargs or {})
        return _WRITTEN_OUT.get(func, func)(*args, **kwargs or {})
