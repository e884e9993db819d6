"""The preprocessing in front of every model: centring, a scale, and perhaps PCA."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.extmath import row_norms
from torch import Tensor, nn

from .._random import Random
from .._tensors import to_tensor
from ._chunks import as_float64, by_chunks, most_rows, row_slices
from ._moments import column_moments

# The axes come from a sample, so that their cost does not grow with the rows.
_PCA_ROWS = 10_000
# More passes and spare columns make the last axes more exact, which a network behind
# them does not need.
_PCA_PASSES = 4
_PCA_SPARE_COLUMNS = 14
# The axes are held about five times over, in float64.
_MAX_PCA_CELLS = 2**26
# A variance under this share of the largest is rounding error.
_ZERO_VARIANCE = 1e-12
# These rows give each axis's deviation to about 2%.
_WHITENING_ROWS = 2000
# Whitening treats a weaker axis as this share of the strongest, or it would lift noise.
_WHITENING_FLOOR = 1e-3


def row_lengths(X: Any) -> np.ndarray:
    """Return the Euclidean length of some dense or CSR rows of any dtype."""
    if sparse.issparse(X):
        X = X.astype(np.float64)
        X.sum_duplicates()
        return row_norms(X)
    return row_norms(np.ascontiguousarray(X, dtype=np.float64))


def of_unit_length(X: Any, rarity: np.ndarray | None = None) -> Any:
    """Return a float64 copy with rows of length 1. A row of zeros stays one.

    The columns are first multiplied by any `rarity`.
    """
    X = X if sparse.issparse(X) else as_float64(X)
    if rarity is not None:
        X = X @ sparse.diags_array(rarity) if sparse.issparse(X) else X * rarity
    lengths = row_lengths(X)
    lengths[lengths == 0] = 1
    if sparse.issparse(X):
        return sparse.diags_array(1 / lengths) @ sparse.csr_array(X)
    X /= lengths[:, None]
    return X


def _sample(X: Any) -> Any:
    """Return as many rows as may be copied."""
    return X[Random(0).subset(X.shape[0], most_rows(X.shape[1]))]


def projected(x: Any, axes: Any, keep_length: bool) -> Any:
    """Project the rows of an array or a tensor, perhaps to their old mean square."""
    image = x @ axes
    return _stretched(image, (x * x).mean(1)) if keep_length else image


def _stretched(image: Any, mean_squares: Any) -> Any:
    return image * ((mean_squares / ((image * image).mean(1) + 1e-30)) ** 0.5)[:, None]


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """The map ``(X - offset) / scale * gains @ projection``, on dense or CSR rows.

    With `cosine`, each row is first weighted by any `rarity` and scaled to length 1.
    After the projection it is stretched by what it lost there. Otherwise the rows that
    the axes describe worst would crowd around the centre, and be everyone's neighbours.

    A saved model holds its `state`, so a new field needs a default that does nothing.
    """

    offset: np.ndarray
    scale: float = 1.0
    projection: np.ndarray | None = None
    gains: np.ndarray | None = None
    cosine: bool = False
    rarity: np.ndarray | None = None

    @classmethod
    def fit(
        cls,
        X: Any,
        cosine: bool = False,
        units: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Self:
        """Centre X, divide by any `units`, and scale it to a mean variance of 1."""
        if cosine:
            X = of_unit_length(_sample(X))
        mean, variance = column_moments(X, weights)
        gains = None
        if units is not None:
            gains = (variance > 0) / units
            variance = np.square(np.sqrt(variance) * gains)
        scale = float(np.sqrt(variance.mean())) or 1.0
        return cls(mean, scale, gains=gains, cosine=cosine)

    @classmethod
    def standardising(cls, X: Any, weights: np.ndarray | None = None) -> Self:
        """Centre X and give each column a variance of 1. A constant one becomes 0."""
        mean, variance = column_moments(X, weights)
        return cls(mean, gains=np.where(variance > 0, variance, np.inf) ** -0.5)

    @property
    def state(self) -> dict[str, Any]:
        """The arrays to save; ``Preprocessor(**state)`` is this object again."""
        return dict(vars(self))

    @property
    def width(self) -> int:
        """The number of columns that come out."""
        return len(self.offset) if self.projection is None else self.projection.shape[1]

    @property
    def factors(self) -> np.ndarray:
        """What each centred column is multiplied by, before any projection."""
        gains = np.ones_like(self.offset) if self.gains is None else self.gains
        return gains / self.scale

    def __call__(self, X: Any) -> np.ndarray:
        """Preprocess some rows, in float64: float32 cannot hold 1e6 +- 0.01."""
        if self.cosine:
            X = of_unit_length(X, self.rarity)
        if self.projection is not None and sparse.issparse(X):
            axes = self.projection
            if self.gains is not None:
                axes = self.gains[:, None] * axes
            image = (X @ axes - self.offset @ axes) / self.scale
            return _stretched(image, self._mean_squares(X)) if self.cosine else image
        values = as_float64(X)
        values -= self.offset
        values /= self.scale
        if self.gains is not None:
            values *= self.gains
        if self.projection is None:
            return values
        return projected(values, self.projection, self.cosine)

    def remainders(self, X: Any) -> np.ndarray:
        """Return the length of what the axes miss of some rows, in the output's units.

        The axes must not be whitened.
        """
        if self.projection is None:
            return np.zeros(X.shape[0])
        X = of_unit_length(X, self.rarity) if self.cosine else X
        kept = row_norms(replace(self, cosine=False)(X), squared=True)
        whole = X.shape[1] * self._mean_squares(X)
        unit = np.linalg.norm(self.projection[:, 0])
        return np.sqrt(np.maximum(unit**2 * whole - kept, 0))

    def _mean_squares(self, X: Any) -> np.ndarray:
        """Return the mean square of each row, once it is centred and scaled."""
        offset = self.offset
        if self.gains is not None:
            X, offset = X @ sparse.diags_array(self.gains), offset * self.gains
        if sparse.issparse(X):
            squares = row_lengths(X) ** 2 - 2 * (X @ offset)
            squares = np.maximum(squares + offset @ offset, 0)
        else:
            squares = row_norms(as_float64(X) - offset, squared=True)
        return squares / self.scale**2 / X.shape[1]

    def cells_per_row(self, X: Any) -> int:
        """Return how many dense values a row of X takes on its way through."""
        return self.width if sparse.issparse(X) else X.shape[1]

    def chunks(self, X: Any) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each slice of rows of X with those rows preprocessed."""
        for rows in row_slices(X.shape[0], self.cells_per_row(X)):
            yield rows, self(X[rows])

    def as_float32(self, X: Any) -> np.ndarray:
        """Preprocess any number of rows, with no float64 copy of them all."""
        return by_chunks(self, X, self.cells_per_row(X), np.float32)

    def with_pca(self, X: Any, n_axes: int, random: Random) -> Self:
        """Return one that keeps at most `n_axes` principal axes, if this one is wider.

        Distances within those axes keep their proportions, and new axes have a mean
        variance of 1. This is subspace iteration on a sample of rows. Unlike
        scikit-learn's PCA it runs one algorithm on dense and sparse X, in bounded
        memory, so that both train the same network.
        """
        if self.width <= n_axes:
            return self
        if self.projection is not None:
            return replace(self, projection=self.projection[:, :n_axes])
        if X.shape[0] > _PCA_ROWS:
            X = X[random.subset(X.shape[0], _PCA_ROWS)]
        width = min(n_axes + _PCA_SPARE_COLUMNS, *X.shape)
        if X.shape[1] * width > _MAX_PCA_CELLS:
            raise ValueError(
                f"{width} principal axes of {X.shape[1]:,} columns would take "
                f"{X.shape[1] * width:,} values, and the limit is {_MAX_PCA_CELLS:,}. "
                "Drop rare columns first, for example with the min_df of a vectorizer."
            )
        image = random.numpy.standard_normal((X.shape[1], width))
        for _ in range(_PCA_PASSES):
            basis = np.linalg.qr(image)[0]
            image = self._covariance_times(X, basis)
        variances, rotation = np.linalg.eigh(basis.T @ image)
        variances = variances[::-1]
        n_real = (variances > _ZERO_VARIANCE * variances[0]).sum()
        rank = int(np.clip(n_real, 1, n_axes))
        axes = (basis @ rotation[:, ::-1])[:, :rank]
        axes = axes * np.sign(random.numpy.random(len(axes)) @ axes)
        is_constant = variances[0] <= _ZERO_VARIANCE
        spread = 1.0 if is_constant else np.sqrt(variances[:rank].mean())
        return replace(self, projection=axes / spread)

    def by_rarity(self, X: Any) -> Self:
        """Return one that weights the columns, if X is counts under the cosine.

        A count varies by about its mean, and a yes/no column by p (1 - p), so each is
        divided by the root of that, as in correspondence analysis. Adding the average
        column's noise keeps the rarest ones from deciding. A new one has no projection.
        """
        if not self.cosine or self.rarity is not None:
            return self
        X = _sample(X)
        if X.min() < 0:
            return self
        unit = of_unit_length(X)
        mean, top = column_moments(unit)[0], as_float64(unit.max(axis=0)).ravel()
        noise = mean * np.maximum(1 - mean / np.where(top > 0, top, 1), 0)
        if not noise.any():
            return self
        rarity = (1 + noise / noise[noise > 0].mean()) ** -0.5
        return replace(self.fit(of_unit_length(X, rarity)), cosine=True, rarity=rarity)

    def without_pca(self) -> Self:
        """Return one that stops before the projection."""
        return replace(self, projection=None)

    def whitened(self, X: Any, power: float) -> Self:
        """Return one that divides each principal axis by a power of its deviation."""
        if self.projection is None or power == 0:
            return self
        n_rows = X.shape[0]
        rows = np.linspace(0, n_rows - 1, min(n_rows, _WHITENING_ROWS), dtype=int)
        spread = self(X[rows]).std(axis=0)
        weights = (spread + _WHITENING_FLOOR * spread.max() + 1e-12) ** -power
        return replace(self, projection=self.projection * weights)

    def folded(
        self, weight: np.ndarray, bias: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Express a linear layer on preprocessed rows as one on the rows of X."""
        if self.projection is not None:
            weight = weight @ self.projection.T
        weight = weight * self.factors
        return weight, bias - weight @ self.offset

    def _covariance_times(self, X: Any, basis: np.ndarray) -> np.ndarray:
        if sparse.issparse(X):
            X = of_unit_length(X, self.rarity) if self.cosine else X
            scores = replace(self, projection=basis, cosine=False)(X)
            product = X.T @ scores - np.outer(self.offset, scores.sum(axis=0))
            return product * self.factors[:, None] / X.shape[0]
        return sum(x.T @ (x @ basis) for _, x in self.chunks(X)) / X.shape[0]


class ScalingLayer(nn.Module):
    """A `Preprocessor` as the first layer of an exported network.

    Users save such networks, so a new attribute needs a default.
    """

    offset: Tensor
    projection: Tensor | None
    like: Tensor
    cosine = False

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.scale = preprocessor.scale
        self.cosine = preprocessor.cosine
        for name in ("offset", "gains", "projection", "rarity"):
            array = getattr(preprocessor, name)
            buffer = None if array is None else to_tensor(array, dtype=torch.float64)
            self.register_buffer(name, buffer)
        # Follows .double() and .half(), so it has the dtype of the layers behind.
        self.register_buffer("like", torch.empty(0, dtype=torch.float32))

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.offset.dtype)
        if (rarity := getattr(self, "rarity", None)) is not None:
            x = x * rarity
        if self.cosine:  # An export to ONNX would round a tiny floor on lengths to 0.
            lengths = torch.linalg.vector_norm(x, dim=1, keepdim=True)
            x = x / (lengths + (lengths == 0))
        x = (x - self.offset) / self.scale
        if (gains := getattr(self, "gains", None)) is not None:
            x = x * gains
        if self.projection is not None:
            x = projected(x, self.projection, self.cosine)
        return x.to(self.like.dtype)
