"""The parts of a built-in basis as one function of a flat theta, for many curves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import accumulate
from typing import Any, NamedTuple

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

    def ordered_columns(self, theta: Tensor, coef: Tensor) -> Tensor:
        """Return rows of coefficients in the order that `ordered` gives."""
        coef = coef.clone()
        for (own, _), columns in zip(self.split(theta), self.columns, strict=True):
            if own.numel():
                block = coef[:, columns].unflatten(1, (own.shape[2], -1))
                order = own[:, :1].argsort(-1).mT
                coef[:, columns] = block.take_along_dim(order, 1).flatten(1)
        return coef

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

    def scales(self) -> list[bool]:
        """Mark the entries of theta that change by factors, and never pass 0."""
        return [name in part._scales for part, name in self.names()]

    def squares(self) -> list[bool]:
        """Mark the entries of theta whose effect is that of their square."""
        return [name in part._squares for part, name in self.names()]

    def signed(self) -> tuple[int, ...]:
        """Return the columns whose coefficients may always be negative."""
        parts = zip(self.parts, self.columns, strict=True)
        return tuple(
            j for p, c in parts if p._is_signed for j in range(c.start, c.stop)
        )

    def __call__(
        self, x: Tensor, theta: Tensor
    ) -> tuple[list[Tensor], Callable[[Tensor], list[Tensor]]]:
        """Return each part's columns as rows, (..., n_columns, n_samples).

        With them comes a function from coefficients, (..., n_columns), to the
        derivatives of the fitted curve by the blocks of theta, as rows too.
        """
        runs = [
            part._run(x, *piece)
            for part, piece in zip(self.parts, self.split(theta), strict=True)
        ]
        values = [next(run).expand(*theta.shape[:-1], -1, -1) for run in runs]
        slopes: list[list[Tensor]] = []

        def effects(coef: Tensor) -> list[Tensor]:
            slopes[:] = slopes or map(list, runs)
            rows = []
            for part, own, columns in zip(
                self.parts, slopes, self.columns, strict=True
            ):
                weights = coef[..., columns, None]
                for position, slope in enumerate(own):
                    effect = slope * weights
                    if position >= len(part._names):
                        effect = effect.sum(-2, keepdim=True)
                    elif (width := part._n_columns(1)) > 1:
                        effect = effect.unflatten(-2, (-1, width)).sum(-2)
                    rows.append(effect)
            return rows

        return values, effects
