"""Reading `fixed`, `tied` and `share_theta`, which name the parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from ._layout import Layout, label
from ._relations import Tie, Trend, finite_numbers
from ._ties import Links, Ties

_MAX_LISTED = 60  # names in one message


class Names:
    """The names of all parameters: those of theta, and then of the coefficients."""

    def __init__(self, layout: Layout, n_basis: int, has_intercept: bool) -> None:
        self.labels = list(layout.labels())
        self.n_theta = len(self.labels)
        self.labels += [label("coef", (j,)) for j in range(n_basis)]
        self.labels += ["intercept"] * has_intercept
        self.places: dict[str, list[int]] = {}
        for place, name in enumerate(self.labels):
            for key in {name, name.partition("[")[0]}:
                self.places.setdefault(key, []).append(place)

    def find(self, name: Any, argument: str) -> list[int]:
        """Return the place of a parameter, or those of a block."""
        if isinstance(name, str) and name in self.places:
            return self.places[name]
        known = self.labels
        if len(known) > _MAX_LISTED:
            known = [key for key in self.places if "[" not in key]
        raise ValueError(
            f"{argument} names {name!r}, which is no parameter of this model. The "
            f"names are {', '.join(known)}."
        )


def mentioned(fixed: Any, tied: Any, shared: Any) -> set[str]:
    """Return the names that these arguments use, whether or not they exist."""
    ends = [getattr(end, "other", end) for end in (tied or {}).values()]
    names = (
        *(fixed or ()),
        *(tied or ()),
        *ends,
        *(() if shared is True else shared or ()),
    )
    return {name for name in names if isinstance(name, str)}


class Roles:
    """What each parameter is: free, known, tied, on a trend, or shared by the targets.

    A coefficient is eliminated if it can be, also under a tie to another or at one
    fixed value. The others are `held`: they become the last entries of theta.
    """

    def __init__(
        self,
        names: Names,
        n_targets: int,
        fixed: Mapping[str, Any],
        tied: Mapping[str, Any],
        shared: bool | tuple[str, ...],
        profiled: str | None = None,
    ) -> None:
        self.names, self.n_targets = names, n_targets
        self.given: dict[int, str] = {}  # each role that the user has given
        self.known = dict(self._values(fixed))
        self.trends: dict[int, np.ndarray] = {}
        self.ties = self._resolved(dict(self._relations(tied)))
        sources, places = self.ties.sources, np.arange(len(names.labels))
        is_theta = places < names.n_theta
        self.is_shared = is_theta & (shared is True)
        for name in () if isinstance(shared, bool) else shared:
            self.is_shared[sources[names.find(name, "share_theta")]] = True
        for place, values in self.known.items():
            self.is_shared[place] = not values.ndim
        for place, terms in self.trends.items():
            self.is_shared[place] = terms.shape[1] == 1
        self.is_shared = self.is_shared[sources]
        self.is_known = np.isin(places, list(self.known))

        is_held = is_theta | (self.is_shared != self.is_known)
        is_held[list(self.trends)] = True
        if profiled is not None:
            is_held[names.find(profiled, "names")] = True
        is_held = np.isin(sources, sources[is_held])
        self.entries = np.flatnonzero(is_held)  # the places of theta's entries
        self.held = self.entries[names.n_theta :] - names.n_theta  # their columns

    @property
    def varies(self) -> bool:
        """Whether the targets differ in some entry of theta."""
        return self.n_targets > 1 and not self.is_shared[self.entries].all()

    def by_name(self) -> dict[str, str]:
        """Return "fixed", "tied" or "trend" for the parameters that are not free."""
        return {self.names.labels[place]: role for place, role in self.given.items()}

    def common(self) -> list[str]:
        """Return the names that have one value for all targets."""
        return list(compress(self.names.labels, self.is_shared))

    def values(self) -> np.ndarray:
        """Return the known entries of theta, NaN elsewhere, for all targets or each."""
        values = np.full((1, len(self.names.labels)), np.nan)
        if any(known.ndim for known in self.known.values()):
            values = values.repeat(self.n_targets, 0)
        for place, known in self.known.items():
            values[:, place] = known
        return values[:, self.entries]

    def links(self) -> Links | None:
        """Return what the targets share, if each has a theta of its own."""
        is_linked = self.is_shared & ~self.is_known & ~self.ties.follows
        constant = np.ones((self.n_targets, 1))
        terms = dict.fromkeys(np.flatnonzero(is_linked), constant) | self.trends
        if not terms:
            return None
        places = np.repeat(list(terms), [own.shape[1] for own in terms.values()])
        return Links(self.entries.searchsorted(places), np.hstack(list(terms.values())))

    def span(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a and B, if the eliminated coefficients are only those ``a + w B``."""
        first, size = self.names.n_theta, len(self.names.labels)
        origin, rows = np.zeros(size - first), np.zeros((size - first,) * 2)
        for place in np.setdiff1d(np.arange(first, size), self.entries):
            source, factor, offset = (part[place] for part in self.ties)
            origin[place - first] = self.known.get(place, offset)
            rows[source - first, place - first] = factor * (place not in self.known)
        return None if rows.diagonal().all() else (origin, rows)

    def _claim(self, place: int, role: str) -> int:
        if place in self.given:
            raise ValueError(
                f"fixed and tied name {self.names.labels[place]} twice. A block's name "
                "stands for all of its entries."
            )
        self.given[place] = role
        return place

    def _values(self, fixed: Mapping[str, Any]) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each fixed place with its number, or with one for each target."""
        for name, given in fixed.items():
            places = self.names.find(name, "fixed")
            values = finite_numbers(given, f"The values of fixed[{name!r}]")
            n, k = self.n_targets, len(places)
            is_unclear = values.shape == (n,) == (k,) and n > 1
            if is_unclear or values.shape not in ((), (n,), (k,), (1, k), (n, k)):
                raise ValueError(
                    f"fixed[{name!r}] has the shape {values.shape}, for {k} "
                    f"parameter(s) and {n} target(s). Give one number, a vector along "
                    f"either if that is unambiguous, or the shape {(n, k)}."
                )
            table = np.atleast_2d(values[:, None] if values.shape == (n,) else values)
            for j, place in enumerate(places):
                own = table[:, j % table.shape[1]]
                yield self._claim(place, "fixed"), own.squeeze()

    def _relations(self, tied: Mapping[str, Any]) -> Iterator[tuple[int, Any]]:
        """Note the trends, and yield each tied place with its source and its tie."""
        for name, relation in tied.items():
            places = self.names.find(name, "tied")
            if isinstance(relation, Trend):
                terms = relation._terms(self.n_targets)
                self.trends |= {self._claim(place, "trend"): terms for place in places}
                continue
            tie = Tie(relation) if isinstance(relation, str) else relation
            if not isinstance(tie, Tie):
                raise ValueError(
                    f"tied[{name!r}] must be a parameter's name, a Tie or a Trend; got "
                    f"{relation!r}."
                )
            tie._check()
            others = self.names.find(tie.other, f"tied[{name!r}]")
            if len(others) == 1:  # A block may follow one of its own entries.
                places = [place for place in places if place not in others] or places
                others = others * len(places)
            if len(others) != len(places):
                raise ValueError(
                    f"tied cannot make the {len(places)} parameter(s) of {name!r} "
                    f"follow the {len(others)} of {tie.other!r}."
                )
            for place, other in zip(places, others, strict=True):
                yield self._claim(place, "tied"), (other, tie)

    def _resolved(self, relations: dict[int, tuple[int, Tie]]) -> Ties:
        """Lead each chain of ties to its end. What follows a known value is known."""
        size = len(self.names.labels)
        ties = Ties(np.arange(size), np.ones(size), np.zeros(size))
        for place in relations:
            chain, factor, offset = [place], 1.0, 0.0
            while chain[-1] in relations:
                other, tie = relations[chain[-1]]
                factor, offset = factor * tie.factor, offset + factor * tie.offset
                if other in chain:
                    circle = (self.names.labels[j] for j in [*chain, other])
                    raise ValueError(
                        f"tied has a circle: {' follows '.join(circle)}. Leave one of "
                        "these free."
                    )
                chain.append(other)
            if (source := chain[-1]) in self.known:
                self.known[place] = np.asarray(factor * self.known[source] + offset)
            else:
                ties.sources[place] = source
                ties.factors[place], ties.offsets[place] = factor, offset
        return ties
