"""The reduced loss for a training loop of the user's own."""

import torch
from torch import Tensor

from ._problem._linear import Rules
from ._problem._reduced import Problem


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
    Y = y.detach().reshape(len(y), -1).double()
    n_lower = None
    if validation_mask is not None:
        order = validation_mask.int().argsort()
        n_lower = int((~validation_mask.bool()).sum())
        if not 0 < n_lower < len(y):
            raise ValueError("validation_mask must mark some rows, and not all.")
        features = features[order]
        Y = Y[order]
    rules = Rules(alpha, fit_intercept)
    problem = Problem(lambda matrix: matrix, Y, rules, n_lower=n_lower, precise=False)
    point = problem.evaluate(features.detach())
    if point.solution is None:
        raise ValueError("features or y contains NaN or infinity.")
    cotangent = problem.cotangent(point)[:, : features.shape[1]].to(features.dtype)
    loss = point.loss + torch.sum(cotangent * (features - features.detach()))
    return loss, point.solution.coef.to(features.dtype)
