"""A fitted correction of batches, under the names that the user gave them."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from ..._core import as_float64, output_dtype, row_slices
from .._data._metadata import Sources
from .._data._targets import Targets
from ._correction import Correction
from ._mapping import moves_of


class Batches(NamedTuple):
    """For each source, the level of each name. Several may share one."""

    correction: Correction
    names: list[list[int | str]]  # empty if `fit` was given no sources
    levels: list[np.ndarray]
    columns: list[str] | None

    @classmethod
    def fit(
        cls,
        X: Any,
        sources: Sources,
        targets: Targets | None,
        rng: np.random.Generator,
        moves: bool = True,
    ) -> Self:
        """Find the shifts. Unless it `moves` them, all batches count as one."""
        found = [np.unique(column, return_inverse=True) for column in sources.codes.T]
        codes = np.column_stack([index for _, index in found]) * moves
        starts = np.cumsum(codes.max(axis=0) + 1) - codes.max(axis=0) - 1
        names, levels = [], []
        for own, (present, _), start in zip(sources.names, found, starts, strict=False):
            names.append([own[code] for code in present])
            levels.append(start + np.arange(len(present)) * moves)
        correction = Correction.fit(X, codes, targets, rng)
        return cls(correction, names, levels, sources.columns)

    @classmethod
    def of(cls, state: dict[str, Any]) -> Self:
        parts: Any = state | {"correction": Correction(**state["correction"])}
        return cls(**parts)

    @property
    def state(self) -> dict[str, Any]:
        """The arrays and plain values to save."""
        return self._asdict() | {"correction": self.correction.state}

    def shifts_by_source(self) -> list[np.ndarray]:
        return [self.correction.shifts[levels] for levels in self.levels]

    def moved(self, X: Any, used: np.ndarray, sample_domain: Any) -> Any:
        """Return the corrected rows. The correction knows only the `used` columns."""
        fitted, levels = self.correction, None
        if sample_domain is not None:
            levels = self._levels(Sources.read(sample_domain, X.shape[0]))
        if not fitted.shifts.any() and (levels is None or levels.min() >= 0):
            return X
        columns = slice(None) if len(used) == X.shape[1] else used
        moves = moves_of(fitted, X if len(used) == X.shape[1] else X[:, used], levels)
        n_cells = fitted.weights.size if levels is None else len(fitted.means)
        moved = np.empty(X.shape, output_dtype(X))
        for rows in row_slices(X.shape[0], max(X.shape[1], 4 * n_cells)):
            chunk = as_float64(X[rows])
            chunk[:, columns] -= moves(chunk[:, columns], rows)
            moved[rows] = chunk
        return moved

    def _levels(self, sources: Sources) -> np.ndarray:
        """Return each row's level of each source, with negative codes for new ones."""
        if not self.names:
            sources.refuse_ids()
            return ~sources.codes
        if len(sources.names) != len(self.names):
            raise ValueError(
                f"sample_domain has {len(sources.names)} column(s), but it had "
                f"{len(self.names)} in fit."
            )
        if self.columns and sources.columns and self.columns != sources.columns:
            raise ValueError(
                f"sample_domain has the columns {sources.columns}, but it had "
                f"{self.columns} in fit."
            )
        found = []
        for j, codes in enumerate(sources.codes.T):
            known = dict(zip(self.names[j], self.levels[j].tolist(), strict=True))
            own = [known.get(name, ~i) for i, name in enumerate(sources.names[j])]
            found.append(np.array(own, np.intp)[codes])
        if min(map(np.min, found)) < 0:
            sources.refuse_ids()
        return np.column_stack(found)
