"""The parts of a built-in basis as one function of a flat theta, for many curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

Part = Any  # a ComponentBasis, which is built on this module


class Piece(NamedTuple):
    """One part's share of theta, in arrays or tensors with any leading axes."""

    own: Any  # (..., n_names, n_components)
    shared: Any  # (..., n_shared)


class Mixture:
    """Some parts, with a number of components each.

    theta runs through the parts. Within one, it holds all components' first parameter,
    then their second, and at last the shared ones. Those that a part hides from the
    user's theta come after all parts.
    """

    def __init__(
        self, parts: Iterable[Part], counts: Iterable[int] | None = None
    ) -> None:
        self.parts = tuple(parts)
        self.counts = tuple((p.n for p in self.parts) if counts is None else counts)
        blocks = sorted(
            (name in part._hidden_names, i, position, name)
            for i, part in enumerate(self.parts)
            for position, name in enumerate(part._names + part._shared_names)
        )
        self.names: list[tuple[Part, str]] = []  # of each entry of theta
        self.sizes: list[int] = []  # of its blocks
        self.blocks: list[list[int]] = [[] for _ in self.parts]  # each part's
        for block, (_, i, _, name) in enumerate(blocks):
            self.sizes.append(self.counts[i] if name in self.parts[i]._names else 1)
            self.names += [(self.parts[i], name)] * self.sizes[-1]
            self.blocks[i].append(block)
        widths = (p._n_columns(k) for p, k in zip(self.parts, self.counts, strict=True))
        edges = [0, *accumulate(widths)]
        self.columns = list(map(slice, edges, edges[1:]))
        self.n_columns = edges[-1]
        edges = [0, *accumulate(self.sizes)]
        self.places = list(zip(edges, self.sizes, strict=False))
        self.entries = [
            [
                slice(edges[own[0]], edges[own[-1] + 1]) if own else slice(0, 0)
                for own in (blocks[: len(part._names)], blocks[len(part._names) :])
            ]
            for part, blocks in zip(self.parts, self.blocks, strict=True)
        ]

    def changed(self, position: int, by: int) -> Mixture:
        """Return the mixture with more components in one part."""
        counts = list(self.counts)
        counts[position] += by
        return Mixture(self.parts, counts)

    def split(self, theta: Any) -> list[Piece]:
        return [
            Piece(
                theta[..., own].reshape(*theta.shape[:-1], len(part._names), count),
                theta[..., shared],
            )
            for part, count, (own, shared) in zip(
                self.parts, self.counts, self.entries, strict=True
            )
        ]

    def join(self, pieces: list[Piece]) -> np.ndarray:
        """Return the theta of some pieces, whose leading axes are broadcast."""
        leading = np.broadcast_shapes(*(piece.own.shape[:-2] for piece in pieces))
        theta = np.empty((*leading, len(self.names)))
        for (own, shared), piece in zip(self.entries, pieces, strict=True):
            theta[..., own] = piece.own.reshape(*piece.own.shape[:-2], -1)
            theta[..., shared] = piece.shared
        return theta

    def ordered(self, theta: np.ndarray) -> np.ndarray:
        """Sort the components of each part by their first parameter."""
        pieces = self.split(theta := theta.copy())
        for (entries, _), (own, _) in zip(self.entries, pieces, strict=True):
            if (own[..., :1, 1:] < own[..., :1, :-1]).any():
                own = np.take_along_axis(own, own[..., :1, :].argsort(-1), -1)
                theta[..., entries] = own.reshape(*theta.shape[:-1], -1)
        return theta

    def marks(self, kind: str) -> np.ndarray:
        """Mark the entries of theta that their part lists in this attribute."""
        return np.array([name in getattr(p, kind) for p, name in self.names], bool)

    def by_entry(self, values: Callable[[Part], Any], default: Any) -> np.ndarray:
        """Return for each entry of theta what its part has under its name."""
        found = {part: values(part) for part in self.parts}
        return np.array([found[p].get(name, default) for p, name in self.names], float)

    def reach(self) -> np.ndarray:
        """Mark the columns of each entry's component. A shared entry has its part's."""
        marks = np.zeros((len(self.names), self.n_columns), bool)
        for part, count, (own, shared), columns in zip(
            self.parts, self.counts, self.entries, self.columns, strict=True
        ):
            if count:
                of_entry = np.arange(own.stop - own.start) % count
                of_column = np.arange(part._n_columns(count)) // part._n_columns(1)
                marks[own, columns] = of_entry[:, None] == of_column
                marks[shared, columns] = True
        return marks

    def signed(self) -> tuple[int, ...]:
        """Return the columns whose coefficients may always be negative."""
        parts = zip(self.parts, self.columns, strict=True)
        return tuple(
            j for p, c in parts if p._is_signed for j in range(c.start, c.stop)
        )

    def steps(self) -> dict[str, Any]:
        """Return those marks of `Parameters` that some entry has."""
        marks = {"scales": self.marks("_scales"), "squares": self.marks("_squares")}
        return {kind: own for kind, own in marks.items() if np.count_nonzero(own)}

    def __call__(
        self, x: Tensor, theta: Tensor
    ) -> tuple[list[Tensor], Callable[[Tensor], Tensor]]:
        """Return each part's columns as rows, (..., n_columns, n_samples).

        With them comes a function from k rows of coefficients, (..., k, n_columns), to
        the derivatives of those curves by theta, (..., k, n_parameters, n_samples).
        """
        column = theta.unsqueeze(-1)
        given = [column.narrow(-2, *place) for place in self.places]
        runs = [
            part._curves(part._own_x(x), *[given[block] for block in blocks])
            for part, blocks in zip(self.parts, self.blocks, strict=True)
        ]
        values = [
            next(run) if blocks else next(run).expand(*theta.shape[:-1], -1, -1)
            for run, blocks in zip(runs, self.blocks, strict=True)
        ]
        slopes: list[list[Tensor]] = []

        def effects(coef: Tensor) -> Tensor:
            slopes[:] = slopes or map(list, runs)
            rows: list[Any] = [None] * len(given)
            for part, own, blocks, columns in zip(
                self.parts, slopes, self.blocks, self.columns, strict=True
            ):
                weights = coef.narrow(-1, columns.start, columns.stop - columns.start)
                weights = weights.unsqueeze(-1)
                for position, slope in enumerate(own):
                    effect = slope.unsqueeze(-3) * weights
                    if position >= len(part._names):
                        effect = effect.sum(-2, keepdim=True)
                    elif (width := part._n_columns(1)) > 1:
                        effect = effect.unflatten(-2, (-1, width)).sum(-2)
                    rows[blocks[position]] = effect
            rows = rows or [coef.new_empty(*coef.shape[:-1], 0, len(x))]
            return rows[0] if len(rows) == 1 else torch.cat(rows, -2)

        return values, effects
