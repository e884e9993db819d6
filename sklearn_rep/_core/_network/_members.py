"""The layers of a small ensemble, whose members lie side by side in each row.

Saved networks name these. Each has a `push`, which returns its output at x and its
Jacobian there times a tangent.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

# A column's scale is 1 plus this multiple of a weight, so it learns that much faster
# than other weights, and decays to 1.
_SCALE_RATE = 5


class NumberLayer(nn.Module):
    """The first layer on a table: a linear map of softly clipped columns and ramps.

    A ramp rises over one stretch of a column, so that together they can give it any
    shape (Gorishniy et al., 2022). Each member has a learned scale for each column
    (Holzmueller et al., 2024). The inputs of `dense` are the columns, then the ramps.
    """

    softness: Tensor  # one over the value that a column is clipped to
    columns: Tensor  # of each input of `dense`
    starts: Tensor
    slopes: Tensor
    heights: Tensor
    centre: Tensor

    def __init__(self, dense: nn.Linear, n_columns: int, n_members: int) -> None:
        super().__init__()
        self.weight, self.bias = dense.weight, dense.bias
        width = dense.in_features
        self.scales = nn.Parameter(self.weight.new_zeros(n_members, 1, n_columns))
        sizes = dict.fromkeys(["starts", "slopes", "heights"], width - n_columns)
        for name, size in (sizes | {"softness": n_columns, "centre": width}).items():
            self.register_buffer(name, self.weight.new_zeros(size))
        self.register_buffer("columns", self.weight.new_zeros(width, dtype=torch.int64))

    def embedded(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the inputs of the linear map, each clip's factor and ramp's rise."""
        factors = (1 + (x * self.softness).square()).rsqrt()
        owners = self.columns[len(self.softness) :]
        rises = (x.index_select(1, owners) - self.starts) * self.slopes
        ramps = torch.minimum(rises.relu(), self.heights)
        return torch.cat([x * factors, ramps], dim=1) - self.centre, factors, rises

    def _scaled_weight(self) -> Tensor:
        scales = (1 + _SCALE_RATE * self.scales).index_select(2, self.columns)
        by_member = self.weight.view(len(scales), -1, self.weight.shape[1])
        return (by_member * scales).view(self.weight.shape)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(self.embedded(x)[0], self._scaled_weight(), self.bias)

    def push(self, x: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
        inputs, factors, rises = self.embedded(x)
        slopes = self.slopes * ((rises > 0) & (rises < self.heights))
        moved = tangent.index_select(1, self.columns)
        moved = moved * torch.cat([factors**3, slopes], dim=1)
        weight = self._scaled_weight()
        return functional.linear(inputs, weight, self.bias), moved @ weight.T


class MemberLayer(nn.Module):
    """A linear layer for each member. `dense` holds their weights one below another."""

    def __init__(self, dense: nn.Linear, n_members: int) -> None:
        super().__init__()
        self.weight, self.bias = dense.weight, dense.bias
        self.n_members = n_members

    def _product(self, x: Tensor) -> Tensor:
        width = self.weight.shape[1]
        weights = self.weight.view(self.n_members, -1, width).transpose(1, 2)
        by_member = x.reshape(-1, self.n_members, width).transpose(0, 1)
        return (by_member @ weights).transpose(0, 1).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self._product(x) + self.bias

    def push(self, x: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
        return self(x), self._product(tangent)


class MemberMean(nn.Module):
    """The mean of the members' outputs. Behind it, one linear head serves them all."""

    def __init__(self, n_members: int) -> None:
        super().__init__()
        self.n_members = n_members

    def forward(self, x: Tensor) -> Tensor:
        return x.unflatten(1, (self.n_members, -1)).mean(dim=1)

    def push(self, x: Tensor, tangent: Tensor) -> tuple[Tensor, Tensor]:
        return self(x), self(tangent)


class BesideLinear(nn.Module):
    """The sum of a network and a linear model on the same input."""

    def __init__(self, network: nn.Module, linear: nn.Linear) -> None:
        super().__init__()
        self.network = network
        self.linear = linear

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x) + self.linear(x)


def without_mean(encoder: nn.Sequential) -> tuple[nn.Sequential, int]:
    """Return the layers that keep an encoder's members apart, and how many they are."""
    if len(encoder) and isinstance(last := encoder[-1], MemberMean):
        return nn.Sequential(*list(encoder)[:-1]), last.n_members
    return encoder, 1
