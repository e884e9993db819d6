"""A user's plain function of x and of named numbers, as a built-in basis."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._linear import host
from .._parameters._relations import finite_numbers
from .._tables import beside
from ._checks import check_rows_apart
from ._components import ComponentBasis
from ._derivatives import compared, warn_of_cut
from ._grid import Grid, Vacancy
from ._models import FunctionModel, Mapped

# The points that are scored in one range, in two, and in more.
_N_CANDIDATES = (256, 1024, 2048)
_PER_ROW = 6  # the most along one range, as few rows can make only few minima
# A positive range whose ends are this far apart is searched in the logarithm.
_WIDE_RATIO = 10
# Near 0, the step of a difference is that for this share of the range or the start.
_LEAST_SIZE = 1e-2
# The function is first tried at these shares of each range.
_TRIALS = np.array([[0.47], [0.23], [0.71]])


class Function(ComponentBasis):
    """A basis from a plain function ``f(x, name=..., ...)`` of named numbers.

    theta is a dict with those names. Leave out amplitudes and a constant background:
    they are the coefficients and the intercept.

    Parameters
    ----------
    f : callable
        It returns one column of shape (n_samples,), or several: as a list, or in the
        shape (n_samples, n_columns). x is 1-D if X has one column, and else all of X.
        Each row of the result must come from that row of x alone.
    params : dict
        For each parameter a pair ``(low, high)``, which bounds it and is searched for a
        start, or a number, which is its start.
    backend : {"numpy", "torch"}, default="numpy"
        The library that f uses. "numpy" gets derivatives from finite differences.
        "torch" gets exact ones, and runs on the estimator's device.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import Function
    >>> def stretched(x, rate, power):
    ...     return np.exp(-((rate * x) ** power))
    >>> x = np.linspace(0, 10, 50)
    >>> basis = Function(stretched, {"rate": (0.01, 10), "power": 1.0})
    >>> model = CRVarProRegressor(basis).fit(x, 3 * stretched(x, 0.4, 0.7))
    >>> round(model.params_["rate"], 3), round(model.params_["power"], 3)
    (0.4, 0.7)
    """

    _narrowness = 1
    # What trying the function has shown.
    _width = 1  # the number of columns
    _broadcasts = False  # whether a numpy function takes many curves at once
    _is_cut = False  # whether autograd misses a part of the derivative
    _is_batched = True  # whether torch.vmap can run it

    def __init__(
        self, f: Callable[..., Any], params: Mapping[str, Any], backend: str = "numpy"
    ) -> None:
        self.f = f
        self.params = params
        self.backend = backend

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        if not parameters:
            yield self._values(x, x.new_empty(1, 0))[0].T
            return
        theta = torch.cat(parameters, -1)
        flat, shape = theta.flatten(0, -2), (*theta.shape[:-2], -1, len(x))
        if not len(flat):
            yield from [x.new_empty(*theta.shape[:-1], len(x))] * (1 + len(parameters))
            return
        with torch.inference_mode(False):
            design = self._model(x)(flat.clone())
        yield design.columns.reshape(shape)
        with torch.inference_mode(False):
            unit = torch.eye(design.columns.shape[1]).to(x).expand(len(flat), -1, -1)
            slopes = design.effects(unit)
        yield from (slopes[:, :, j].reshape(shape) for j in range(len(parameters)))

    def _model(self, x: Tensor) -> FunctionModel:
        lower, upper = ends = self._ends()
        sizes = np.where(lower * upper > 0, abs(ends).min(0), abs(ends).max(0))
        is_open = lower == upper
        bounds = np.where(is_open, [[-np.inf], [np.inf]], ends)
        return FunctionModel(
            partial(self._values, x),
            has_graph=self.backend == "torch" and not self._is_cut,
            clip=lambda theta: theta.clamp(*beside(bounds, theta)),
            least=_LEAST_SIZE * np.where(self._are_wide(), 0.0, sizes),
        )

    def _values(self, x: Tensor, theta: Tensor) -> Tensor:
        """Return the columns for each row of theta, (n_rows, n_samples, n_columns)."""
        if self.backend == "torch":
            mapped = Mapped(partial(self._called, x.clone()), "The function")
            mapped.is_batched = self._is_batched
            values = mapped(theta)
            self._is_batched = mapped.is_batched
            return values.to(x.dtype)
        points, rows = host(x), host(theta)
        with np.errstate(all="ignore"):
            if self._broadcasts and len(rows) > 1:
                found = self._broadcast(points, rows)
            else:
                found = np.stack([self._called(points.copy(), row) for row in rows])
        return beside(np.array(found, np.float64), x)

    def _called(self, x: Any, values: Any) -> Any:
        """Return the matrix of f at one value of each parameter."""
        found = self.f(x, **dict(zip(self.params, values, strict=True)))
        library: Any = torch if self.backend == "torch" else np
        if isinstance(found, list | tuple) and any(map(np.ndim, found)):
            ones = library.ones_like(x.reshape(len(x), -1)[:, 0])
            found = library.stack([column * ones for column in found], -1)
        if library is np:
            found = np.asarray(found)
            is_real = found.dtype.kind in "biuf"
        else:
            is_real = torch.is_tensor(found) and not found.is_complex()
        shape = tuple(getattr(found, "shape", ()))
        if not (is_real and len(shape) in (1, 2) and shape[0] == len(x)):
            raise ValueError(
                f"With backend={self.backend!r}, f must return a real {self.backend} "
                f"array of shape ({len(x)},) or ({len(x)}, n_columns), or a list of "
                f"columns; got {type(found).__name__} of shape {shape}."
            )
        return found.reshape(len(x), -1)

    def _broadcast(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Call f once, with a column of values for each parameter."""
        columns = rows.T[:, :, None].copy()
        found = self.f(x.copy(), **dict(zip(self.params, columns, strict=True)))
        if isinstance(found, list | tuple):
            found = np.stack(np.broadcast_arrays(*found), -1)
        found = found[..., None] if found.ndim < 3 and self._width == 1 else found
        return np.broadcast_to(found, (len(rows), len(x), self._width))

    def _frame(self, x: Tensor, origin: float) -> None:
        """Try the function, and find the quickest way to call it that is right."""
        super()._frame(x, origin)
        lower, upper = self._ends()
        trials = self._inside(_TRIALS, lower, upper)
        trials *= np.where(lower == upper, 1 + (_TRIALS - _TRIALS[0]) / 10, 1.0)
        theta = beside(trials, x)
        try:
            values = torch.cat([self._values(x, row[None]) for row in theta]).detach()
        except Exception as error:
            error.add_note(
                f"Raised by f, on a {self.backend} array x of shape {tuple(x.shape)}."
            )
            raise
        self._width = values.shape[2]
        first = values[0].nan_to_num(0, 0, 0)
        check_rows_apart(lambda x, t: self._values(x, t)[0], x, theta[:1], first, "f")
        if self.backend == "torch":
            self._is_cut = warn_of_cut("f", self._cut_names(x, theta[:1]), True)
            return
        try:
            with np.errstate(all="ignore"):
                found = self._broadcast(host(x), trials)
            self._broadcasts = np.allclose(found, host(values), 1e-12, 0, True)
        except Exception:  # It branches on a parameter, or stacks along a fixed axis.
            self._broadcasts = False

    def _cut_names(self, x: Tensor, theta: Tensor) -> str:
        marks = compared(self._model(x), theta)[1]
        return ", ".join(n for n, cut in zip(self.params, marks, strict=True) if cut)

    def _candidates(self, vacancy: Vacancy) -> Iterator[np.ndarray]:
        """Propose points that fill the ranges evenly."""
        from scipy.stats import qmc  # slow to import

        lower, upper = self._ends().clip(*vacancy.bounds)
        is_open = lower < upper
        shares = np.zeros((1, len(lower)))
        if count := int(is_open.sum()):
            size = _N_CANDIDATES[min(count, len(_N_CANDIDATES)) - 1]
            n_along = 2 ** (_PER_ROW * len(vacancy.grid.x) - 1).bit_length()
            shares = shares.repeat(size := min(size, n_along**count), 0)
            shares[:, is_open] = qmc.Sobol(count, scramble=False).random(size)
            shares += 0.5 / size
        yield self._inside(shares, lower, upper).T[None]

    def _inside(self, shares: np.ndarray, lower: Any, upper: Any) -> np.ndarray:
        """Return the points at these shares of some ranges."""
        with np.errstate(all="ignore"):
            by_factors = lower * (upper / lower) ** shares
        return np.where(self._are_wide(), by_factors, lower + (upper - lower) * shares)

    def _likeness(self, grid: Grid, pool: np.ndarray, one: np.ndarray) -> np.ndarray:
        """Points are alike within a few spacings of the pool, in every range."""
        is_wide = self._are_wide()[:, None]
        with np.errstate(all="ignore"):
            pool, one = (np.where(is_wide, np.log(a), a) for a in (pool, one))
            gaps = np.nan_to_num(abs(pool - one) / np.ptp(pool, 2, keepdims=True))
        n_along = pool.shape[2] ** (1 / max(len(self._bounds()), 1))
        return 1 - gaps.max(1) * math.sqrt(n_along) / 2

    def _ends(self) -> np.ndarray:
        """Return the ends of each range as two rows. A start is both."""
        ends = [np.resize(np.array(v, np.float64), 2) for v in self.params.values()]
        return np.reshape(ends, (-1, 2)).T

    def _are_wide(self) -> np.ndarray:
        lower, upper = self._ends()
        return (lower > 0) & (upper >= _WIDE_RATIO * lower)

    def _bounds(self) -> dict[str, tuple[float, float]]:
        ranges = zip(self.params, self._ends().T, strict=True)
        return {name: (low, high) for name, (low, high) in ranges if low < high}

    def _starts(self) -> dict[str, float]:
        ranges = zip(self.params, self._ends().T, strict=True)
        return {name: low for name, (low, high) in ranges if low == high}

    def _extents(self, span: float) -> dict[str, float]:
        return {name: high - low for name, (low, high) in self._bounds().items()}

    @property
    def n(self) -> int:  # type: ignore[override]
        return int(bool(self.params))

    @property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.params)

    @property
    def _scales(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(np.array(self._names, object)[self._are_wide()])

    def _own_shapes(self) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self.params, ())

    def _n_columns(self, count: int) -> int:
        return self._width * (count if self.params else 1)

    def _code(self) -> list[Any]:
        return [self.f]

    def _remedy(self) -> str:
        return "Try another range or start, or fix a parameter."

    def _check(self) -> None:
        if self.backend not in ("numpy", "torch"):
            raise ValueError(
                f"backend must be 'numpy' or 'torch'; got {self.backend!r}."
            )
        if not (callable(self.f) and isinstance(self.params, Mapping)):
            raise ValueError(
                "Function needs a callable f, and a dict with a range or a start for "
                "each of its parameters."
            )
        for name, given in self.params.items():
            if name in ("coef", "intercept") or not str(name).isidentifier():
                raise ValueError(
                    f"A parameter of a Function cannot be called {name!r}."
                )
            ends = finite_numbers(given, f"The range or the start of {name}")
            if ends.shape and not (ends.shape == (2,) and ends[0] < ends[1]):
                raise ValueError(
                    f"{name} needs a start, or a range (low, high) with low < high; "
                    f"got {given!r}. To keep it constant, use the estimator's fixed "
                    "argument."
                )
        try:
            signature = inspect.signature(self.f)
        except (TypeError, ValueError):
            return
        try:
            signature.bind("x", **self.params)
        except TypeError as error:
            raise ValueError(
                f"f{signature} cannot be called with x and {list(self.params)}: "
                f"{error}."
            ) from None
