"""A basis as a function of many thetas, with the derivatives of the fitted curves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..._core import warn
from ...exceptions import EfficiencyWarning
from .._bases._mixture import Mixture
from .._problem._parameters import Layout
from .._problem._reduced import DIFFERENCE_STEP, pull_back


def combined(coef: Tensor, columns: Tensor) -> Tensor:
    """Return ``coef @ columns`` for each curve. For one target, BLAS is slower."""
    if coef.shape[1] > 1 or len(coef) == 1:
        return coef @ columns
    return (coef.mT * columns).sum(1, keepdim=True)


class Design(NamedTuple):
    """The model at each of some thetas. Curves run along the last axis."""

    columns: Tensor  # (n_curves, n_columns, n_samples), with the intercept's last
    known: Tensor | None  # the offset, (n_curves, 1, n_samples)
    # From coefficients, (n_curves, n_columns), to the derivatives by blocks of theta.
    effects: Callable[[Tensor], list[Tensor]]

    def fitted(self, coef: Tensor) -> Tensor:
        """Return the curves, (n_curves, 1, n_samples)."""
        values = combined(coef[:, None], self.columns)
        return values if self.known is None else values + self.known


Model = Callable[[Tensor], Design]


class BuiltInModel:
    """A built-in basis, whose derivatives are written out."""

    def __init__(self, mixture: Mixture, x: Tensor, intercept: bool) -> None:
        self.mixture = mixture
        self.x = x
        self.ones = x.new_ones(1, int(intercept), len(x))

    def __call__(self, theta: Tensor) -> Design:
        values, effects = self.mixture(self.x, theta)
        ones = self.ones.expand(len(theta), -1, -1)
        return Design(torch.cat([*values, ones], 1), None, effects)


class FunctionModel:
    """A function of one theta, and any offset, with derivatives from autograd."""

    def __init__(
        self,
        basis: Callable[[Any], Tensor],
        offset: Callable[[Any], Tensor] | None,
        layout: Layout,
        intercept: bool,
    ) -> None:
        self.basis = Mapped(lambda flat: basis(layout.unflatten(flat)), "basis")
        self.offset = offset and Mapped(
            lambda flat: offset(layout.unflatten(flat)).reshape(1, -1), "offset"
        )
        self.intercept = intercept

    def __call__(self, theta: Tensor) -> Design:
        with torch.enable_grad():
            leaf = theta.detach().requires_grad_()
            traced, offset = self._terms(leaf)

        def effects(coef: Tensor) -> list[Tensor]:
            # Double backward, since forward mode is not safe under threads.
            probe = theta.new_zeros(len(theta), 1, traced.shape[2])
            with torch.enable_grad():
                fitted = (traced * coef[:, : traced.shape[1], None]).sum(1, True)
                fitted = fitted if offset is None else fitted + offset
                if not fitted.requires_grad:
                    return [probe] * theta.shape[1]
                pulled = pull_back(
                    fitted, leaf, probe.requires_grad_(), create_graph=True
                )
                rows = [
                    torch.autograd.grad(
                        total, probe, retain_graph=True, materialize_grads=True
                    )[0]
                    for total in pulled.sum(0).unbind()
                ]
            if (sum(rows, probe).sum((1, 2)).isfinite() | coef.sum(1).isnan()).all():
                return rows
            # A finite basis can have a NaN derivative, as (x / a)^b has at x = 0.
            pairs = zip(rows, self.roughly(theta).effects(coef), strict=True)
            return [row.where(row.isfinite(), rough) for row, rough in pairs]

        return self._design(traced, offset, effects)

    def roughly(self, theta: Tensor) -> Design:
        """Return the design with derivatives by differences, at half the cost."""
        columns, offset = self._terms(theta)

        def effects(coef: Tensor) -> list[Tensor]:
            steps = DIFFERENCE_STEP * torch.where(theta == 0, 1.0, theta)
            rows = []
            for change, step in zip(steps.diag_embed().unbind(1), steps.T, strict=True):
                moved, other = self._terms(theta + change)
                row = (coef[:, None, : moved.shape[1]] @ (moved - columns)).detach()
                row = row if offset is None else row + (other - offset).detach()
                rows.append(row / step[:, None, None])
            return rows

        return self._design(columns, offset, effects)

    def _terms(self, theta: Tensor) -> tuple[Tensor, Any]:
        return self.basis(theta).double().mT, self.offset and self.offset(
            theta
        ).double()

    def _design(self, columns: Tensor, offset: Tensor | None, effects: Any) -> Design:
        ones = columns.new_ones(len(columns), int(self.intercept), columns.shape[2])
        known = None if offset is None else offset.detach()
        return Design(torch.cat([columns.detach(), ones], 1), known, effects)


class Mapped:
    """A function of one curve's parameters, applied along their first axis."""

    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        self.function = function
        self.name = name
        self.is_batched = True

    def __call__(self, *arguments: Tensor) -> Tensor:
        reason = None
        if self.is_batched and len(arguments[0]) > 1:
            try:
                return torch.vmap(self.function)(*arguments)
            except RuntimeError as error:
                reason = str(error).split(". ")[0]
        values = torch.stack(list(map(self.function, *arguments)))
        if reason:
            self.is_batched = False
            warn(
                f"{self.name} is called for one curve at a time, which is slow, as "
                f"torch.vmap cannot run it ({reason}). Write an `if` on a parameter as "
                "torch.where, and do not assign to parts of a tensor.",
                EfficiencyWarning,
            )
        return values
