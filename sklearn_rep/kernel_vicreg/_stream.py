"""What `partial_fit` remembers of a stream: its latest rows."""

from typing import Any

import numpy as np

from .. import _core

# Among this many rows a small part finds near neighbours. The cells bound the size of
# a saved model on wide data.
_RECENT_ROWS = 1000
_RECENT_CELLS = 2**20


def with_recent_rows(X: Any, recent: np.ndarray | None) -> tuple[Any, np.ndarray]:
    """Fill up a part of a stream from the rows before it; also return what to keep."""
    size = max(2, min(_RECENT_ROWS, _RECENT_CELLS // X.shape[1]))
    if recent is not None and X.shape[0] < size:
        X = np.concatenate([recent[X.shape[0] - size :], _core.as_float64(X)])
    return X, _core.as_float64(X[-size:])
