"""A table as the first layer of an exported network. Saved networks name these."""

import numpy as np
import torch
from torch import Tensor, nn

from .._tensors import to_tensor
from ._codes import with_rounded
from ._imputation import expected_tensor
from ._spread import softly_clipped
from ._table import Table


class TableLayer(nn.Module):
    """The matrix of a numeric X, in float64.

    So that it can be exported, no branch depends on the rows, and a step that has no
    columns is left out.
    """

    def __init__(self, table: Table) -> None:
        super().__init__()
        if any(encoding.width for encoding in table.encodings):
            raise ValueError(
                "A torch module takes numbers, and this model was fitted on text, "
                "categories or dates. Use the estimator's own methods, or encode those "
                "columns before fit."
            )
        state = table.numbers.state | {"valued": table.valued}
        self.flag = state.pop("flag")
        if (codes := state["code_values"]) is not None:
            state["code_values"] = np.unique(with_rounded(codes))
        for name, array in state.items():
            dtype = torch.int64 if np.array(array).dtype.kind == "i" else torch.float64
            self.register_buffer(
                name, None if array is None else to_tensor(array, dtype=dtype)
            )

    def forward(self, x: Tensor) -> Tensor:
        centre, flagged = self.get_buffer("centre"), self.get_buffer("flagged")
        x = x.to(centre.dtype).index_select(1, self.get_buffer("valued"))
        is_missing = self._is_code(x) | x.isnan()
        x, *excess = self._clipped(torch.where(is_missing, centre, x))
        parts = [self._filled(x, is_missing), *excess]
        if len(flagged):
            parts.append(self.flag * is_missing.to(x.dtype).index_select(1, flagged))
        return torch.cat(parts, dim=1)

    def _is_code(self, x: Tensor) -> Tensor:
        low, high = self.get_buffer("code_bounds")
        is_outside = (x < low) | (x > high)
        if self.code_values is None:
            return is_outside
        return is_outside & _is_among(x, self.get_buffer("code_values"))

    def _clipped(self, x: Tensor) -> list[Tensor]:
        """Return x with its far columns clipped, and any columns of their excess."""
        buffer = self.get_buffer
        if not len(far := buffer("far")):
            return [x]
        whole = x.index_select(1, far)
        near = softly_clipped(whole, buffer("centre")[far], buffer("far_reach"))
        x = x.index_copy(1, far, near)
        factors, limits = buffer("excess_factors"), buffer("excess_limits")
        if not len(factors):
            return [x]
        return [x, ((whole - near)[:, : len(factors)] * factors).clip(-limits, limits)]

    def _filled(self, x: Tensor, is_missing: Tensor) -> Tensor:
        """Give the missing cells of the modelled columns their expected values."""
        modelled, axes = self.get_buffer("modelled"), self.get_buffer("axes")
        if not len(modelled):
            return x
        mean, unit, least, most = self.get_buffer("moments")
        known, is_gap = (t.index_select(1, modelled) for t in (x, is_missing))
        fills = mean
        if axes.shape[1]:
            fills = mean + unit * expected_tensor((known - mean) / unit, is_gap, axes)
        filled = torch.where(is_gap, fills.clip(least, most), known)
        return x.index_copy(1, modelled, filled)


def _is_among(x: Tensor, values: Tensor) -> Tensor:
    """Do what `torch.isin` does, which ONNX lacks, by bisection of sorted values."""
    place, size = torch.zeros_like(x, dtype=torch.int64), len(values)
    while size > 1:
        middle = place + size // 2
        place = torch.where(values[middle] <= x, middle, place)
        size -= size // 2
    return values[place] == x if size else torch.zeros_like(x, dtype=torch.bool)


class FillingLayer(nn.Module):
    """The first layer of a network that release 0.2.0 exported."""

    centre: Tensor
    reach: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return torch.where((x - self.centre).abs() > self.reach, self.centre, x)
