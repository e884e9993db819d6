"""The rule on unlabelled rows: whatever y holds for them is never read."""

from typing import Any

import numpy as np

from ._validation import plain


def as_array(values: Any, name: str) -> np.ndarray:
    """Return a value for each row as an array, in which each keeps its type."""
    # numpy would turn the list ["site", -1] into two strings.
    if isinstance(values, list | tuple):
        return np.array(values, dtype=object)
    return np.asarray(plain(values, name))


class Labelled:
    """The rows that have a label, given a mask of them."""

    def __init__(self, mask: np.ndarray) -> None:
        self.n_rows = len(mask)
        self.index = np.flatnonzero(mask)

    def __len__(self) -> int:
        return len(self.index)

    def rows(self, X: Any) -> Any:
        """Return these rows of a validated X, with no copy if they are all."""
        return X if len(self) == self.n_rows else X[self.index]

    def take(self, y: Any, name: str = "y") -> Any:
        """Return their part of the user's y or weights, for the caller to validate."""
        if y is None or len(self) == self.n_rows:
            return plain(y, name)
        return self.labels(y, name)

    def labels(self, y: Any, name: str = "y") -> np.ndarray:
        """Return their part of y as an array whose dtype owes nothing to the rest."""
        array = y if np.ma.isMaskedArray(y) else as_array(y, name)
        if array.shape[:1] != (self.n_rows,):
            raise ValueError(
                f"{name} must hold an entry for each of the {self.n_rows} rows, with "
                f"any placeholder for the unlabelled ones, got shape {array.shape}."
            )
        kept = plain(array[self.index], name)
        # Text stays as objects, or a missing label would become the class "nan".
        if kept.dtype != object or any(isinstance(value, str) for value in kept.flat):
            return kept
        return np.array(kept.tolist())

    def spread(self, values: np.ndarray, fill: Any) -> np.ndarray:
        """Return an entry for every row: `values` for these, and `fill` for others."""
        full = np.full((self.n_rows, *values.shape[1:]), fill, dtype=values.dtype)
        full[self.index] = values
        return full
