"""`input_scaling`: the units in which a network gets its input.

Graphs, views and penalties work on centred rows of unit scale, whatever the network
expects. Its first layer takes them from there to its own units.
"""

from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array
from torch import Tensor, nn

from .._data._preprocessor import Preprocessor
from .._data._validation import plain
from .._tensors import to_tensor

# Offsets are multiples of the scale over this. So X is centred to 0.2% of a deviation.
_OFFSET_STEPS = 256


class UnitsLayer(nn.Module):
    """A gain and a shift for each column. Saved networks name this."""

    gain: Tensor
    shift: Tensor

    def __init__(self, gain: np.ndarray, shift: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("gain", to_tensor(gain))
        self.register_buffer("shift", to_tensor(shift))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.shift, x, self.gain)


def checked_units(
    input_scaling: Any, n_features: int, image_shape: list[int] | None
) -> list[list[float]] | None:
    """Return `input_scaling` as a list of means and one of deviations, or None."""
    if isinstance(input_scaling, str):
        return None
    size, what = (image_shape[0], "channel") if image_shape else (n_features, "column")
    pair = (0, 1) if input_scaling is None else input_scaling
    parts = [
        check_array(
            np.ravel(plain(part, "input_scaling")),
            dtype=np.float64,
            ensure_2d=False,
            input_name="input_scaling",
        )
        for part in pair
    ]
    if len(parts) != 2 or {len(p) for p in parts} - {1, size} or parts[1].min() <= 0:
        raise ValueError(
            "input_scaling must be 'auto', 'shared', 'columns', None or (mean, std), "
            "with std above 0. Each is a number, or one for each of the "
            f"{size} {what}(s); got {input_scaling!r}."
        )
    return [part.tolist() for part in parts]


def reversible(preprocessor: Preprocessor) -> Preprocessor:
    """Round a centring and a scale, so that float32 gives whole numbers back."""
    scale = float(2 ** np.round(np.log2(preprocessor.scale)))
    step = scale / _OFFSET_STEPS
    return Preprocessor(np.round(preprocessor.offset / step) * step, scale)


def units_layer(
    preprocessor: Preprocessor,
    units: list[list[float]],
    columns: Any,
    n_features: int,
    channels_last: bool,
) -> UnitsLayer:
    """Return the map from some preprocessed `columns` of X to ``(X - mean) / std``."""
    spread: Any = np.tile if channels_last else np.repeat
    mean, std = (spread(part, n_features // len(part))[columns] for part in units)
    factors = preprocessor.factors
    gain = 1 / (np.where(factors > 0, factors, np.inf) * std)
    return UnitsLayer(gain, (preprocessor.offset - mean) / std)
