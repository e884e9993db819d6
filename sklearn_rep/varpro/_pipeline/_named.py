"""Turning the parameters' roles into bounds, ties and rules on the coefficients."""

import numpy as np
import torch

from .._linear import Rules
from .._parameters._parameters import Parameters
from .._parameters._roles import Roles
from .._problem._data import check_attainable

LEAST_POSITIVE = np.nextafter(0, 1)


def with_roles(
    parameters: Parameters, roles: Roles, rules: Rules, limits: np.ndarray
) -> Parameters:
    """Return the parameters of a theta that ends with any held coefficients.

    A fixed value must lie within the `limits` of theta, which may be wider than its
    bounds.
    """
    names, entries = roles.names, roles.entries
    is_bounded = rules.bounded(len(names.labels) - names.n_theta)
    of_coef = np.where(is_bounded, [[0.0], [np.inf]], [[-np.inf], [np.inf]])
    for place, values in roles.known.items():
        low, high = np.hstack([limits, of_coef])[:, place]
        if (is_outside := (values < low) | (values > high)).any():
            raise ValueError(
                f"{names.labels[place]} is fixed at {values[is_outside][0]:g}, which "
                f"is outside its bounds, {_span(low, high)}."
            )
    for where, _, member in parameters.sets:
        named = {*roles.given, *roles.ties.sources[list(roles.given)]}
        if any(where.start <= place < where.stop for place in named):
            raise ValueError(
                f"fixed and tied cannot name a parameter that lies in {member!r}. The "
                "only constraint that they work with is Box."
            )
    bounds = np.hstack([parameters.box(names.n_theta), of_coef])[:, entries]
    if (ties := roles.ties.among(entries)) is not None:
        for entry in np.flatnonzero(ties.follows):  # Its bounds pass to its source.
            source, factor, offset = (part[entry] for part in ties)
            low, high = np.sort((bounds[:, entry] - offset) / factor)
            bounds[:, entry] = -np.inf, np.inf
            low, high = max(low, bounds[0, source]), min(high, bounds[1, source])
            if low > high:
                pair = " to ".join(names.labels[entries[j]] for j in (entry, source))
                raise ValueError(f"No values within the bounds meet the tie of {pair}.")
            bounds[:, source] = low, high
    values = roles.values()
    is_open = np.isnan(values[0])
    sides = np.stack([np.where(is_open, side, values) for side in bounds])
    scales, squares = (
        marks if marks is None else np.pad(marks, (0, len(roles.held))) & is_open
        for marks in (parameters.scales, parameters.squares)
    )
    parameters = parameters.within(sides[:, 0] if len(values) == 1 else sides)
    return parameters._replace(scales=scales, squares=squares, ties=ties)


def _span(low: float, high: float) -> str:
    return f"{'above 0' if low == LEAST_POSITIVE else f'from {low:g}'} to {high:g}"


def rules_with(rules: Rules, roles: Roles, device: torch.device) -> Rules:
    """Add the equalities that fix and tie coefficients."""
    if (span := roles.span()) is None:
        return rules
    origin, rows = span
    is_bound = rows.diagonal() == 0
    C, b = (np.eye(len(rows)) - rows.T)[is_bound], origin[is_bound]
    held = tuple(roles.held.tolist())
    rules = rules._replace(span=span, held=held, signed=rules.signed + held)
    if rules.equality is not None:
        if held:
            raise ValueError(
                "With coef_constraint, a coefficient can only be fixed at one value, "
                "or be tied to another."
            )
        A, given = (part.numpy(force=True) for part in rules.equality)
        A = np.pad(A, [(0, 0), (0, int(rules.intercept))])
        C, b = np.vstack([A, C]), np.concatenate([given, b])
    check_attainable(C, b, rules.bounded(len(rows)), "fixed, tied and coef_constraint")
    return rules._replace(
        equality=(torch.from_numpy(C).to(device), torch.from_numpy(b).to(device))
    )
