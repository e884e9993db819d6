"""What `partial_fit` remembers of a stream: a uniform sample of bounded size."""

import numpy as np

from .. import _core

# Each call builds a graph on the memory, so its size trades accuracy for time.
_MEMORY_ROWS = 4096
# Wide rows are kept to 64 MB, but never to fewer than a batch.
_MAX_CELLS = 2**24
_MIN_ROWS = 256


def _most_rows(width: int) -> int:
    return max(_MAX_CELLS // width, _MIN_ROWS)


def read_chunk(rows: _core.Rows, random: _core.Random) -> np.ndarray:
    """Return a chunk's preprocessed rows, or a sample of them if they are too many."""
    chosen = random.subset(len(rows), _most_rows(rows.width))
    return _core.by_chunks(
        lambda index: rows.preprocessor(rows.source[index]),
        chosen,
        rows.source.shape[1],
        np.float32,
    )


def remember(
    memory: np.ndarray, n_seen: int, chunk: np.ndarray, n_new: int, random: _core.Random
) -> np.ndarray:
    """Merge samples of `n_seen` old rows and of `n_new` new ones into one of all."""
    size = min(_MEMORY_ROWS, _most_rows(chunk.shape[1]))
    if len(memory) + len(chunk) <= size:
        return np.concatenate([memory, chunk])
    share = random.numpy.binomial(size, n_new / (n_seen + n_new))
    from_chunk = int(np.clip(share, size - len(memory), len(chunk)))
    kept = memory[random.subset(len(memory), size - from_chunk)]
    return np.concatenate([kept, chunk[random.subset(len(chunk), from_chunk)]])


def as_rows(values: np.ndarray, random: _core.Random) -> _core.Rows:
    """Wrap rows that are preprocessed already."""
    unchanged = _core.Preprocessor(np.zeros(values.shape[1]))
    return _core.Rows(values, unchanged, random.device)
