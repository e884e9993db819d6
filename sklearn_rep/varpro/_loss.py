"""The reduced loss for a training loop of the user's own."""

import torch
from torch import Tensor

from ._bases._models import FunctionModel
from ._linear import Rules, gram_solution
from ._problem._problem import Problem


def reduced_loss(
    features: Tensor,
    y: Tensor,
    alpha: float = 0.0,
    *,
    fit_intercept: bool = True,
    validation_mask: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Solve the last linear layer exactly, and return its loss for ``backward``.

    The loss is ``|features w - y|^2 / 2 + alpha |w|^2 / 2`` at the best w. Its gradient
    by `features` is exact, and is not taken through the solve.

    Parameters
    ----------
    features : Tensor of shape (n_samples, n_basis)
        The output of a network.
    y : Tensor of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    alpha : float, default=0.0
        The ridge penalty.
    fit_intercept : bool, default=True
        Whether to add an intercept, which is not penalised.
    validation_mask : boolean Tensor of shape (n_samples,), default=None
        If given, w is fitted on the other rows, and the loss is half the squared error
        on the marked ones.

    Returns
    -------
    loss : Tensor
        A scalar, differentiable once by `features`.
    coef : Tensor of shape (n_targets, n_basis + fit_intercept)
        The coefficients, with the intercept last.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.varpro import reduced_loss
    >>> features = torch.tensor([[0.0], [1.0], [2.0]], requires_grad=True)
    >>> loss, coef = reduced_loss(features, torch.tensor([0.0, 0.0, 3.0]))
    >>> loss.backward()
    >>> round(loss.item(), 3), features.grad.shape
    (0.75, torch.Size([3, 1]))
    """
    if features.ndim != 2 or len(y) != len(features) or not alpha >= 0:
        raise ValueError(
            "features must be a matrix with a row for each y, and alpha >= 0."
        )
    Y = y.detach().reshape(len(y), -1).double().T[None]
    root = upper = None
    if validation_mask is not None:
        upper = validation_mask.bool().to(Y)[None, None]
        if (root := 1 - upper).all() or upper.all():
            raise ValueError("validation_mask must mark some rows, and not all.")
    # The features themselves are the parameters.
    model = FunctionModel(
        lambda flat: flat.view(1, *features.shape), intercept=fit_intercept
    )
    linear = gram_solution(features.shape[1] + fit_intercept, len(y))
    problem = Problem(
        model, Y, Rules(alpha, fit_intercept), linear, root=root, upper=upper
    )
    point = problem.evaluate(features.detach().reshape(1, -1))
    if (loss := problem.loss(point)[0]) == torch.inf:
        raise ValueError("features or y contains NaN or infinity.")
    gradient = problem.gradient(point).view(features.shape)
    change = torch.sum(gradient * (features - features.detach()))
    return loss + change, point.coef[0].to(features.dtype)
