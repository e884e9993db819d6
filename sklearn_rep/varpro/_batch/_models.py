"""A basis as a function of many thetas, with the derivatives of the fitted curves."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from .._bases._mixture import Mixture
from .._problem._parameters import Layout
from .._problem._reduced import DIFFERENCE_STEP, pull_back


class Design(NamedTuple):
    """The model at each of some thetas. Curves run along the last axis."""

    columns: Tensor  # (n_curves, n_columns, n_samples), with the intercept's last
    known: Tensor | None  # the offset, (n_curves, 1, n_samples)
    # From coefficients, (n_curves, n_columns), to the derivatives by blocks of theta.
    effects: Callable[[Tensor], list[Tensor]]

    def fitted(self, coef: Tensor) -> Tensor:
        """Return the curves, (n_curves, 1, n_samples)."""
        values = coef[:, None] @ self.columns
        return values if self.known is None else values + self.known


class Model(Protocol):
    def __call__(self, theta: Tensor) -> Design: ...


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
            columns = self.basis(leaf).double().mT
            ones = columns.new_ones(len(theta), int(self.intercept), columns.shape[2])
            known = self.offset(leaf).double() if self.offset else None
            traced = Design(torch.cat([columns, ones], 1), known, list)

        def effects(coef: Tensor) -> list[Tensor]:
            with torch.enable_grad():
                fitted = traced.fitted(coef)
                if not fitted.requires_grad:
                    return [torch.zeros_like(fitted)] * theta.shape[1]
                # Double backward, since forward mode is not safe under threads.
                probe = torch.zeros_like(fitted, requires_grad=True)
                totals = pull_back(fitted, leaf, probe, create_graph=True).sum(0)
                rows = [
                    torch.autograd.grad(
                        total, probe, retain_graph=True, materialize_grads=True
                    )[0]
                    for total in totals.unbind()
                ]
            return [
                self._mended(row, theta, coef, fitted.detach(), position)
                for position, row in enumerate(rows)
            ]

        return Design(
            traced.columns.detach(), None if known is None else known.detach(), effects
        )

    def _mended(
        self, row: Tensor, theta: Tensor, coef: Tensor, fitted: Tensor, position: int
    ) -> Tensor:
        """Stand in for a finite basis's NaN derivative, as of (x / a)^b at x = 0."""
        if row.sum().isfinite() or (row.isfinite() | ~fitted.isfinite()).all():
            return row
        value = theta[:, position]
        step = DIFFERENCE_STEP * torch.where(value == 0, 1.0, value)
        moved = theta.clone()
        moved[:, position] += step
        difference = (self(moved).fitted(coef) - fitted) / step[:, None, None]
        return torch.where(row.isfinite(), row, difference)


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
            warnings.warn(
                f"{self.name} is called for one curve at a time, which is slow, as "
                f"torch.vmap cannot run it ({reason}). Write an `if` on a parameter as "
                "torch.where, and do not assign to parts of a tensor.",
                UserWarning,
                stacklevel=2,
            )
        return values
