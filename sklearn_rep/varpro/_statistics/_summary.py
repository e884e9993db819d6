"""The table of a fitted model's parameters."""

import math
from itertools import islice
from typing import Any

import numpy as np

from .._problem._parameters import Layout

_MAX_ROWS = 40  # of each block: about a screen
_DIGITS = (6, 12)  # the usual number, and the most that fit the column


def summary(model: Any) -> str:
    """Return a regressor's parameters and errors as text; long lists are cut short."""
    layout = Layout(model.theta_)
    theta = layout.flatten(model.theta_)
    errors = (
        None if model.theta_stderr_ is None else layout.flatten(model.theta_stderr_)
    )
    labels = list(islice(layout.labels(model._basis_["theta_name"]), _MAX_ROWS))
    lines = [
        f"{model.solver_}, {model.n_iter_} steps, loss "
        f"{model.history_['loss'][-1]:.6g}",
        f"{'parameter':<20}{'value':>18}{'std. error':>14}",
        *_block(labels, "theta", theta, errors),
        *_block(None, "coef", model.coef_, model.coef_stderr_),
    ]
    if model._basis_["has_intercept"]:
        lines += _block(
            None, "intercept", np.asarray(model.intercept_), model.intercept_stderr_
        )
    if any(line.endswith("nan") for line in lines):
        lines.append("nan: on a bound, held fixed, or not identified")
    if model.origin_:
        lines.append(f"x is measured from {model.origin_:.12g}")
    return "\n".join(lines)


def _block(
    labels: list[str] | None, name: str, values: np.ndarray, errors: Any
) -> list[str]:
    lines = []
    for position, index in zip(
        range(_MAX_ROWS), np.ndindex(values.shape), strict=False
    ):
        label = labels[position] if labels else f"{name}{list(index) if index else ''}"
        value = values[index]
        error = None if errors is None else np.asarray(errors)[index]
        shown = "-" if error is None else f"{error:.3g}"
        lines.append(f"{label:<20}{value:>18.{_digits(value, error)}g}{shown:>14}")
    if values.size > _MAX_ROWS:
        lines.append(f"... and {values.size - _MAX_ROWS:,} more of {name}")
    return lines


def _digits(value: Any, error: Any) -> int:
    """Return enough digits of a value to reach the three of its error."""
    needed = 3 + math.log10(abs(value) / error) if error and error > 0 and value else 0
    return int(np.clip(needed, *_DIGITS))
