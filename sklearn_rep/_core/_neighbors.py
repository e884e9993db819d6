"""The k-nearest-neighbour graph, searched on the device."""

import math

import torch
from torch import Tensor

from ._chunks import row_slices
from ._random import Random

MAX_EXACT_ROWS = 20_000
_PROBES = 12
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
        found = _search(points, points, k + 1)[1].cpu()
    else:
        found = _search_cells(points, k + 1, random)
    # Among duplicates a row need not find itself first, or at all.
    is_self = found == torch.arange(n, device=found.device)[:, None]
    is_self[:, -1] |= ~is_self.any(dim=1)
    return found[~is_self].view(n, k)


def _search(queries: Tensor, points: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Find the k nearest points; distances are squared, less the query's own norm."""
    norms = points.square().sum(dim=1)
    parts = [
        torch.addmm(norms, queries[rows], points.T, alpha=-2).topk(k, largest=False)
        for rows in row_slices(len(queries), len(points))
    ]
    return torch.cat([p.values for p in parts]), torch.cat([p.indices for p in parts])


def _centres(points: Tensor, n_cells: int, random: Random) -> Tensor:
    chosen = random.permutation(len(points))[: _ROWS_PER_CENTRE * n_cells]
    sample = points[chosen.to(points.device)]
    centres = sample[:n_cells]
    for _ in range(_LLOYD_STEPS):
        cell = _search(sample, centres, 1)[1][:, 0]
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
    probed = _search(points, _centres(points, n_cells, random), _PROBES)[1].cpu()
    found = torch.zeros((n, k), dtype=torch.int64, device=device)
    distances = torch.full((n, k), torch.inf, dtype=points.dtype, device=device)
    cells = zip(
        _members(probed[:, :1], n_cells), _members(probed, n_cells), strict=True
    )
    for members, visitors in cells:
        if not len(members):
            continue
        # Duplicates cannot be told apart by cells: bound the cost of a crowded one.
        members = members[: max(k, 20 * n_cells)].to(device)
        visitors = visitors.to(device)
        new, local = _search(points[visitors], points[members], min(k, len(members)))
        best = torch.cat([distances[visitors], new], dim=1).topk(k, largest=False)
        candidates = torch.cat([found[visitors], members[local]], dim=1)
        distances[visitors] = best.values
        found[visitors] = candidates.gather(1, best.indices)
    short = distances[:, -1].isinf().nonzero()[:, 0]
    if len(short):
        found[short] = _search(points[short], points, k)[1]
    return found.cpu()
