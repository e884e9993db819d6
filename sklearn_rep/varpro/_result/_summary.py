"""The table of a fitted model's parameters."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from textwrap import wrap
from typing import Any

import numpy as np

from .._parameters._layout import label

Maps = dict[str, tuple[Any, Any]]  # values and their errors, by name

_MAX_ROWS = 40  # of each block: about a screen
_WIDTH = 80
_COLUMNS = f"{'parameter':<20}{'value':>18}{'std. error':>14}"
_DIGITS = (6, 12)  # the usual number, and the most that fit the column


def summary(model: Any, theta: Maps, others: Maps) -> str:
    """Return a regressor's parameters and errors as text; long lists are cut short."""
    lines = [*_heading(model), _COLUMNS, *_block("theta", theta, model._roles_)]
    for name, block in others.items():
        lines += _block(name, {name: block}, model._roles_)
    if any(line.endswith("nan") for line in lines):
        lines.append("nan: on a bound, held fixed, or not identified")
    return "\n".join(lines + _notes(model, others))


def by_entry(blocks: Maps, is_by_target: bool) -> Maps:
    """Return each entry of the blocks: floats, or arrays along their first axis."""
    return dict(_entries(blocks, is_by_target))


def _entries(blocks: Maps, is_by_target: bool) -> Iterator[tuple[str, Any]]:
    def entry(values: Any, index: tuple[int, ...]) -> Any:
        if values is None:
            return None
        values = np.asarray(values)
        return values[:, *index].copy() if is_by_target else float(values[index])

    for name, (values, errors) in blocks.items():
        for index in np.ndindex(np.shape(values)[is_by_target:]):
            yield label(name, index), (entry(values, index), entry(errors, index))


def summary_of_curves(model: Any, shared: Maps, maps: Maps) -> str:
    """Return the range of each value over the curves whose fits ended well."""
    is_good = model._of_curves("converged_")
    lines = [f"{is_good.sum():,} of {len(is_good):,} curves converged"]
    if model._by_curve_:
        lines += _heading(model)
    if shared:
        lines += [_COLUMNS, *_block("the shared ones", shared, model._roles_)]
    if is_good.any():
        lines.append(f"{'':<20}{'5%':>12}{'median':>12}{'95%':>12}{'median error':>14}")
        for name, (values, errors) in maps.items():
            if name in shared:
                continue
            levels = np.percentile(values[is_good], [5, 50, 95], method="nearest")
            known = [] if errors is None else errors[is_good & np.isfinite(errors)]
            shown = f"{np.median(known):.3g}" if len(known) else "-"
            numbers = "".join(f"{value:>12.5g}" for value in levels)
            lines.append(f"{name:<20}{numbers}{shown:>14}")
    return "\n".join(lines + _notes(model, maps))


def _heading(model: Any) -> list[str]:
    steps = f"{model.solver_}, {model.n_iter_} steps"
    if (statistics := getattr(model, "statistics_", None)) is None:
        loss = "half the weighted squares" if hasattr(model, "coef_") else "loss"
        return [f"{steps}, {loss} {model.history_['loss'][-1]:.6g}"]
    items = [f"{name} {value:.6g}" for name, value in statistics.items()]
    return [steps, ", ".join(items[:3]), ", ".join(items[3:])]


def _notes(model: Any, shown: Maps) -> list[str]:
    """Return the lines on the origin, and on why a fit has not converged."""
    lines = []
    if model.origin_:
        lines.append(f"x is measured from {model.origin_:.12g}")
        if any(name.startswith("mean by") for name in shown):
            lines.append(
                "but the means refer to x = 0, and are nan if that is far away"
            )
    causes = (wrap(f"not converged: {cause}", _WIDTH) for cause in model._causes_)
    return [*lines, *chain.from_iterable(causes)]


def _block(title: str, blocks: Maps, roles: Mapping[str, str]) -> list[str]:
    lines = []
    for name, (value, error) in islice(_entries(blocks, False), _MAX_ROWS):
        shown = "-" if error is None else f"{error:.3g}"
        line = f"{name:<20}{value:>18.{_digits(value, error)}g}{shown:>14}"
        lines.append(f"{line}  {roles[name]}" if name in roles else line)
    if (size := sum(np.size(values) for values, _ in blocks.values())) > _MAX_ROWS:
        lines.append(f"... and {size - _MAX_ROWS:,} more of {title}")
    return lines


def _digits(value: Any, error: Any) -> int:
    """Return enough digits of a value to reach the three of its error."""
    is_known = error and 0 < error < math.inf and 0 < abs(value) < math.inf
    needed = 3 + math.log10(abs(value)) - math.log10(error) if is_known else 0
    return int(np.clip(needed, *_DIGITS))
