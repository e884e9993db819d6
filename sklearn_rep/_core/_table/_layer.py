"""A table as the first layer of an exported network. Saved networks name these."""

import numpy as np
import torch
from torch import Tensor, nn

from .._tensors import to_tensor
from ._imputation import expected_tensor
from ._spread import softly_clipped
from ._table import Table


class TableLayer(nn.Module):
    """The matrix of a numeric X, in float64."""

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
            state["code_values"] = np.append(codes, codes.astype(np.float32))
        for name, array in state.items():
            dtype = torch.int64 if np.array(array).dtype.kind == "i" else torch.float64
            self.register_buffer(
                name, None if array is None else to_tensor(array, dtype=dtype)
            )

    def forward(self, x: Tensor) -> Tensor:
        buffer = self.get_buffer
        centre, far, modelled = map(buffer, ("centre", "far", "modelled"))
        x = x.to(centre.dtype).index_select(1, buffer("valued"))
        low, high = buffer("code_bounds")
        is_code = (x < low) | (x > high)
        if self.code_values is not None:
            is_code &= torch.isin(x, buffer("code_values"))
        is_missing = is_code | x.isnan()
        x = torch.where(is_missing, centre, x)

        whole = x.index_select(1, far)
        near = softly_clipped(whole, centre[far], buffer("far_reach"))
        factors, limits = buffer("excess_factors"), buffer("excess_limits")
        excess = ((whole - near)[:, : len(factors)] * factors).clip(-limits, limits)
        x = x.index_copy(1, far, near)
        if (is_gap := is_missing.index_select(1, modelled)).any():
            mean, unit, least, most = buffer("moments")
            known = x.index_select(1, modelled)
            z = torch.where(is_gap, torch.nan, (known - mean) / unit)
            fills = (mean + unit * expected_tensor(z, buffer("axes"))).clip(least, most)
            x = x.index_copy(1, modelled, torch.where(is_gap, fills, known))
        flags = self.flag * is_missing.index_select(1, buffer("flagged")).to(x.dtype)
        return torch.cat([x, excess, flags], dim=1)


class FillingLayer(nn.Module):
    """The first layer of a network that release 0.2.0 exported."""

    centre: Tensor
    reach: Tensor

    def forward(self, x: Tensor) -> Tensor:
        return torch.where((x - self.centre).abs() > self.reach, self.centre, x)
