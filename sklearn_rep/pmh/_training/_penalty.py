"""The Jacobian penalty, on tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..._core import (
    ExactDerivatives,
    MemberLayer,
    MemberMean,
    NumberLayer,
    RowsToImages,
    UnitsLayer,
    flat_layers,
    is_out_of_memory,
    is_plain,
)

_TINY = 1e-12  # keeps a division or a logarithm finite at 0
# An attack's steps add up to this many epsilons, so that it can cross the whole cube
# (Madry et al., 2018).
_ATTACK_REACH = 2.5


def _double_backward(
    model: Callable[[Tensor], Tensor], x: Tensor, tangent: Tensor
) -> tuple[Tensor, Tensor]:
    """Return f(x) and J t, as the derivative in v of (J^T v) . t.

    Forward-mode autodiff would do this in one pass, but is not safe under threads.
    """
    x = x if x.requires_grad else x.detach().requires_grad_()
    with ExactDerivatives():
        output = model(x.clone())  # The model may work in place.
    v = torch.zeros_like(output, requires_grad=True)
    try:
        (pulled,) = torch.autograd.grad((output * v).sum(), x, create_graph=True)
        (pushed,) = torch.autograd.grad((pulled * tangent).sum(), v, create_graph=True)
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise ValueError(
            f"The penalty differentiates the encoder twice, and {type(model).__name__} "
            f"does not allow that ({error})."
        ) from error
    return output, pushed


def push(layer: nn.Module, x: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
    """Return a layer's output at x, and its Jacobian there times `tangent`."""
    if is_plain(layer, nn.Linear):
        return layer(x), functional.linear(tangent, layer.weight)
    if is_plain(layer, nn.Conv2d):
        return layer(x), layer._conv_forward(tangent, layer.weight, None)
    if is_plain(layer, nn.ReLU):
        output = x.relu()
        return output, tangent * output.detach().sign()
    if is_plain(layer, nn.SiLU):
        gate = x.sigmoid()
        output = x * gate
        return output, tangent * torch.addcmul(gate, output, 1 - gate)
    if isinstance(layer, NumberLayer | MemberLayer | MemberMean):
        return layer.push(x, tangent)
    if is_plain(layer, UnitsLayer):
        return layer(x), tangent * layer.gain
    if type(layer) in (nn.Flatten, nn.Unflatten, RowsToImages):
        return layer(x), layer(tangent)
    return _double_backward(layer, x, tangent)


def hidden_positions(layers: Sequence[nn.Module]) -> list[int]:
    """Return the positions of the activations, and of the last layer of features."""
    last = len(layers) - 2
    if last > 0 and isinstance(layers[last], MemberMean):
        last -= 1
    return [
        i
        for i, layer in enumerate(layers[:-1])
        if type(layer).__module__ == nn.ReLU.__module__ or i == last
    ]


def centred(logits: Tensor) -> Tensor:
    """Remove from each row the constant that the softmax ignores."""
    return logits - logits.mean(dim=-1, keepdim=True)


def relative_energy(change: Tensor, features: Tensor) -> Tensor:
    """Return E|change|^2 / E|features|^2, which shrinking a layer does not lower."""
    return change.square().mean() / (features.square().mean() + _TINY)


def jacobian_penalty(
    model: nn.Module, x: Tensor, directions: Tensor, *, center: bool = False
) -> Tensor:
    r"""Compute PMH's penalty for a training loop of your own.

    .. math:: \mathrm{mean}_x \, |J(x) \, n|^2 / k

    J is the Jacobian of the model's k outputs. For directions n with second moment
    :math:`\Sigma`, the expectation is :math:`\mathrm{tr}(J^T J \Sigma) / k`. Apply
    it to the model's output: a penalty on features alone is dodged by shrinking them.

    Parameters
    ----------
    model : torch.nn.Module
        Any module that can be differentiated twice.
    x : Tensor of shape (n_samples, ...)
        A batch.
    directions : Tensor of the shape of x
        One displacement for each row, such as those of
        :meth:`SigmaTaskEstimator.sample <sklearn_rep.SigmaTaskEstimator.sample>`.
    center : bool, default=False
        Whether to ignore a change common to all outputs. Set it for logits.

    Returns
    -------
    penalty : Tensor
        A scalar, differentiable in the model's parameters.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.pmh import jacobian_penalty
    >>> x = torch.tensor([[1.0, -1.0]])
    >>> float(jacobian_penalty(torch.nn.ReLU(), x, torch.tensor([[2.0, 2.0]])))
    2.0
    """
    if directions.shape != x.shape:
        raise ValueError(
            f"directions must have the shape of x, {tuple(x.shape)}; "
            f"got {tuple(directions.shape)}."
        )
    keep_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        for layer in flat_layers(model):
            x, directions = push(layer, x, directions)
        penalty = (centred(directions) if center else directions).square().mean()
    return penalty if keep_graph else penalty.detach()


def cap_penalty(penalty: Tensor, task_loss: Tensor, cap: float) -> Tensor:
    """Scale a penalty down to at most `cap` times the task loss.

    The factor is detached, so the penalty keeps its gradient's direction. A plain
    minimum would have no gradient once it binds.

    Parameters
    ----------
    penalty : Tensor
        The penalty, already times its strength.
    task_loss : Tensor
        The loss that it is added to.
    cap : float
        The largest ratio of the two.

    Returns
    -------
    capped : Tensor
        The term to add to the loss.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.pmh import cap_penalty
    >>> cap_penalty(torch.tensor(8.0), torch.tensor(2.0), cap=0.5)
    tensor(1.)
    """
    return penalty * (cap * task_loss / (penalty + _TINY)).detach().clamp(max=1)


def jacobian_trace(
    model: Callable[[Tensor], Tensor],
    x: Tensor,
    factor: Tensor,
    white: Tensor | float = 1.0,
) -> tuple[Tensor, Tensor]:
    """Return the exact means of |J f|^2, for each row f of `factor`, and of |J|^2.

    In the second, each column's square is weighted by `white`.
    """
    x = x.detach().requires_grad_()
    along = x.new_zeros(len(factor))
    total = x.new_zeros(())
    with ExactDerivatives():
        outputs = model(x).sum(dim=0)
    for output in outputs:
        (gradient,) = torch.autograd.grad(output, x, retain_graph=True)
        along = along + (gradient @ factor.T).square().mean(dim=0)
        total = total + (white * gradient.square()).sum() / len(x)
    return along, total


def task_loss(output: Tensor, target: Tensor) -> Tensor:
    """Return half the mean squared error, or for integer targets the cross-entropy."""
    if target.is_floating_point():
        return functional.mse_loss(output, target) / 2
    return functional.cross_entropy(output, target)


def ascent_signs(model: Callable[[Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Return the corner of the unit cube towards which each row's loss rises most."""
    x = x.detach().requires_grad_()
    with ExactDerivatives():
        output = model(x)
    return torch.autograd.grad(task_loss(output, y), x)[0].sign()


def projected_gradient(
    model: Callable[[Tensor], Tensor], x: Tensor, y: Tensor, epsilon: Any, steps: int
) -> Tensor:
    """Return perturbations of at most `epsilon` a column that raise the loss."""
    delta = torch.zeros_like(x)
    for _ in range(steps):
        step = _ATTACK_REACH * epsilon / steps * ascent_signs(model, x + delta, y)
        delta = (delta + step).clamp(-epsilon, epsilon)
    return delta
