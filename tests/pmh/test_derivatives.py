"""The penalty and its gradient, for each standard layer, against finite differences."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sklearn_rep.pmh import jacobian_penalty
from sklearn_rep.pmh._training._penalty import ascent_signs, jacobian_trace


class Calling(nn.Module):
    """A layer that is called in some other way than on one tensor for one tensor."""

    def __init__(self, function, layer=None):
        super().__init__()
        self.function = function
        self.layer = layer

    def forward(self, x):
        return self.function(self.layer, x)


def recurrent(kind, **options):
    return Calling(lambda f, x: f(x)[0], kind(4, 4, batch_first=True, **options))


def attention(**options):
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    return Calling(lambda f, x: f(x, x, x, **options)[0], layer)


ACTIVATIONS = """CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU
    LogSigmoid Mish PReLU ReLU ReLU6 RReLU SELU SiLU Sigmoid Softplus Softshrink
    Softsign Tanh Tanhshrink AlphaDropout Dropout Dropout1d"""
# By the number of axes that follow the four channels. Each has a length of 4.
LAYERS = {
    0: {
        "BatchNorm1d, flat": lambda: nn.BatchNorm1d(4),
        "Bilinear": lambda: Calling(lambda f, x: f(x, x), nn.Bilinear(4, 4, 4)),
        "GRUCell": lambda: nn.GRUCell(4, 4),
        "LSTMCell": lambda: Calling(lambda f, x: f(x)[0], nn.LSTMCell(4, 4)),
        "normalize": lambda: Calling(lambda _, x: functional.normalize(x)),
        "weight_norm": lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)),
    },
    1: {
        **{name: getattr(nn, name) for name in ACTIVATIONS.split()},
        "Softmax": lambda: nn.Softmax(1),
        "LogSoftmax": lambda: nn.LogSoftmax(1),
        "BatchNorm1d": lambda: nn.BatchNorm1d(4, momentum=None),
        "InstanceNorm1d": lambda: nn.InstanceNorm1d(4),
        "LayerNorm": lambda: nn.LayerNorm(4),
        "LayerNorm, no bias": lambda: nn.LayerNorm((4, 4), bias=False),
        "torch.layer_norm": lambda: Calling(lambda _, x: torch.layer_norm(x, [4])),
        "RMSNorm": lambda: nn.RMSNorm(4),
        "Conv1d": lambda: nn.Conv1d(4, 2, 3),
        "MaxPool1d": lambda: nn.MaxPool1d(2),
        "RNN": lambda: recurrent(nn.RNN),
        "GRU": lambda: recurrent(nn.GRU),
        "LSTM": lambda: recurrent(nn.LSTM, bidirectional=True),
        "attention": attention,
        "attention, fused": lambda: attention(need_weights=False),
        "scaled_dot_product_attention": lambda: Calling(
            lambda _, x: functional.scaled_dot_product_attention(*[x[:, None]] * 3)
        ),
        "transformer": lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
    },
    2: {
        "BatchNorm2d": lambda: nn.BatchNorm2d(4),
        "BatchNorm2d, bare": lambda: nn.BatchNorm2d(
            4, affine=False, track_running_stats=False
        ),
        "SyncBatchNorm": lambda: nn.SyncBatchNorm(4),
        "InstanceNorm2d": lambda: nn.InstanceNorm2d(
            4, affine=True, track_running_stats=True
        ),
        "GroupNorm": lambda: nn.GroupNorm(2, 4),
        "LocalResponseNorm": lambda: nn.LocalResponseNorm(2),
        "Conv2d": lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"),
        "ConvTranspose2d": lambda: nn.ConvTranspose2d(4, 2, 2),
        "MaxPool2d": lambda: nn.MaxPool2d(2),
        "AvgPool2d": lambda: nn.AvgPool2d(2),
        "AdaptiveAvgPool2d": lambda: nn.AdaptiveAvgPool2d(3),
        "AdaptiveMaxPool2d": lambda: nn.AdaptiveMaxPool2d(3),
        "Upsample": lambda: nn.Upsample(5, mode="bilinear"),
        "PixelShuffle": lambda: nn.PixelShuffle(2),
    },
    3: {
        "BatchNorm3d": lambda: nn.BatchNorm3d(4),
        "InstanceNorm3d": lambda: nn.InstanceNorm3d(4),
        "Conv3d": lambda: nn.Conv3d(4, 2, 3),
    },
}
CASES = {name: (n, make) for n, some in LAYERS.items() for name, make in some.items()}


@pytest.fixture(autouse=True)
def _seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def around(name):
    """Return a float64 network with that layer in it, rows and their directions."""
    n_axes, make = CASES[name]
    shape = [4] * (n_axes + 1)
    layer = make()
    for parameter in layer.parameters():  # A norm starts as the identity.
        parameter.data += 0.3 * torch.randn_like(parameter)
    first = nn.Linear(3, 4 ** len(shape))
    network = nn.Sequential(first, nn.Unflatten(1, shape), layer, nn.Tanh())
    return network.append(nn.Flatten()).double(), *torch.randn(2, 6, 3).double()


def repeatably(function, *args):
    torch.manual_seed(1)  # the same cells drop out at each call
    return function(*args)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_penalty_and_gradient_match_finite_differences(name, training):
    network, x, direction = around(name)
    network.train(training)
    penalty = repeatably(jacobian_penalty, network, x, direction)
    ahead, behind = (repeatably(network, x + h * direction) for h in (1e-6, -1e-6))
    expected = ((ahead - behind) / 2e-6).square().mean()
    assert penalty.item() == pytest.approx(expected.item(), rel=1e-6)

    penalty.backward()
    steps = {p: 1e-6 * torch.randn_like(p) for p in network.parameters()}
    change = sum((p.grad * step).sum() for p, step in steps.items())
    values = []
    for multiple in (1, -2):
        for parameter, step in steps.items():
            parameter.data += multiple * step
        values.append(repeatably(jacobian_penalty, network, x, direction).item())
    assert change.item() == pytest.approx((values[0] - values[1]) / 2, rel=1e-5)


@pytest.mark.parametrize("name", ["LSTM", "GRU", "transformer", "BatchNorm2d", "GELU"])
def test_the_kernels_of_float32_give_the_same_gradient(name):
    network, x, direction = around(name)
    gradients = []
    for dtype in (torch.float64, torch.float32):
        network.to(dtype).eval()
        penalty = jacobian_penalty(network, x.to(dtype), direction.to(dtype))
        gradients.append(torch.autograd.grad(penalty, network[0].weight)[0].float())
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("name", ["BatchNorm1d", "BatchNorm2d", "InstanceNorm2d"])
def test_running_statistics_move_as_in_one_forward_pass(name):
    network, x, direction = around(name)
    twin = copy.deepcopy(network)
    jacobian_penalty(network, x, direction)
    twin(x)
    assert twin[2].running_mean.abs().max() > 0
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


class CudnnSpy(TorchFunctionMode):
    """Records whether cuDNN was on when each function reached torch."""

    def __init__(self):
        super().__init__()
        self.seen = {}

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.seen[func] = torch.backends.cudnn.enabled
        return func(*args, **kwargs or {})


@pytest.mark.parametrize(
    "derivative",
    [
        jacobian_penalty,
        jacobian_trace,
        lambda network, x, _: ascent_signs(network, x, torch.zeros(6).long()),
    ],
)
def test_cudnn_is_off_for_recurrent_layers_alone(derivative):
    network, x, direction = around("LSTM")
    with CudnnSpy() as spy:
        derivative(Calling(lambda f, x: f(x), network), x, direction)
    assert not spy.seen[torch.lstm]
    assert spy.seen[functional.linear]


def test_threads_leave_the_choice_of_kernels_as_it_was():
    cases = [around(name) for name in ["LSTM", "attention, fused"] * 8]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: jacobian_penalty(*case), cases))
    assert torch.backends.cudnn.enabled
    assert torch.backends.mkldnn.enabled
    assert torch.backends.cuda.flash_sdp_enabled()
