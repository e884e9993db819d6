"""The error of a function of the parameters, by the delta method."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._core import row_slices
from .._parameters._layout import Layout
from ._errors import Spread

# Derivatives are central differences, so that any function will do. The step is this
# share of a parameter's error, and at least the second share of its value.
_STEP = 1e-4
_LEAST_STEP = 1e-9

# From rows of all coefficients and then theta, to an array with the same first axis.
Batched = Callable[[np.ndarray], np.ndarray]


class Estimates(NamedTuple):
    """Each target's coefficients, with any intercept, and then its flat theta."""

    values: np.ndarray
    is_unknown: np.ndarray  # marks those that the data do not determine
    spread: Spread

    def propagate(self, f: Batched) -> tuple[np.ndarray, np.ndarray]:
        """Return f and its error for each target."""
        n_targets, q = self.values.shape
        with np.errstate(all="ignore"):
            parts = [self._of(f, rows) for rows in row_slices(n_targets, 2 * q * q)]
        values, errors = map(np.concatenate, zip(*parts, strict=True))
        return values, errors

    def _of(self, f: Batched, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        values, is_unknown = self.values[rows], self.is_unknown[rows]
        spread: Any = self.spread
        F, K, coupling = (
            np.broadcast_to(a, (len(self.values), *a.shape[-2:]))[rows]
            for a in map(spread.get, Spread.__annotations__)
        )
        zeros = np.zeros((*F.shape[:2], K.shape[2]))
        factor = np.block([[K, -coupling @ F], [zeros, F]])
        errors = np.hypot.reduce(factor, 2)
        steps = np.fmax(_STEP * errors, _LEAST_STEP * abs(values)) * (errors != 0)
        steps = np.where(is_unknown, _STEP * np.where(values, abs(values), 1), steps)
        q = values.shape[1]
        signs = np.vstack([np.zeros(q), np.eye(q), -np.eye(q)])
        points = values[:, None] + signs * steps[:, None]
        found = f(points.reshape(-1, q).copy())
        shape = len(values), *found.shape[1:]
        found = found.reshape(len(values), 2 * q + 1, -1)
        lengths = (points[:, 1 : q + 1] - points[:, q + 1 :]).diagonal(0, 1, 2)
        slopes = (found[:, 1 : q + 1] - found[:, q + 1 :]) / lengths[:, :, None]
        slopes = np.where(lengths[:, :, None] > 0, slopes, 0.0)
        stderr = np.hypot.reduce(slopes.swapaxes(1, 2) @ factor, 2)
        stderr[((slopes != 0) & is_unknown[:, :, None]).any(1)] = np.nan
        return found[:, 0].reshape(shape), stderr.reshape(shape)


def batched(
    f: Callable[..., Any], layout: Layout, n_basis: int, constants: dict[str, float]
) -> Batched:
    """Return a user's ``f(theta, coef)`` as a function of many rows of estimates.

    f also gets the intercept and any hidden entry that it names. One that was not
    fitted comes from `constants`.
    """
    try:
        named = list(inspect.signature(f).parameters)[2:]
    except (TypeError, ValueError):
        named = []

    def call(row: Any) -> Any:
        theta = row[len(row) - layout.size :]
        known = constants | dict(
            zip(layout.hidden, theta[layout.n_shown :], strict=True)
        )
        known["intercept"] = row[n_basis : len(row) - layout.size].sum()
        extra = {name: known[name] for name in named if name in known}
        value = f(layout.unflatten(theta), row[:n_basis], **extra)
        if isinstance(value, list | tuple) and all(map(torch.is_tensor, value)):
            return torch.stack(list(value))
        return value

    def of_rows(rows: np.ndarray) -> np.ndarray:
        tensors = torch.from_numpy(rows)
        try:
            found = torch.vmap(call)(tensors).numpy(force=True)
        except Exception:  # It uses numpy or math, or it branches.
            try:
                found = _one_by_one(call, rows)
            except Exception:
                found = _one_by_one(call, tensors)
        if found.dtype.kind not in "fiu":
            raise ValueError(
                f"f must return real numbers; got the dtype {found.dtype}."
            )
        return found.astype(np.float64)

    return of_rows


def _one_by_one(call: Callable[[Any], Any], rows: Any) -> np.ndarray:
    """Call f on each row. Where `math` refuses some, as a log of 0, they give NaN."""
    found, refusals = {}, []
    for j, row in enumerate(rows):
        try:
            found[j] = np.asarray(call(row))
        except (ValueError, ArithmeticError) as error:
            refusals = [error]
    if not found:
        raise refusals[0]
    gap = np.full(next(iter(found.values())).shape, np.nan)
    return np.stack([found.get(j, gap) for j in range(len(rows))])
