"""Texts, images and sounds, from what users pass to one checked form."""

import hashlib
from collections.abc import Sequence
from numbers import Number
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_array

from .._data._chunks import as_float64, dense_chunks
from .._data._images import checked_image_shape
from .._tensors import from_tensor

# The value of a white pixel, and of the loudest sample, in the usual formats.
_FULL_SCALES = {"image": (1, 2**8 - 1, 2**16 - 1), "sound": (1, 2**15, 2**23, 2**31)}
# Noise and resampling push values past the full scale, but by less than this factor.
_OVERSHOOT = 4


class Format(NamedTuple):
    """How X holds its inputs. Texts are an array of objects, and the rest a matrix."""

    kind: str  # "text", "image" or "sound"
    input_shape: list[int] | None = None
    channels_last: bool = False
    sampling_rate: int | None = None
    full_scale: float = 1.0

    def checked(self, X: Any) -> Any:
        """Validate X."""
        if self.kind == "text":
            return as_texts(X)
        X = from_tensor(X)
        if self.kind == "sound":
            return _as_numbers(_padded(X), "a recording")
        X = _as_numbers(X, "an image, as after X.reshape(len(X), -1)")
        checked_image_shape(self.input_shape, X.shape[1])
        return X

    def fitted(self, X: Any) -> Self:
        """Find the full scale from the values of a checked X, whatever their dtype."""
        if self.kind == "text":
            return self
        low, high = float(X.min()), float(X.max())
        if self.kind == "image" and _OVERSHOOT * low < -max(high, 0):
            raise ValueError(
                f"Pixels run from 0 to 1, 255 or 65535, but X runs from {low:g} to "
                f"{high:g}. Leave them unscaled: the model's own scaling is applied."
            )
        peak, scales = max(high, -low), _FULL_SCALES[self.kind]
        scale = next((s for s in scales if peak <= _OVERSHOOT * s), peak)
        return self._replace(full_scale=float(scale))

    def pixels(self, rows: Any) -> np.ndarray:
        """Return rows as bytes, of shape (n, height, width, channels)."""
        channels, height, width = self.input_shape or [0] * 3
        values = (as_float64(rows) * (255 / self.full_scale)).round().clip(0, 255)
        if self.channels_last:
            return values.astype(np.uint8).reshape(-1, height, width, channels)
        images = values.astype(np.uint8).reshape(-1, channels, height, width)
        return images.transpose(0, 2, 3, 1)

    def digest(self, X: Any) -> str:
        """Return a name for this format and the values of a checked X."""
        digest = hashlib.sha256(repr((self, X.shape)).encode())
        if self.kind == "text":
            digest.update(repr(X.tolist()).encode())
        else:
            for _, rows in dense_chunks(X):
                digest.update(rows.data)
        return digest.hexdigest()


def as_texts(X: Any, name: str = "X") -> np.ndarray:
    """Return a sequence or a single column as strings. A missing one is empty."""
    cells: Any = np.ma.array(X, dtype=object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1 or not len(cells):
        raise ValueError(
            f"This model reads texts, so {name} must be a list, an array or a column "
            f"of strings; got a {type(X).__name__} of shape {cells.shape}. To take one "
            "column from a table, put Pretrained in a ColumnTransformer."
        )
    values = [None if _is_missing(value) else value for value in cells.tolist()]
    kinds = {type(value) for value in values if value is not None}
    others = [kind for kind in kinds if not issubclass(kind, str)]
    # A file's reader makes a number of a text such as "42".
    if others and (len(others) == len(kinds) or not all(map(_is_number, others))):
        raise ValueError(
            f"This model reads texts, but {name} holds values of type "
            f"{others[0].__name__}. Convert them to str."
        )
    texts = ("" if value is None else str(value) for value in values)
    # Tokenizers refuse the lone surrogates that a wrong decoding leaves.
    return np.array([t.encode(errors="replace").decode() for t in texts], dtype=object)


def _is_number(kind: type) -> bool:
    return issubclass(kind, Number)


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and np.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"


def _padded(X: Any) -> Any:
    """Return recordings of different lengths as rows that end in zeros."""
    is_series = getattr(X, "ndim", None) == 1 and X.dtype == object
    if not (is_series or isinstance(X, Sequence)) or {*map(np.ndim, X)} != {1}:
        return X
    width = max(map(len, X))
    return np.array([np.pad(from_tensor(row), (0, width - len(row))) for row in X])


def _as_numbers(X: Any, what: str) -> Any:
    try:
        if np.ma.is_masked(X):
            raise ValueError("X has masked cells.")
        return check_array(X, accept_sparse="csr", input_name="X")
    except ValueError as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"Each row of X must be {what}. {cause}") from error
