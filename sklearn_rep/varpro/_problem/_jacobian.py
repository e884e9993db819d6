"""The Golub-Pereyra Jacobian of the projected residual, reduced to a p x p factor."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, einsum

from ._linear import QRSolution, apply
from ._reduced import Point, Problem


class Linearisation(NamedTuple):
    """The Gauss-Newton model ``gradient . step + |factor step|^2 / 2``, on the host."""

    factor: np.ndarray  # factor^T factor = J^T J
    gradient: np.ndarray
    sensitivity: np.ndarray  # the norm of each parameter's effect before projection
    coupling: Tensor  # (n_targets, m, p): the coefficients' answer to theta, negated


def linearise(problem: Problem, point: Point, exact: bool = True) -> Linearisation:
    """Return the factor of J = (I - A A^+) dA w - A^+T dA^T r.

    Without `exact` the second term is left out. That is Kaufman's Jacobian, whose Gram
    matrix is the Schur complement of the joint problem's.
    """
    solution = point.solution
    assert isinstance(solution, QRSolution)
    D = problem.derivatives(point)
    w = problem.extend(solution.coef)
    U, K, _, _ = solution.subspace
    inside, outside = _split_effects(problem, solution, D, w)
    absorbed = _each(U.mT, inside)
    pull = einsum("nmp,nt->tmp", D, problem.weigh(solution.residual))
    along = absorbed + _each(K.mT, pull[:, : K.shape[1]]) if exact else absorbed
    rows = [outside.flatten(0, 1), (inside - _each(U, along)).flatten(0, 1)]
    # The residual is orthogonal to the basis only to rounding. Taking that rounding out
    # of the gradient is what gives the last digits when the fit is nearly exact.
    stray = apply(U.mT, solution.rotate(solution.full_residual))
    gradient = einsum("tmp,tm->p", pull, w) - einsum("tkp,tk->p", absorbed, stray)
    if problem.decay:
        rows.append(torch.diag(torch.full_like(point.theta, problem.decay**0.5)))
        gradient = gradient + problem.decay * point.theta
    factor = torch.linalg.qr(torch.cat(rows), mode="r").R
    sensitivity = (factor.square().sum(0) + absorbed.square().sum((0, 1))).sqrt()
    return Linearisation(
        factor.cpu().numpy(),
        gradient.cpu().numpy(),
        sensitivity.cpu().numpy(),
        _each(K, absorbed),
    )


def _split_effects(
    problem: Problem, solution: QRSolution, D: Tensor, w: Tensor
) -> tuple[Tensor, Tensor]:
    """Split each target's dA w into its coordinates in Q and the part outside Q."""
    Q = solution.Q
    # Targets that share a design enter the outer part only through w^T w.
    many = len(Q) == 1 and len(w) > w.shape[1]
    effects = einsum("nmp,tm->tnp", D, torch.linalg.qr(w, mode="r").R if many else w)
    if problem.root is not None:
        effects = effects * problem.root.T[:, :, None]
    if Q.shape[1] > len(D):  # the ridge's rows, which theta does not move
        effects = torch.nn.functional.pad(effects, (0, 0, 0, Q.shape[1] - len(D)))
    inside = Q.mT @ effects
    outside = effects - Q @ inside
    if many:
        rotated = einsum("nk,nmp->kmp", problem.weigh(Q[0, : len(D)]), D)
        inside = einsum("kmp,tm->tkp", rotated, w)
    return inside, outside


def _each(matrices: Tensor, blocks: Tensor) -> Tensor:
    """Multiply each target's block by its own matrix, or by the only one."""
    if len(matrices) == len(blocks):
        return matrices @ blocks
    return einsum("ij,tjp->tip", matrices[0], blocks)
