"""The table of a fitted model's parameters."""

import math
from itertools import islice
from typing import Any

import numpy as np

from .._parameters._layout import Layout, label

Maps = dict[str, tuple[Any, Any]]  # values and their errors, by name

_MAX_ROWS = 40  # of each block: about a screen
_DIGITS = (6, 12)  # the usual number, and the most that fit the column


def summary(model: Any, derived: Maps) -> str:
    """Return a regressor's parameters and errors as text; long lists are cut short."""
    layout = Layout(model.theta_, model._basis_["theta_name"])
    theta = layout.flatten(model.theta_)
    errors = (
        None if model.theta_stderr_ is None else layout.flatten(model.theta_stderr_)
    )
    labels = list(islice(layout.labels(), _MAX_ROWS))
    lines = [
        *_heading(model),
        f"{'parameter':<20}{'value':>18}{'std. error':>14}",
        *_block(labels, "theta", theta, errors),
    ]
    if hasattr(model, "coef_"):
        lines += _block(None, "coef", model.coef_, model.coef_stderr_)
    if model._basis_["has_intercept"]:
        lines += _block(
            None, "intercept", np.asarray(model.intercept_), model.intercept_stderr_
        )
    for name, (values, stderr) in derived.items():
        lines += _block(None, name, np.asarray(values), stderr)
    if any(line.endswith("nan") for line in lines):
        lines.append("nan: on a bound, held fixed, or not identified")
    return "\n".join(lines + _origin(model))


def maps(model: Any, derived: Maps) -> Maps:
    """Return every value that each curve has of its own, with any errors, by name."""
    theta, stderr = model.theta_, model.theta_stderr_
    if not isinstance(theta, dict):
        theta, stderr = ({model._basis_["theta_name"]: a} for a in (theta, stderr))
    blocks = [(name, (theta[name], stderr[name])) for name in theta]
    blocks.append(("coef", (model.coef_, model.coef_stderr_)))
    if model._basis_["has_intercept"]:
        blocks.append(("intercept", (model.intercept_, model.intercept_stderr_)))
    blocks += [
        *derived.items(),
        *((n, (a, None)) for n, a in model.statistics_.items()),
    ]
    return {
        label(name, index): (
            values[:, *index],
            None if errors is None else errors[:, *index],
        )
        for name, (values, errors) in blocks
        for index in np.ndindex(values.shape[1:])
    }


def summary_of_curves(model: Any, maps: Maps) -> str:
    """Return the range of each value over the curves whose fits ended well."""
    is_good = model.converged_
    lines = [f"{is_good.sum():,} of {len(is_good):,} curves converged"]
    if is_good.any():
        lines.append(f"{'':<20}{'5%':>12}{'median':>12}{'95%':>12}{'median error':>14}")
        for name, (values, errors) in maps.items():
            levels = np.percentile(values[is_good], [5, 50, 95], method="nearest")
            known = [] if errors is None else errors[is_good & np.isfinite(errors)]
            shown = f"{np.median(known):.3g}" if len(known) else "-"
            numbers = "".join(f"{value:>12.5g}" for value in levels)
            lines.append(f"{name:<20}{numbers}{shown:>14}")
    return "\n".join(lines + _origin(model))


def _heading(model: Any) -> list[str]:
    steps = f"{model.solver_}, {model.n_iter_} steps"
    if (statistics := getattr(model, "statistics_", None)) is None:
        loss = "half the weighted squares" if hasattr(model, "coef_") else "loss"
        return [f"{steps}, {loss} {model.history_['loss'][-1]:.6g}"]
    items = [f"{name} {value:.6g}" for name, value in statistics.items()]
    return [steps, ", ".join(items[:3]), ", ".join(items[3:])]


def _origin(model: Any) -> list[str]:
    return [f"x is measured from {model.origin_:.12g}"] if model.origin_ else []


def _block(
    labels: list[str] | None, name: str, values: np.ndarray, errors: Any
) -> list[str]:
    lines = []
    for position, index in zip(
        range(_MAX_ROWS), np.ndindex(values.shape), strict=False
    ):
        shown_name = labels[position] if labels else label(name, index)
        value = values[index]
        error = None if errors is None else np.asarray(errors)[index]
        shown = "-" if error is None else f"{error:.3g}"
        lines.append(f"{shown_name:<20}{value:>18.{_digits(value, error)}g}{shown:>14}")
    if values.size > _MAX_ROWS:
        lines.append(f"... and {values.size - _MAX_ROWS:,} more of {name}")
    return lines


def _digits(value: Any, error: Any) -> int:
    """Return enough digits of a value to reach the three of its error."""
    needed = 3 + math.log10(abs(value) / error) if error and error > 0 and value else 0
    return int(np.clip(needed, *_DIGITS))
