"""Wide sparse rows as a batch that a linear layer takes without making it dense."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from .._tensors import to_tensor
from ._preprocessor import Preprocessor

# Narrower or denser rows go faster through a dense matrix product.
WIDE = 2048
_MAX_DENSITY = 0.1
# The centre is taken off after the product. In float32 one of more deviations than this
# would cost too many digits.
_MAX_CENTRE = 1000


def stays_sparse(X: Any, preprocessor: Preprocessor) -> bool:
    """Tell whether the rows of a validated X should be a `SparseBatch`."""
    return (
        sparse.issparse(X)
        and preprocessor.projection is None
        and not preprocessor.cosine
        and X.shape[1] >= WIDE
        and X.nnz <= _MAX_DENSITY * X.shape[0] * X.shape[1]
        and np.abs(preprocessor.offset * preprocessor.factors).max() <= _MAX_CENTRE
    )


class SparseBatch:
    """Preprocessed CSR rows. Only `torch.nn.functional.linear` takes them.

    The centre is a last row, whose product is taken off that of the others.
    """

    def __init__(self, X: Any, preprocessor: Preprocessor) -> None:
        factors = preprocessor.factors
        centre = preprocessor.offset * factors
        self.rows = sparse.csr_array(
            (
                np.append(X.data * factors[X.indices], centre),
                np.append(X.indices, np.arange(len(centre))),
                np.append(X.indptr, X.nnz + len(centre)),
            )
        )

    def __len__(self) -> int:
        return self.rows.shape[0] - 1

    def centred(self, product: Tensor, bias: Tensor) -> Tensor:
        """Return a layer's output, from a product whose first rows are of `rows`."""
        return product[: len(self)] + (bias - product[len(self)])

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not functional.linear:
            return NotImplemented
        batch, weight, bias = args
        return batch.centred(_Product.apply(batch.rows, weight), bias)


def linear_beside(layer: nn.Linear, x: Any, others: Any) -> tuple[Tensor, Tensor]:
    """Return a layer's output on a batch, and its weight's product with CSR rows."""
    if not isinstance(x, SparseBatch):
        return layer(x), _Product.apply(others, layer.weight)
    product = _Product.apply(sparse.vstack([x.rows, others], "csr"), layer.weight)
    return x.centred(product, layer.bias), product[len(x) + 1 :]


class _Product(torch.autograd.Function):
    """CSR rows times a transposed weight, with its gradient written in one pass.

    Most of a step's time goes to passes over tensors of the weight's size, and torch's
    own backward would make several.
    """

    @staticmethod
    def forward(ctx: Any, rows: Any, weight: Tensor) -> Tensor:
        ctx.rows = rows
        return _times(rows, weight.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _times(ctx.rows.T.tocsr(), gradient.contiguous()).T


def multiplier(rows: Any, like: Tensor) -> Callable[[Tensor], Tensor]:
    """Return the product of CSR rows with a matrix of this device and dtype.

    As a bag of weighted embeddings, it is several times as fast as scipy's.
    """
    return partial(
        functional.embedding_bag,
        to_tensor(rows.indices, like.device, torch.int64),
        offsets=to_tensor(rows.indptr[:-1], like.device, torch.int64),
        mode="sum",
        per_sample_weights=to_tensor(rows.data, like.device, like.dtype),
    )


def _times(rows: Any, matrix: Tensor) -> Tensor:
    return multiplier(rows, matrix)(matrix.detach())


def lay_out_by_column(layer: nn.Module) -> None:
    """Store each column's weights side by side, as a sparse product reads them."""
    layer.weight.data = layer.weight.data.T.contiguous().T  # type: ignore
