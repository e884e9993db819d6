"""What `partial_fit` keeps of a stream: a reservoir, or bounded uniform sample."""

import numpy as np

from .. import _core
from ._partition._graph import Graph

# Each call builds a graph on the memory, so its size trades accuracy for time.
_MEMORY_ROWS = 4096
# A graph on a smaller sample of many rows links different clusters too often.
_MIN_GRAPH_ROWS = 1000


def read_chunk(rows: _core.Rows, random: _core.Random) -> np.ndarray:
    """Return a chunk's preprocessed rows, or a sample of them if they are too many."""
    chosen = random.subset(len(rows), _core.most_rows(rows.width))
    # By chunks of indices: the rows of X may be far wider than what is kept of them.
    return _core.by_chunks(
        lambda index: rows.preprocessor(rows.source[index]),
        chosen,
        rows.source.shape[1],
        np.float32,
    )


def remember(
    memory: np.ndarray, n_seen: int, chunk: np.ndarray, n_new: int, random: _core.Random
) -> np.ndarray:
    """Merge samples of `n_seen` rows and of `n_new` later ones into one of all."""
    size = min(_MEMORY_ROWS, _core.most_rows(chunk.shape[1]))
    if len(memory) + len(chunk) <= size:
        return np.concatenate([memory, chunk])
    share = random.numpy.binomial(size, n_new / (n_seen + n_new))
    from_new = int(np.clip(share, size - len(memory), len(chunk)))
    kept = memory[random.subset(len(memory), size - from_new)]
    return np.concatenate([kept, chunk[random.subset(len(chunk), from_new)]])


def as_rows(values: np.ndarray, like: _core.Rows, for_views: bool) -> _core.Rows:
    """Wrap rows that were preprocessed like others. Views need the units of X."""
    own = like.preprocessor
    if not for_views:
        return _core.Rows(values, _core.Preprocessor(np.zeros(like.width)), like.device)
    if own.projection is not None:
        raise ValueError(
            "This stream keeps only principal components, of which no views can be "
            "made. Restore augmentation=None, or start a new stream."
        )
    factors = np.where(own.factors > 0, own.factors, np.inf)
    return _core.Rows(values / factors + own.offset, own, like.device)


def can_link(n_pooled: int, n_seen: int) -> bool:
    """Tell whether a pool is large enough for a graph of the `n_seen` rows."""
    return n_pooled >= min(n_seen, _MIN_GRAPH_ROWS)


def has_new_cluster(graph: Graph, n_earlier: int) -> bool:
    """Tell whether the rows after the first `n_earlier` hold a group of their own."""
    is_new = graph.neighbors.sample >= n_earlier
    if is_new[graph.neighbors.piles].any():
        return True
    k = graph.nearest.shape[1]
    n_apart = is_new[graph.nearest[is_new]].all(axis=1).sum()
    by_chance = is_new.sum() * is_new.mean() ** k
    return bool(k and n_apart > k + 2 * by_chance)
