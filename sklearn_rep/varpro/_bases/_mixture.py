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
    """One part's share of theta, under any leading axes."""

    own: Tensor  # (..., n_names, n_components)
    shared: Tensor  # (..., n_shared)


class Mixture:
    """Some parts, with a number of components each.

    theta runs through the parts. Within one, it holds all components' first parameter,
    then their second, and at last the shared ones.
    """

    def __init__(
        self, parts: Iterable[Part], counts: Iterable[int] | None = None
    ) -> None:
        self.parts = tuple(parts)
        self.counts = tuple((p.n for p in self.parts) if counts is None else counts)
        self.sizes = [
            size
            for part, count in zip(self.parts, self.counts, strict=True)
            for size in (len(part._names) * count, len(part._shared_names))
        ]
        widths = (p._n_columns(k) for p, k in zip(self.parts, self.counts, strict=True))
        edges = [0, *accumulate(widths)]
        self.columns = list(map(slice, edges, edges[1:]))
        self.n_columns = edges[-1]

    @property
    def has_one_valley(self) -> bool:
        """Whether any fair start leads to the best fit."""
        return all(part._has_one_valley for part in self.parts)

    def changed(self, position: int, by: int) -> Mixture:
        """Return the mixture with more components in one part."""
        counts = list(self.counts)
        counts[position] += by
        return Mixture(self.parts, counts)

    def split(self, theta: Tensor) -> list[Piece]:
        blocks = theta.split_with_sizes(self.sizes, -1)
        return [
            Piece(own.reshape(*own.shape[:-1], len(part._names), count), shared)
            for part, count, own, shared in zip(
                self.parts, self.counts, blocks[::2], blocks[1::2], strict=True
            )
        ]

    @staticmethod
    def join(pieces: Iterable[Piece]) -> Tensor:
        blocks = [
            block for own, shared in pieces for block in (own.flatten(-2), shared)
        ]
        return torch.cat(blocks, -1)

    def ordered(self, theta: Tensor) -> Tensor:
        """Sort the components of each part by their first parameter."""
        return self.join(
            Piece(own.gather(-1, own[..., :1, :].argsort(-1).expand_as(own)), shared)
            for own, shared in self.split(theta)
        )

    def names(self) -> list[tuple[Part, str]]:
        """Return the part and the name of each entry of theta."""
        return [
            (part, name)
            for part, count in zip(self.parts, self.counts, strict=True)
            for name in (
                *(n for n in part._names for _ in range(count)),
                *part._shared_names,
            )
        ]

    def marks(self, kind: str) -> np.ndarray:
        """Mark the entries of theta that their part lists in this attribute."""
        return np.array([name in getattr(p, kind) for p, name in self.names()], bool)

    def signed(self) -> tuple[int, ...]:
        """Return the columns whose coefficients may always be negative."""
        parts = zip(self.parts, self.columns, strict=True)
        return tuple(
            j for p, c in parts if p._is_signed for j in range(c.start, c.stop)
        )

    def steps(self, like: Tensor) -> dict[str, Any]:
        """Return those marks of `Parameters` that some entry has."""
        marks = {"scales": self.marks("_scales"), "squares": self.marks("_squares")}
        return {
            kind: like.new_tensor(own, dtype=torch.bool)
            for kind, own in marks.items()
            if any(own)
        }

    def __call__(
        self, x: Tensor, theta: Tensor
    ) -> tuple[list[Tensor], Callable[[Tensor], Tensor]]:
        """Return each part's columns as rows, (..., n_columns, n_samples).

        With them comes a function from k rows of coefficients, (..., k, n_columns), to
        the derivatives of those curves by theta, (..., k, n_parameters, n_samples).
        """
        runs = [
            part._run(x, *piece)
            for part, piece in zip(self.parts, self.split(theta), strict=True)
        ]
        values = [next(run).expand(*theta.shape[:-1], -1, -1) for run in runs]
        slopes: list[list[Tensor]] = []

        def effects(coef: Tensor) -> Tensor:
            slopes[:] = slopes or map(list, runs)
            rows = []
            for part, own, columns in zip(
                self.parts, slopes, self.columns, strict=True
            ):
                weights = coef[..., columns, None]
                for position, slope in enumerate(own):
                    effect = slope.unsqueeze(-3) * weights
                    if position >= len(part._names):
                        effect = effect.sum(-2, keepdim=True)
                    elif (width := part._n_columns(1)) > 1:
                        effect = effect.unflatten(-2, (-1, width)).sum(-2)
                    rows.append(effect)
            rows = rows or [coef.new_empty(*coef.shape[:-1], 0, len(x))]
            return rows[0] if len(rows) == 1 else torch.cat(rows, -2)

        return values, effects
