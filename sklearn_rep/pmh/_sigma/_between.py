"""What D1 and D4 share: Sigma may come from the means of labelled rows."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .._data._metadata import Metadata
from .._data._pairs import find_pairs
from .._data._sample import Sample
from .._training._nuisance import Nuisance
from ._base import SigmaTaskEstimator
from ._trials import Unseen


class BetweenDomains(SigmaTaskEstimator):
    """A nuisance that pairs show, or else the differences between domains."""

    _takes_scaled_rows: ClassVar[bool] = True
    _reads_pairs: ClassVar[bool] = True

    def _pairs(self, known: Metadata) -> np.ndarray:
        if known.group is None:
            return super()._pairs(known)
        return find_pairs(known.group, known.domain)

    def _is_estimated(self, known: Metadata) -> bool:
        return True

    def _unseen(self, train: Sample, held_out: Sample) -> Unseen:
        if self._is_from_rows(train.known):
            return super()._unseen(train, held_out)
        domains: Any = held_out.known.domain, train.known.domain
        # A domain that is held out shows a real change.
        change = self._fixed() if np.isin(*domains).any() else self._to_targets(train)
        return [(change, np.ones(held_out.X.shape[0], bool))]

    def _to_targets(self, train: Sample) -> Nuisance:
        """Return the part of Sigma that leads to unlabelled domains."""
        return Nuisance(self._axes_[:0])
