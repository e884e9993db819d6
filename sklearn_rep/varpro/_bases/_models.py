"""The one protocol of all bases: on given rows, a function of each group's theta."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..._core import is_out_of_memory, warn
from ...exceptions import EfficiencyWarning
from .._linear import combined, host
from .._parameters._layout import Layout
from .._tables import beside
from ._mixture import Mixture

MAX_JACOBIAN_ENTRIES = 200_000_000  # 1.6 GB in float64
# About the root of float64's precision, which balances a difference's two errors.
_DIFFERENCE_STEP = 1e-7
_STARTS = 100  # a function's parameter has run off at this multiple of its start


class Design(NamedTuple):
    """A basis at each group's theta. Curves run along the last axis.

    Derivatives take coefficients (n_groups, k, m), which end with any offset's.
    """

    columns: Tensor  # (n_groups, m, n), with any intercept's last
    # From coefficients to the derivatives of their k curves by theta, (.., k, p, n).
    effects: Any = None
    # The sum of their products with k other curves, if there is a quicker way to it.
    pull_back: Callable[[Tensor, Tensor], Tensor] | None = None
    offset: Tensor | None = None  # (n_groups, 1, n)

    def fitted(self, coef: Tensor) -> Tensor:
        values = combined(coef, self.columns)
        return values if self.offset is None else values + self.offset

    def extended(self, coef: Tensor, value: float = 1.0) -> Tensor:
        """Append the offset's fixed coefficient, if there is an offset."""
        return coef if self.offset is None else pad(coef, (0, 1), value=value)

    def pulled(self, coef: Tensor, curves: Tensor) -> Tensor:
        """Return the gradient of ``sum(curves * fitted)`` by each group's theta."""
        if self.pull_back is not None:
            return self.pull_back(coef, curves)
        return torch.einsum("gkpn,gkn->gp", self.effects(coef), curves)

    def is_finite(self) -> bool:
        offset = 0.0 if self.offset is None else self.offset.sum()
        return math.isfinite(self.columns.sum() + offset)

    def only_at(self, seen: Tensor) -> Design:
        """Return the design with zeros outside these cells, (n_groups, 1, n)."""
        return Design(
            self.columns.where(seen, 0.0),
            lambda coef: self.effects(coef).where(seen.unsqueeze(2), 0.0),
            offset=None if self.offset is None else self.offset.where(seen, 0.0),
        )

    def holding(self, held: list[int]) -> Design:
        """Return the design of a theta that ends with these columns' coefficients."""

        def effects(coef: Tensor) -> Tensor:
            direct = coef[..., -1:, None] * self.columns[:, None, held]
            rows = self.effects(coef)
            return rows + pad(direct, (0, 0, rows.shape[2] - len(held), 0))

        zeros = torch.zeros_like(self.columns[:, :1])
        return Design(
            self.columns, effects, offset=zeros if self.offset is None else self.offset
        )

    def plus(self, offset: Design) -> Design:
        """Return the design with the one column of another as its offset."""
        return Design(
            self.columns,
            lambda coef: self.effects(coef) + offset.effects(coef[..., -1:]),
            lambda coef, y: self.pulled(coef, y) + offset.pulled(coef[..., -1:], y),
            offset.columns,
        )


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """A basis on the rows of one fit, or of one prediction."""

    intercept: bool = False
    offset: Model | None = None

    def __call__(self, theta: Tensor) -> Design:
        design = self._design(theta)
        return design if self.offset is None else design.plus(self.offset(theta))

    @abstractmethod
    def _design(self, theta: Tensor) -> Design: ...

    def by_differences(self) -> Model:
        """Return the model with no derivative from autograd."""
        return replace(self, offset=self.offset and self.offset.by_differences())

    def is_lost(self, theta: Any, error: Any, start: Any, is_open: Any) -> np.ndarray:
        """Mark the entries of theta that the data do not determine, by their errors."""
        is_far = (abs(theta) > _STARTS * abs(start)) & (start != 0)
        return is_far & (is_open | (error > abs(theta)))

    def components(self, theta: np.ndarray, n_rows: np.ndarray) -> tuple[Any, Any]:
        """Mark the columns that each entry of theta moves, if that is known.

        With the marks comes the number of ways in which each could match noise.
        """
        return None, n_rows

    def remedy(self, entry: int) -> str:
        """Return what to try when this entry of theta runs off."""
        return "Try a theta0 of another size or sign, or a Box with n_init."

    def resolution(self) -> Any:
        """Return the size under which each entry of theta has no meaning."""
        return 0.0


@dataclass(frozen=True)
class BuiltInModel(Model):
    """A built-in basis, whose derivatives are written out."""

    mixture: Mixture
    x: Tensor

    def _design(self, theta: Tensor) -> Design:
        values, effects = self.mixture(self.x, theta)
        columns = values[0] if len(values) == 1 else torch.cat(values, 1)
        return Design(_with_ones(columns) if self.intercept else columns, effects)

    def is_lost(self, theta: Any, error: Any, start: Any, is_open: Any) -> np.ndarray:
        """A size is lost within two errors of 0, and the rest beyond the range of x."""
        is_size, span = self.mixture.marks("_sizes"), self._span
        extents = self.mixture.by_entry(lambda part: part._extents(span), np.inf)
        return 2 * error > np.where(is_size, abs(theta), extents)

    @cached_property
    def _span(self) -> float:
        x = host(self.x)
        return float(x.max() - x.min())

    def components(self, theta: np.ndarray, n_rows: np.ndarray) -> tuple[Any, Any]:
        span, places = self._span, np.ones(theta.shape)
        for part, (own, _) in zip(
            self.mixture.parts, self.mixture.entries, strict=True
        ):
            places[:, own] = part._n_places(theta[:, own], span, n_rows)
        return self.mixture.reach(), places

    def remedy(self, entry: int) -> str:
        return self.mixture.names[entry][0]._remedy()

    def resolution(self) -> Any:
        return np.array([part._resolution() for part, _ in self.mixture.names])


@dataclass(frozen=True)
class FunctionModel(Model):
    """A function of one flat theta, with derivatives from autograd."""

    function: Callable[[Tensor], Tensor]  # to (n_groups, n, n_basis)
    dtype: torch.dtype = torch.float64
    # Without a graph, derivatives are differences: half the digits, at half the cost.
    has_graph: bool = True
    clip: Callable[[Tensor], Tensor] | None = None  # keeps those within the bounds
    reach: np.ndarray | None = None  # marks the columns that each entry of theta moves
    least: Any = 0.0  # the size under which an entry's difference does not shrink

    @classmethod
    def of(
        cls, function: Any, X: Tensor, layout: Layout, name: str, **options: Any
    ) -> FunctionModel:
        """Return the model of a user's ``function(X, theta)``, with theta in blocks."""

        def columns(flat: Tensor) -> Tensor:
            values = function(X, layout.unflatten(flat))
            return values if name == "basis" else values.reshape(-1, 1)

        return cls(Mapped(columns, name), **options)

    def components(self, theta: np.ndarray, n_rows: np.ndarray) -> tuple[Any, Any]:
        return self.reach, n_rows

    def by_differences(self) -> Model:
        offset = self.offset and self.offset.by_differences()
        return replace(self, offset=offset, has_graph=False)

    def values(self, theta: Tensor) -> Tensor:
        with torch.enable_grad():
            return self.function(theta.to(self.dtype)).to(self.dtype)

    def _design(self, theta: Tensor) -> Design:
        leaf = theta.detach().requires_grad_() if self.has_graph else theta
        traced = self.values(leaf)
        values, (_, n, m) = traced.detach(), traced.shape

        def stacked(coef: Tensor, slopes: list[Tensor]) -> Tensor:
            if not slopes:
                return values.new_zeros(*coef.shape[:2], 0, n)
            coef = coef.narrow(2, 0, m)
            return torch.stack([combined(coef, slope.mT) for slope in slopes], 2)

        def effects(coef: Tensor) -> Tensor:
            if not self.has_graph:
                return stacked(coef, self._differences(theta, values))
            rows = stacked(coef, derivatives(traced, leaf))
            is_finite = np.isfinite(host(rows.sum((1, 2, 3))))
            if is_finite.all() or np.isnan(host(coef).sum((1, 2)))[~is_finite].all():
                return rows
            # A finite basis can have a NaN derivative, as (x / a)^b has at x = 0.
            rough = stacked(coef, self._differences(theta, values)).nan_to_num(0, 0, 0)
            return rows.where(rows.isfinite(), rough)

        def pulled(coef: Tensor, curves: Tensor) -> Tensor:
            gradient = pull_back(traced, leaf, torch.bmm(curves.mT, coef[..., :m]))
            if math.isfinite(gradient.sum()):
                return gradient
            check_jacobian_size(
                values.numel() * theta.shape[1], "Its gradient is not finite."
            )
            return self._design(theta)._replace(pull_back=None).pulled(coef, curves)

        columns = values.mT if theta.shape[0] == 1 else values.mT.contiguous()
        columns = _with_ones(columns) if self.intercept else columns
        return Design(columns, effects, pulled if self.has_graph else None)

    def _differences(self, theta: Tensor, values: Tensor) -> list[Tensor]:
        at = host(theta)
        size = np.where(abs(at) > self.least, at, np.where(self.least, self.least, 1.0))
        ahead = at + _DIFFERENCE_STEP * size
        if self.clip is not None:
            inside, behind = (
                host(self.clip(torch.from_numpy(a))) for a in (ahead, 2 * at - ahead)
            )
            ahead = np.where(inside == ahead, ahead, behind)
        inverse = np.divide(1, ahead - at, out=np.zeros(at.shape), where=ahead != at)
        points = np.where(np.eye(at.shape[1], dtype=bool)[:, None], ahead, at)
        return [
            (self.values(beside(point, theta)).detach() - values).mul_(
                beside(factor[:, None, None], theta).to(values.dtype)
            )
            for point, factor in zip(points, inverse.T, strict=True)
        ]


def derivatives(traced: Tensor, leaf: Tensor) -> list[Tensor]:
    """Use double backward, since forward mode is not safe under threads."""
    with torch.enable_grad():
        probe = torch.zeros_like(traced, requires_grad=True)
        totals = pull_back(traced, leaf, probe, create_graph=True).sum(0)
        return [
            pull_back(totals[j], probe, None, retain_graph=True)
            for j in range(len(totals))
        ]


def check_jacobian_size(n_entries: int, remedy: str) -> None:
    """Refuse derivatives that would take several gigabytes."""
    if n_entries > MAX_JACOBIAN_ENTRIES:
        raise ValueError(
            f"The Jacobian of this fit has {n_entries:,} entries, and the limit is "
            f"{MAX_JACOBIAN_ENTRIES:,}. {remedy}"
        )


def _with_ones(columns: Tensor) -> Tensor:
    """Append the intercept's row. A large basis is spared a change of its layout."""
    if columns.is_contiguous():
        n_groups, _, n = columns.shape
        return torch.cat([columns, columns.new_ones(n).expand(n_groups, 1, n)], 1)
    return pad(columns.mT, (0, 1), value=1.0).mT


def pull_back(
    output: Tensor, leaf: Tensor, cotangent: Tensor | None, **options: Any
) -> Tensor:
    """Return the vector-Jacobian product. Passing `grad_outputs` would import sympy."""
    if not output.requires_grad:
        return torch.zeros_like(leaf)
    if cotangent is not None:
        with torch.enable_grad():
            output = output.reshape(-1) @ cotangent.reshape(-1)
    return torch.autograd.grad(output, leaf, materialize_grads=True, **options)[0]


class Mapped:
    """A function of one group's parameters, applied along their first axis."""

    def __init__(self, function: Callable[..., Tensor], name: str) -> None:
        self.function = function
        self.name = name
        self.is_batched = True

    def __call__(self, *arguments: Tensor) -> Tensor:
        if (n_groups := arguments[0].shape[0]) == 1:
            return self.function(*[a.squeeze(0) for a in arguments]).unsqueeze(0)
        reason = None
        if self.is_batched:
            try:
                return torch.vmap(self.function)(*arguments)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                reason = str(error).split(". ")[0]
        rows = ([values[j] for values in arguments] for j in range(n_groups))
        results = torch.stack([self.function(*own) for own in rows])
        if reason:
            self.is_batched = False
            warn(
                f"{self.name} is called for one curve at a time, which is slow, as "
                f"torch.vmap cannot run it ({reason}). Write an `if` on a parameter as "
                "torch.where, and do not assign to parts of a tensor.",
                EfficiencyWarning,
            )
        return results
