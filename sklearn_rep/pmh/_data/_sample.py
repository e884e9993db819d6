"""Everything that Sigma is estimated from."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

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
