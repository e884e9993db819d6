"""The base of the built-in bases: like components of one variable, and their sums."""

from __future__ import annotations

import copy
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import permutations, repeat
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ..._core import Saved
from .._linear import host
from .._parameters._layout import Layout, Theta
from .._tables import beside
from ._grid import Grid, Vacancy, near_origin
from ._mixture import Mixture

MAX_ORDERS = 120  # in which the components that were found are tried


class BuiltInBasis(Saved, ABC):
    """A basis that finds its own start, and can be added to others."""

    @property
    @abstractmethod
    def _parts(self) -> tuple[ComponentBasis, ...]: ...

    def __add__(self, other: Any) -> Sum:
        if not isinstance(other, BuiltInBasis):
            return NotImplemented
        return Sum((*self._parts, *other._parts))

    def __copy__(self) -> Self:
        """Copy it without the detour through a saved state."""
        twin = object.__new__(type(self))
        twin.__dict__ = dict(vars(self))
        return twin

    def __call__(self, X: Tensor, theta: Tensor | Mapping[str, Tensor]) -> Tensor:
        """Return the basis matrix for the rows of X."""
        return torch.cat(Mixture(self._parts)(self._x(X), self._flat(theta, X))[0]).T

    def _x(self, X: Tensor) -> Tensor:
        """Return the first column, or several if all parts can take them."""
        takes_all = X.shape[1] > 1 and all(part._code() for part in self._parts)
        return X if takes_all else X[:, 0]

    def _code(self) -> list[Any]:
        """Return the user's functions in this basis."""
        return [code for part in self._parts for code in part._code()]

    def _flat(self, theta: Tensor | Mapping[str, Tensor], like: Tensor) -> Tensor:
        if not isinstance(theta, Mapping):
            return theta
        blocks = (theta[name].reshape(-1) for name in self._shapes())
        return torch.cat([like.new_empty(0), *blocks])

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the blocks of theta, in their order."""
        return _merged(
            part._own_shapes()
            | {
                name: ()
                for name in part._shared_names
                if name not in part._hidden_names
            }
            for part in self._parts
        )

    def _optional(self) -> Iterator[tuple[str, float, bool]]:
        """Yield each possible hidden entry's name and default, and if it is fitted."""
        parts = self._parts
        for position, part in enumerate(parts):
            for name, value in part._defaults.items():
                count = sum(name in (*p._defaults, *p._shared_names) for p in parts)
                unique = name if count == 1 else f"{name}_{position}"
                yield unique, value, name in part._hidden_names

    def _blank(self, like: Theta | None = None) -> Theta:
        """Return zeros in the form of `theta_`: that of a whole start, or its own."""
        blocks = {name: np.zeros(shape) for name, shape in self._shapes().items()}
        if isinstance(like, dict):
            given = {n: b for n, b in like.items() if n in blocks}
            return blocks | {n: b for n, b in given.items() if b.size == blocks[n].size}
        if like is None and (len(blocks) > 1 or isinstance(self, Sum) or self._code()):
            return blocks
        return Layout(blocks).flatten(blocks)

    def _quantities(self, theta: Any, coef: Any, origin: float) -> dict[str, Any]:
        """Return what users read from the components, by unique names.

        The flat theta and the coefficients are arrays with a row for each curve.
        """
        mixture = Mixture(self._parts)
        parts = zip(mixture.parts, mixture.split(theta), mixture.columns, strict=True)
        return _merged(
            part._derived(piece.own, coef[:, at], origin) for part, piece, at in parts
        )

    def _framed(
        self, x: Tensor, may_add: bool, named: Container[str] = ()
    ) -> tuple[Self, float]:
        """Return a checked copy for these x, and the origin to subtract from them.

        With `may_add` the copy can have hidden parameters, and it has those `named`.
        """
        for part in self._parts:
            part._check()
        parts = tuple(map(copy.copy, self._parts))
        basis: Any = Sum(parts) if isinstance(self, Sum) else parts[0]
        has_origin = any(part._has_origin for part in basis._parts)
        origin = near_origin(host(x)) if has_origin else 0.0
        unique = (name for name, _, _ in self._optional())
        for part in basis._parts:
            part._frame(x, origin)
            worth = part._worth_trying(host(x)) if may_add else ()
            names = [n for n in part._defaults if next(unique) in named or n in worth]
            if names:
                part._hidden_names = tuple(names)
        return basis, origin


class Sum(BuiltInBasis):
    """Built-in bases side by side, as ``a + b`` gives them."""

    def __init__(self, parts: tuple[ComponentBasis, ...]) -> None:
        self.parts = parts

    @property
    def _parts(self) -> tuple[ComponentBasis, ...]:
        return tuple(self.parts)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return " + ".join(map(repr, self.parts))


class ComponentBasis(BuiltInBasis):
    """`n` components, each with the parameters `_names`, and perhaps some shared ones.

    The first parameter orders the components.
    """

    _names: ClassVar[tuple[str, ...]]
    _scales: ClassVar[tuple[str, ...]] = ()  # those that change by factors
    _squares: ClassVar[tuple[str, ...]] = ()  # those that enter by their square
    _sizes: ClassVar[tuple[str, ...]] = ()  # those that mean nothing at or below 0
    # The start search adds broad components first, or narrow ones would stand in.
    _narrowness: ClassVar[int] = 0
    _is_signed: ClassVar[bool] = False  # whether `positive` leaves it alone
    _zero = 0.0  # what a fitted part subtracts from the x that it is given
    # The shared parameters that a fit has added, and that the user's theta lacks.
    _hidden_names: tuple[str, ...] = ()

    def __init__(self, n: int = 1) -> None:
        self.n = n

    @abstractmethod
    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        """Yield the columns as rows, and then their derivative by each parameter.

        A parameter has the shape (..., n_components or 1, 1).
        """

    def _candidates(self, vacancy: Vacancy) -> Iterator[np.ndarray]:
        """Yield pools of components, each (n_curves or 1, n_names, n_candidates)."""
        raise NotImplementedError

    def _likeness(self, grid: Grid, pool: np.ndarray, one: np.ndarray) -> np.ndarray:
        """Return roughly the cosine of each candidate's column with that of one."""
        return (pool == one).all(1)

    def _penalty(self, grid: Grid, own: np.ndarray) -> np.ndarray:
        """Return by how much each component must lower chi2 more than a usual one."""
        return np.zeros(own.shape[:-2] + own.shape[-1:])

    def _n_places(self, value: np.ndarray, span: float, n_rows: np.ndarray) -> Any:
        """Return in about how many ways a component of this size could fit noise."""
        return n_rows

    def _halves(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Return for each component two that together resemble it, if there are."""
        return None

    def _shared_starts(
        self, grid: Grid, Y: Tensor, weights: Tensor
    ) -> list[np.ndarray]:
        return [np.zeros((len(Y), len(self._shared_names)))]

    def _worth_trying(self, x: np.ndarray) -> tuple[str, ...]:
        """Return those of `_defaults` that data at these x could tell."""
        return ()

    @property
    def _defaults(self) -> dict[str, float]:
        """The shared parameters that are fitted only where the data ask for it."""
        return {}

    def _own_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the blocks of theta that hold the components' parameters."""
        return dict.fromkeys(self._names, (self.n,))

    def _code(self) -> list[Any]:
        return []

    def _starts(self) -> dict[str, float]:
        """Return the starts that are given, and so need no search."""
        return {}

    def _stand_in(self) -> ComponentBasis:
        """Return the part whose components the search finds for this one."""
        return self

    def _arrangements(self, found: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return ways to make this part's components of those that were found.

        Both are (n_curves, n_names, count), the result with a first axis over the ways.
        """
        return np.moveaxis(found[:, :, orders(self.n, self.n, rng)], 2, 0)

    def _bounds(self) -> dict[str, tuple[float, float]]:
        """Return the bounds that the part itself sets."""
        return {}

    @property
    def _positive(self) -> tuple[str, ...]:
        """The parameters that the part cannot compute at or below 0."""
        return self._sizes

    def _extents(self, span: float) -> dict[str, float]:
        """Return the ranges that two errors must not exceed, but for the `_sizes`."""
        return dict.fromkeys(self._names + self._shared_names, span)

    def _floors(self, x: np.ndarray) -> dict[str, float]:
        """Return the least values of parameters whose best may be 0."""
        return {}

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        """Return what users read from these components, for the summary."""
        return {}

    def _resolution(self) -> float:
        """Return the size under which a parameter has no meaning."""
        return 0.0

    def _remedy(self) -> str:
        """Return what to try when a parameter runs off."""
        return "Try fewer components, or a Box."

    @property
    def _parts(self) -> tuple[ComponentBasis, ...]:
        return (self,)

    @property
    def _shared_names(self) -> tuple[str, ...]:
        return ()

    @property
    def _has_origin(self) -> bool:
        """Whether x is measured from where the data start, if that is far from 0."""
        return False

    @property
    def _has_one_valley(self) -> bool:
        """Whether any fair start leads to the best fit."""
        return False

    def _n_columns(self, count: int) -> int:
        return count

    def _frame(self, x: Tensor, origin: float) -> None:
        """Prepare for these x, which arrive with `origin` subtracted."""
        if origin and not self._has_origin:
            self._zero = -origin

    def _own_x(self, x: Tensor) -> Tensor:
        return x - self._zero if self._zero else x

    def _columns(self, x: Tensor, own: np.ndarray, shared: np.ndarray) -> Tensor:
        """Return the columns of some candidates, (n_curves or 1, n_columns, n)."""
        if shared.size:
            own = np.broadcast_to(own, (len(shared), *own.shape[1:]))
        blocks = [*own.swapaxes(0, 1), *shared.T[:, :, None]]
        parameters = (beside(block[..., None].copy(), x) for block in blocks)
        return next(self._curves(self._own_x(x), *parameters))

    def _check(self) -> None:
        if not (isinstance(self.n, Integral) and self.n >= 1):
            raise ValueError(f"n of basis {self!r} must be a positive integer.")


class HeldCoefficients(ComponentBasis):
    """A part with no columns, which stands for the coefficients at the end of theta."""

    _names = ()

    def __init__(self, names: tuple[str, ...]) -> None:
        self.n, self._hidden_names = 0, names

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        return repeat(x.new_empty(len(parameters[0]), 0, len(x)), 1 + len(parameters))

    @property
    def _shared_names(self) -> tuple[str, ...]:
        return self._hidden_names

    def _extents(self, span: float) -> dict[str, float]:
        return {}


def mixture_of(basis: BuiltInBasis, layout: Layout) -> Mixture:
    """Return the mixture of a basis, for a theta that may end with coefficients."""
    parts = basis._parts
    held = layout.hidden[sum(len(part._hidden_names) for part in parts) :]
    return Mixture((*parts, HeldCoefficients(held)) if held else parts)


def orders(n: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Return sequences of distinct indices under n, the rising one first.

    They are all that there are, or else a sample.
    """
    if math.perm(n, length) <= MAX_ORDERS:
        return np.array(list(permutations(range(n), length)), int)
    drawn = rng.random((MAX_ORDERS, n)).argsort(1)[:, :length]
    return np.vstack([np.arange(length), drawn])


def _merged(by_part: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Join the parts' values. A name that stands twice gets its part's position."""
    found = list(by_part)
    counts = Counter(name for own in found for name in own)
    return {
        name if counts[name] == 1 else f"{name}_{position}": value
        for position, own in enumerate(found)
        for name, value in own.items()
    }


def positive(values: Tensor) -> Tensor:
    """Return NaN for what is not positive, so that a solver rejects the step."""
    return torch.threshold(values, 0.0, torch.nan)
