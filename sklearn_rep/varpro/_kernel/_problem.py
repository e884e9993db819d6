"""The upper level: the leave-one-out loss of kernel ridge, as a function of theta."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import log_softmax

from ..._core import identity_like, to_floats, to_tensor
from .._linear import cholesky, cholesky_solve
from .._parameters._layout import Layout
from .._parameters._parameters import Parameters
from ._blocks import Block
from ._features import BINARY, LINE, N_KINDS, ColumnFeatures, Features
from ._kernel import Kernel, descent, distances

# The kernel at theta = 0, for features and targets of unit variance.
_SCALE, _SLOPE, _NOISE, _LINE_SHARE = 0.5, 0.2, 0.15, 0.04
_LEAST_NOISE = 1e-6
# The precision of each block's Gaussian prior; for the relevance, of its logarithm.
_PRECISIONS = {"relevance": 1, "views": 1, "slopes": 1, "kinds": 0.3, "shared": 0.1}
_DEVIATION = 0.7  # what a unit of a view or a slope adds to a logarithm
_LEAST_RELEVANCE = 1e-3  # in the prior, which would forbid 0
_MAX_LOG = 12
# A residual counts as a square up to this multiple of their mean size, and then as
# its size.
_KNEE = 1.25
# At theta = 0, a score of +-1 is this logit.
_LOGIT = 3
# float32 serves blocks of more rows than this, if the noise is such a share of the
# kernel's diagonal.
_MIN_SINGLE_ROWS = 200
_MIN_SINGLE_NOISE = 2e-4


class Family:
    """The map from theta to a kernel on some features.

    The logarithm of a feature's weight is a sum of terms: one for all, one for its
    kind, one for its column of X, and one for that view of its column. So the data can
    move all features cheaply, and a single one only with evidence.
    """

    def __init__(
        self,
        features: Features,
        owners: np.ndarray,
        noise: float | None,
        device: torch.device,
    ) -> None:
        self.noise = noise
        kinds = columns = views = owners_of = np.zeros(0, np.intp)
        shares = np.ones((2, 1))
        if isinstance(features, ColumnFeatures):
            kinds, columns = features.kinds, features.columns
            views = np.unique(columns * N_KINDS + kinds, return_inverse=True)[1]
            owners_of = np.unique(owners, return_inverse=True)[1][columns]
            n_views = len(set(kinds) - {BINARY, LINE}) or 1
            shares = np.where(kinds == BINARY, 1, 1 / n_views) / len(owners)
            shares = shares * np.where(kinds == LINE, np.c_[[0.0, _LINE_SHARE]], 1)
        self.places = [
            torch.from_numpy(np.array(index, np.int64)).to(device)
            for index in (owners_of, views, columns, kinds)
        ]
        self.shares = to_tensor(shares * [[_SCALE], [_SLOPE]], device, torch.float64)
        self.start = {
            "relevance": np.ones(owners_of.max(initial=-1) + 1),
            "views": np.zeros(views.max(initial=-1) + 1),
            "slopes": np.zeros(columns.max(initial=-1) + 1),
            "kinds": np.zeros((2, N_KINDS if len(kinds) else 0)),
            "shared": np.zeros(6),
        }
        self.layout = Layout(self.start)
        sizes = [block.size for block in self.start.values()]
        precisions = np.repeat([_PRECISIONS[name] for name in self.start], sizes)
        self.precisions = to_tensor(precisions, device, torch.float64)
        self.is_factor = torch.arange(self.layout.size, device=device) < sizes[0]

    def logarithms(self, theta: Tensor) -> Tensor:
        """Return theta in the coordinates of its prior."""
        logs = (theta.square() + _LEAST_RELEVANCE**2).log() / 2
        return logs.where(self.is_factor, theta)

    def penalty(self, theta: Tensor) -> Tensor:
        return (self.precisions * self.logarithms(theta).square()).sum() / 2

    def __call__(self, theta: Tensor) -> tuple[Kernel, Tensor]:
        """Return the kernel, and the factor from a class's score to its logit."""
        blocks = self.layout.unflatten(theta.flatten().clamp(max=math.exp(_MAX_LOG)))
        shared = blocks["shared"].clamp(-_MAX_LOG, _MAX_LOG)
        logs, weights = shared[:2, None], self.shares
        if len(blocks["relevance"]):
            owners, views, columns, kinds = self.places
            own = blocks["views"].index_select(0, views)
            own = torch.stack([own, own + blocks["slopes"].index_select(0, columns)])
            logs = logs + blocks["kinds"].index_select(1, kinds) + _DEVIATION * own
            weights = weights * blocks["relevance"].abs().index_select(0, owners)
        weights = weights * logs.clamp(-_MAX_LOG, _MAX_LOG).exp()
        noise = _NOISE * shared[3].exp()
        noise = _LEAST_NOISE + (noise if self.noise is None else 0 * noise + self.noise)
        smoothness = torch.sigmoid(2 * shared[4] + 2)
        kernel = Kernel(weights[0], weights[1], shared[2].exp(), smoothness, noise)
        return kernel, _LOGIT * (0.3 * shared[5]).exp()


# From a block, its leave-one-out residuals and the logit's factor, to minus the
# logarithm of a likelihood.
Loss = Callable[[Block, Tensor, Tensor], Tensor]


def robust_error(block: Block, residuals: Tensor, _: Tensor) -> Tensor:
    """Return the logarithm of each target's pseudo-Huber error, times the rows."""
    n = block.upper.sum()
    shares = block.upper / n.clamp(min=1e-30)
    knee = _KNEE * (shares @ residuals.abs())
    sizes = (residuals.square() + knee.square() + 1e-16).sqrt()
    return n * (shares @ sizes + 1e-16).log().sum() / math.sqrt(residuals.shape[1])


def cross_entropy(level: Tensor, unit: float) -> Loss:
    """Return the loss for classes, whose signs are ``level + unit * Y``."""

    def loss(block: Block, residuals: Tensor, factor: Tensor) -> Tensor:
        signs, scores = (level + unit * a for a in (block.Y, block.Y - residuals))
        if signs.shape[1] == 1:
            signs, scores = (
                torch.cat([-signs, signs], 1),
                torch.cat([-scores, scores], 1),
            )
            scores = scores / 2
        return -block.upper @ (log_softmax(factor * scores, 1) * (signs > 0)).sum(1)

    return loss


def block_losses(
    block: Block, kernel: Kernel, factor: Tensor, loss: Loss
) -> tuple[Tensor, Tensor]:
    """Return the loss of the block's exact leave-one-out residuals, and minus its
    marginal log-likelihood, with each target at its best scale.
    """
    size = (1 + kernel.amplitude + kernel.slopes.sum()) * block.weights.max()
    is_single = (
        len(block.Y) > _MIN_SINGLE_ROWS and kernel.noise > _MIN_SINGLE_NOISE * size
    )
    for dtype in (torch.float32, torch.float64)[not is_single :]:
        own = Kernel(*(part.to(dtype) for part in kernel))
        A = block.points.to(dtype) if torch.is_tensor(block.points) else block.points
        root = block.weights.sqrt()
        solved, diagonal, volume = _Inverse.apply(
            *own.products(A, A), *own[2:], root.to(dtype), block.Y.to(dtype)
        )
        if diagonal.isfinite().all():
            break
    # With the leverage h = 1 - noise * diagonal, this is (y - fit) / (1 - h / counts).
    kept = diagonal + (1 / kernel.noise - diagonal) * (1 - 1 / block.counts)
    squares = (solved * block.Y * root[:, None]).sum(0).clamp(min=0) + 1e-12
    marginal = (len(root) / 2 * squares.log().mean() + volume) * math.sqrt(len(squares))
    return loss(block, solved / (root * kept)[:, None], factor), marginal


class _Inverse(torch.autograd.Function):
    """``B^-1 R Y``, the diagonal of ``B^-1``, and ``log(det B) / 2``.

    Here ``B = R (K + 1) R + noise I``, and R holds the roots of the weights. The
    derivative by K is written out, so nothing differentiates a factorisation.
    """

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> tuple[Tensor, ...]:
        scaled, linear, amplitude, smoothness, noise, root, Y = inputs
        lengths = scaled.diagonal()
        r = distances(scaled, lengths, lengths)
        decay = r.neg().exp_()
        bend = r * decay
        B = torch.addcmul(decay, bend, smoothness).mul_(amplitude).add_(linear).add_(1)
        B = B.mul_(root[:, None]).mul_(root).addcmul_(identity_like(B), noise)
        if B.is_cpu:
            factor, failed = torch.linalg.cholesky_ex(B)
            inverse = B * torch.nan if failed else torch.cholesky_inverse(factor).T
        else:  # `cholesky_inverse` checks its result, for which the host would wait.
            factor = cholesky(B)
            inverse = cholesky_solve(identity_like(B), factor)
        solved = inverse @ (root[:, None] * Y)
        ctx.save_for_backward(
            r, decay, bend, inverse, solved, amplitude, smoothness, root
        )
        return solved, inverse.diagonal().clone(), factor.diagonal().log().sum()

    @staticmethod
    def backward(
        ctx: Any, by_solved: Tensor, by_diagonal: Tensor, by_volume: Tensor
    ) -> tuple:
        r, decay, bend, inverse, solved, amplitude, smoothness, root = ctx.saved_tensors
        adjoint = inverse @ by_solved
        sides = torch.cat([adjoint, solved], 1), torch.cat([solved, adjoint], 1).T
        G = ((inverse * by_diagonal) @ inverse).addmm_(*sides, beta=-1, alpha=-0.5)
        by_noise = G.addcmul_(inverse, by_volume / 2).diagonal().sum()
        G = G.mul_(root[:, None]).mul_(root)
        on_decay, on_bend = (G.flatten() @ part.flatten() for part in (decay, bend))
        H = descent(r, decay, smoothness).mul_(G).mul_(2 * amplitude)
        by_scaled = H.sub_(torch.diag(H.sum(1)))
        by_amplitude = on_decay + smoothness * on_bend
        return by_scaled, G, by_amplitude, amplitude * on_bend, by_noise, None, None


class Estimate(NamedTuple):
    theta: Tensor
    loss: float
    penalty: float
    gradient: Tensor  # of the loss without the penalty


@dataclass
class KernelProblem:
    """Minimise the leave-one-out loss of all rows, estimated on blocks, and the prior.

    It offers a first-order solver what a `Problem` does.
    """

    family: Family
    parameters: Parameters
    draw: Callable[[Tensor], list[Block]]  # those of one evaluation
    of_block: Loss
    likelihood_share: float  # of the marginal likelihood in the loss
    n_rows: int
    Y: Tensor  # empty, in the precision of the loss

    def evaluate(self, theta: Tensor) -> Estimate:
        blocks = self.draw(theta)
        share = self.n_rows / sum(len(block.Y) for block in blocks)
        theta, losses = theta.detach(), []
        gradient = torch.zeros_like(theta)
        for block in blocks:
            with torch.enable_grad():
                leaf = theta.clone().requires_grad_()
                left_out, marginal = block_losses(
                    block, *self.family(leaf), self.of_block
                )
                loss = share * left_out.lerp(marginal, self.likelihood_share)
            gradient += torch.autograd.grad(loss, leaf)[0].nan_to_num(0, 0, 0)
            losses.append(loss.detach())
        penalty, *parts = to_floats(self.family.penalty(theta), *losses)
        return Estimate(theta, sum(parts), penalty, gradient)

    def loss(self, point: Estimate) -> tuple[float, float]:
        loss = point.loss + point.penalty
        return loss if math.isfinite(loss) else math.inf, point.penalty

    def gradient(self, point: Estimate) -> Tensor:
        family, theta = self.family, point.theta
        prior = family.precisions * family.logarithms(theta)
        by_factor = prior * theta / (theta.square() + _LEAST_RELEVANCE**2)
        return point.gradient + by_factor.where(family.is_factor, prior)
