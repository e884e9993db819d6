"""The search for each row's nearest rows, on the device."""

import math

import torch
from torch import Tensor

from .._memory import in_parts
from .._random import Random
from .._tensors import sent, to_numpy
from ._chunks import chunk_rows, row_slices
from ._kmeans import lloyd

# Up to here the exact search takes only seconds.
MAX_EXACT_ROWS = 20_000
# Cells cannot save much when the neighbours are this large a share of the rows.
_MAX_SHARE_FOR_CELLS = 1 / 20
# The cells that a row visits. More find more true neighbours, at a proportional cost;
# The benchmark `general.scale` measures the recall.
_PROBES = 12
_ROUNDS = (1, 3)  # the probes at which a new round starts
# Cells need only be compact and of similar size, so their k-means is rough.
_LLOYD_STEPS = 4
_ROWS_PER_CENTRE = 32
# Duplicates cannot be told apart by cells, so a cell is cut at this many times the
# average size, which bounds its cost.
_MAX_CROWDING = 20


def nearest_neighbors(points: Tensor, k: int, random: Random) -> Tensor:
    """Return the indices of each row's nearest other rows, nearest first.

    `points` is centred and narrow, as rows are after PCA. The result is on the
    host and has min(k, n - 1) columns. It is exact up to `MAX_EXACT_ROWS` rows; beyond,
    each row is compared with the rows of a few k-means cells, at a cost of n^1.5.
    """
    n = len(points)
    k = min(k, n - 1)
    if n <= max(MAX_EXACT_ROWS, k / _MAX_SHARE_FOR_CELLS):
        found = _search(points, points, k + 1).cpu()
    else:
        found = _search_cells(points, k + 1, random)
    # Among duplicates a row need not find itself first, or at all.
    is_self = found == torch.arange(n, device=found.device)[:, None]
    is_self[:, -1] |= ~is_self.any(dim=1)
    return found[~is_self].view(n, k)


def _distances(queries: Tensor, points: Tensor) -> Tensor:
    """Return squared distances, less each query's own squared norm."""
    return torch.addmm(points.square().sum(dim=1), queries, points.T, alpha=-2)


def _search(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """Return the indices of each query's k nearest points."""

    def nearest(rows: slice) -> Tensor:
        return _distances(queries[rows], points).topk(k, largest=False).indices

    size = chunk_rows(len(points), points.device)
    return torch.cat([part for _, part in in_parts(nearest, len(queries), size)])


def _centres(points: Tensor, n_cells: int, random: Random) -> Tensor:
    chosen = random.permutation(len(points))[: _ROWS_PER_CENTRE * n_cells]
    sample = to_numpy(points[chosen.to(points.device)])
    centres = lloyd(sample, sample[:n_cells], _LLOYD_STEPS)
    return torch.from_numpy(centres).to(points.device)


def _members(cells: Tensor, n_cells: int) -> tuple[Tensor, ...]:
    """Group the rows of an (n, m) table of cell numbers by the cells they name."""
    flat = cells.flatten()
    rows = flat.argsort(stable=True).div_(cells.shape[1], rounding_mode="floor")
    return rows.split(torch.bincount(flat, minlength=n_cells).tolist())


def _search_cells(points: Tensor, k: int, random: Random) -> Tensor:
    n = len(points)
    device = points.device
    n_cells = int(math.sqrt(n))
    probed = _search(points, _centres(points, n_cells, random), _PROBES).cpu()
    found = torch.zeros((n, k), dtype=torch.int64, device=device)
    distances = torch.full((n, k), torch.inf, dtype=points.dtype, device=device)
    limit = max(k, _MAX_CROWDING * n_cells)
    cells = [sent(rows[:limit], device) for rows in _members(probed[:, :1], n_cells)]
    # Near cells go first, so that most rows of the far ones need no sorting.
    for probes in probed.tensor_split(_ROUNDS, dim=1):
        for members, visitors in zip(cells, _members(probes, n_cells), strict=True):
            if len(members):
                for rows in row_slices(len(visitors), len(members)):
                    _visit(
                        points, members, sent(visitors[rows], device), found, distances
                    )
    short = distances[:, -1].isinf().nonzero()[:, 0]
    if len(short):
        found[short] = _search(points[short], points, k)
    return found.cpu()


def _visit(
    points: Tensor, members: Tensor, visitors: Tensor, found: Tensor, distances: Tensor
) -> None:
    """Enter in `found` and `distances` the members that are nearer to a visitor."""
    k = found.shape[1]
    cell = points.index_select(0, members)
    new = _distances(points.index_select(0, visitors), cell)
    if new.is_cpu:  # To leave rows out, the host would have to wait for a GPU.
        gains = (new.amin(dim=1) < distances[visitors, -1]).nonzero()[:, 0]
        visitors = visitors[gains]
        new = new.index_select(0, gains)
    best = torch.cat([distances[visitors], new], dim=1).topk(k, largest=False)
    kept = found[visitors].gather(1, best.indices.clamp(max=k - 1))
    entered = members[(best.indices - k).clamp(min=0)]
    found[visitors] = torch.where(best.indices < k, kept, entered)
    distances[visitors] = best.values
