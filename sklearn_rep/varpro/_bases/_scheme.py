"""First-order schemes: reading the steps, and the amounts as sums of modes."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._linear import finite

_NAME = r"[^\s<>=,;+-][^\s<>=,;+]*?\+*"
_STEP = re.compile(rf"\s*({_NAME})\s*->\s*({_NAME})?\s*")
# Modes that cancel by more than this factor leave their derivatives too few digits.
_MAX_CANCELLATION = 1e3
# The amounts are analytic in the rates, and so are the mean of those on a circle around
# them, where no two modes meet. The error is the radius to the power of the points.
_RADIUS = 0.2
_N_POINTS = 16
_SAME_MODE = 1e-9  # eigenvalues within this share of each other count as one


class Modes(NamedTuple):
    """For each group, the amounts are ``weights @ f`` of the decays f at `rates`."""

    rates: np.ndarray  # (n_groups, n_modes), perhaps complex
    weights: np.ndarray  # (n_groups, n_species, n_modes)
    # By a step's rate the amounts change by ``by_value @ f + by_slope @ df/drate``.
    by_value: np.ndarray  # (n_groups, n_steps, n_species, n_modes)
    by_slope: np.ndarray


class Scheme(NamedTuple):
    """The amounts c follow ``dc/dt = -sum(rate * flow) c``, from the first species."""

    species: list[str]
    flows: np.ndarray  # (n_steps, n_species, n_species)

    @classmethod
    def read(cls, steps: Any) -> Scheme:
        if not isinstance(steps, list | tuple | np.ndarray) or not len(steps):
            raise ValueError(
                f"steps must be a list such as ['A -> B', 'B ->']; got {steps!r}."
            )
        pairs = [_ends(step) for step in steps]
        species = list(dict.fromkeys(name for pair in pairs for name in pair if name))
        flows = np.zeros((len(pairs), len(species), len(species)))
        for j, (source, product) in enumerate(pairs):
            if (source, product) in pairs[:j]:
                raise ValueError(f"The scheme has the step {steps[j]!r} twice.")
            flows[j, species.index(source), species.index(source)] = 1
            if product:
                flows[j, species.index(product), species.index(source)] = -1
        reached = breadth_first_order(flows.sum(0).T < 0, 0, return_predecessors=False)
        if empty := [name for j, name in enumerate(species) if j not in reached]:
            raise ValueError(
                f"No step leads from {species[0]}, which starts at 1, to "
                f"{', '.join(empty)}. The species are {', '.join(species)}."
            )
        return cls(species, flows)

    @property
    def n_lasting(self) -> int:
        """The number of modes that never decay: sets of species that nothing leaves."""
        total = self.flows.sum(0)
        count, sets = connected_components(total < 0, connection="strong")
        return sum(not total[np.ix_(*[sets == j] * 2)].sum() for j in range(count))

    def modes(self, rates: np.ndarray) -> Modes:
        """Decompose the scheme at each group's rates. A negative one gives NaN."""
        is_valid: Any = ((rates >= 0) & (rates < np.inf)).all(1)
        rates = np.where(is_valid[:, None], rates, 1.0 + np.arange(rates.shape[1]))
        modes, cancellation = self._decomposed(rates)
        if not cancellation < _MAX_CANCELLATION:
            turns = np.arange(_N_POINTS)[:, None] / _N_POINTS
            turns = turns + (np.arange(len(self.flows)) + 0.1) / len(self.flows)
            factors = 1 + _RADIUS * np.exp(2j * np.pi * turns)
            around = [self._decomposed(rates * own, own)[0] for own in factors]
            values, *parts = (np.concatenate(a, -1) for a in zip(*around, strict=True))
            modes = Modes(values, *(part / _N_POINTS for part in parts))
        modes.weights[~is_valid] = np.nan
        return modes

    def _decomposed(self, rates: np.ndarray, factors: Any = 1.0) -> tuple[Modes, float]:
        """Return the modes, and how far they cancel. The rates include `factors`.

        The derivatives are Daleckii and Krein's, by divided differences of the decays.
        """
        values, right = np.linalg.eig(np.tensordot(rates, self.flows, 1))
        is_singular = np.linalg.det(right) == 0
        right[is_singular] = np.eye(values.shape[1])
        with np.errstate(all="ignore"):
            left = np.linalg.inv(right)
            start = left[:, None, :, 0]
            flows = self.flows * np.reshape(factors, (-1, 1, 1))
            moved = left[:, None] @ flows @ right[:, None] * start[:, None]
            gaps = (values[:, :, None] - values[:, None])[:, None]
            is_same = abs(gaps) <= _SAME_MODE * abs(values[:, None, None])
            divided = np.where(is_same, 0.0, finite(moved / gaps))
            V = right[:, None]
            by_value = V * divided.sum(3)[:, :, None] - V @ divided
            modes = Modes(values, right * start, by_value, V @ (moved * is_same))
        return modes, np.inf if is_singular.any() else abs(left).max(initial=0)


def _ends(step: Any) -> tuple[str, str | None]:
    """Return the species that a step takes from, and any that it gives to."""
    found = _STEP.fullmatch(step) if isinstance(step, str) else None
    if found is None or found[1] == found[2]:
        raise ValueError(
            f"The step {step!r} cannot be read. Write 'A -> B' for one species that "
            "turns into another, and 'A ->' for a loss. A reversible reaction is two "
            "steps, 'A -> B' and 'B -> A'."
        )
    return found[1], found[2]
