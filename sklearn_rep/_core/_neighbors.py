"""The k-nearest-neighbour graph, searched on the device."""

import math

import torch
from torch import Tensor

from ._chunks import row_slices
from ._random import Random

MAX_EXACT_ROWS = 20_000
_PROBES = 12
_ROUNDS = (1, 3)  # the probes at which a new round starts
_LLOYD_STEPS = 4
_ROWS_PER_CENTRE = 32


def nearest_neighbors(points: Tensor, k: int, random: Random) -> Tensor:
    """Return the indices of each row's nearest other rows, nearest first.

    `points` is centred and narrow: `Rows.tensor()` after PCA. The result is on the
    host and has min(k, n - 1) columns. It is exact up to `MAX_EXACT_ROWS` rows; beyond,
    each row is compared with the rows of a few k-means cells, at a cost of n^1.5.
    """
    n = len(points)
    k = min(k, n - 1)
    if n <= max(MAX_EXACT_ROWS, 20 * k):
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
    chunks = row_slices(len(queries), len(points))
    parts = (_distances(queries[rows], points) for rows in chunks)
    return torch.cat([part.topk(k, largest=False).indices for part in parts])


def _centres(points: Tensor, n_cells: int, random: Random) -> Tensor:
    chosen = random.permutation(len(points))[: _ROWS_PER_CENTRE * n_cells]
    sample = points[chosen.to(points.device)]
    centres = sample[:n_cells]
    for _ in range(_LLOYD_STEPS):
        cell = _search(sample, centres, 1)[:, 0]
        # The old centre counts as one member, so that no cell is empty.
        counts = torch.bincount(cell, minlength=n_cells) + 1
        centres = centres.index_add(0, cell, sample) / counts[:, None]
    return centres


def _members(cells: Tensor, n_cells: int) -> tuple[Tensor, ...]:
    """Group the rows of an (n, m) table of cell numbers by the cells they name."""
    flat = cells.flatten()
    rows = flat.argsort(stable=True).div_(cells.shape[1], rounding_mode="floor")
    return rows.split(torch.bincount(flat, minlength=n_cells).tolist())


def _search_cells(points: Tensor, k: int, random: Random) -> Tensor:
    n, device = len(points), points.device
    n_cells = int(math.sqrt(n))
    probed = _search(points, _centres(points, n_cells, random), _PROBES).cpu()
    found = torch.zeros((n, k), dtype=torch.int64, device=device)
    distances = torch.full((n, k), torch.inf, dtype=points.dtype, device=device)
    # Duplicates cannot be told apart by cells: bound the cost of a crowded one.
    limit = max(k, 20 * n_cells)
    cells = [rows[:limit].to(device) for rows in _members(probed[:, :1], n_cells)]
    # Near cells go first, so that most rows of the far ones need no sorting.
    for probes in probed.tensor_split(_ROUNDS, dim=1):
        for members, visitors in zip(cells, _members(probes, n_cells), strict=True):
            if len(members):
                for rows in row_slices(len(visitors), len(members)):
                    _visit(points, members, visitors[rows].to(device), found, distances)
    short = distances[:, -1].isinf().nonzero()[:, 0]
    if len(short):
        found[short] = _search(points[short], points, k)
    return found.cpu()


def _visit(
    points: Tensor, members: Tensor, visitors: Tensor, found: Tensor, distances: Tensor
) -> None:
    """Enter in `found` and `distances` the members that are nearer to a visitor."""
    k, cell = found.shape[1], points.index_select(0, members)
    new = _distances(points.index_select(0, visitors), cell)
    gains = (new.amin(dim=1) < distances[visitors, -1]).nonzero()[:, 0]
    visitors, new = visitors[gains], new.index_select(0, gains)
    best = torch.cat([distances[visitors], new], dim=1).topk(k, largest=False)
    kept = found[visitors].gather(1, best.indices.clamp(max=k - 1))
    entered = members[(best.indices - k).clamp(min=0)]
    found[visitors] = torch.where(best.indices < k, kept, entered)
    distances[visitors] = best.values
