"""Everything that Sigma is estimated from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._core import missing_targets
from ._metadata import Metadata
from ._targets import Targets


class Sample(NamedTuple):
    """The validated rows, labelled or not, with their targets and metadata."""

    X: Any
    targets: Targets
    known: Metadata

    def of_rows(self, rows: np.ndarray) -> Sample:
        targets = self.targets._replace(values=self.targets.values[rows])
        return Sample(self.X[rows], targets, self.known.of_rows(rows))

    def labelled(self) -> Sample:
        """Return the labelled rows, with no copy if they are all."""
        index = self.known.labelled.index
        return self if len(index) == self.X.shape[0] else self.of_rows(index)


def without_missing_targets(
    X: Any, y: np.ndarray, known: Metadata, missing_values: Any = "auto"
) -> tuple[Any, np.ndarray, Metadata]:
    """Leave out the rows whose numeric y holds a code. `y` is the labelled rows'."""
    cells = missing_targets(y, missing_values).reshape(len(y), -1)
    is_code = np.count_nonzero(cells, axis=1) > 0
    if not is_code.any():
        return X, y, known
    if is_code.all():
        raise ValueError("Every labelled row has a code for a missing value in y.")
    rows = np.flatnonzero(~known.labelled.spread(is_code, False))
    return X[rows], y[~is_code], known.of_rows(rows)
