"""What `partial_fit` remembers of a stream: a uniform sample of bounded size."""

import numpy as np

from .. import _core

_MEMORY_ROWS = 4096
_MAX_CELLS = 2**24


def read_chunk(rows: _core.Rows, random: _core.Random) -> np.ndarray:
    """Return a chunk's preprocessed rows, or a sample of them if they are too many."""
    chosen = random.subset(len(rows), max(_MAX_CELLS // rows.width, 256))
    parts = _core.row_slices(len(chosen), rows.source.shape[1])
    return np.concatenate(
        [
            _core.apply_scaling(rows.source[chosen[part]], rows.scaling).astype("f4")
            for part in parts
        ]
    )


def remember(
    memory: np.ndarray, n_seen: int, chunk: np.ndarray, n_new: int, random: _core.Random
) -> np.ndarray:
    """Merge samples of `n_seen` old rows and of `n_new` new ones into one of all."""
    size = min(_MEMORY_ROWS, max(_MAX_CELLS // chunk.shape[1], 256))
    if len(memory) + len(chunk) <= size:
        return np.concatenate([memory, chunk])
    share = random.numpy.binomial(size, n_new / (n_seen + n_new))
    from_chunk = int(np.clip(share, size - len(memory), len(chunk)))
    kept = memory[random.subset(len(memory), size - from_chunk)]
    return np.concatenate([kept, chunk[random.subset(len(chunk), from_chunk)]])


def as_rows(values: np.ndarray, random: _core.Random) -> _core.Rows:
    """Wrap rows that are preprocessed already."""
    unchanged = _core.Scaling(
        offset=np.zeros(values.shape[1]), scale=1, projection=None
    )
    return _core.Rows(values, unchanged, random.device)
