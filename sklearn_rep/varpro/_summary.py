"""The table of a fitted model's parameters."""

import math
from itertools import islice
from typing import Any

import numpy as np

from ._components import ComponentBasis
from ._parameters import Layout

_MAX_ROWS = 40


def summary(model: Any) -> str:
    """Return a regressor's parameters and errors as text; long lists are cut short."""
    layout = Layout(model.theta_)
    theta = layout.flatten(model.theta_)
    errors = (
        None if model.theta_stderr_ is None else layout.flatten(model.theta_stderr_)
    )
    name = "theta"
    if isinstance(model.basis, ComponentBasis) and len(model.basis._all_names) == 1:
        (name,) = model.basis._all_names
    labels = list(islice(layout.labels(name), _MAX_ROWS))
    lines = [
        f"{model.solver_}, {model.n_iter_} steps, loss "
        f"{model.history_['loss'][-1]:.6g}",
        f"{'parameter':<20}{'value':>18}{'std. error':>14}",
        *_block(labels, "theta", theta, errors),
        *_block(None, "coef", model.coef_, model.coef_stderr_),
    ]
    if model.fit_intercept:
        lines += _block(
            None, "intercept", np.asarray(model.intercept_), model.intercept_stderr_
        )
    if any(line.endswith("nan") for line in lines):
        lines.append("nan: on a bound, held fixed, or not identified")
    if getattr(model, "origin_", 0.0):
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
        value, error = (
            values[index],
            None if errors is None else np.asarray(errors)[index],
        )
        # Show enough digits to reach those of the error.
        digits = (
            6
            if not (error and error > 0 and value)
            else 3 + math.log10(abs(value) / error)
        )
        shown = "-" if error is None else f"{error:.3g}"
        lines.append(
            f"{label:<20}{value:>18.{int(min(max(digits, 6), 12))}g}{shown:>14}"
        )
    if values.size > _MAX_ROWS:
        lines.append(f"... and {values.size - _MAX_ROWS:,} more of {name}")
    return lines
