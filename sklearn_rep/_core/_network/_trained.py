"""Whether a user's module has been trained, and in what units it takes its input."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._data._chunks import as_float64
from .._data._moments import effective_rank
from .._data._preprocessor import Preprocessor
from .._random import Random
from .._tensors import to_numpy, to_tensor
from ._building import adopt_module, build_encoder

# So many weight matrices are tested, each on a corner of at most this side.
_MATRICES, _SIDE = 16, 192
_SHUFFLES = 30
# Chance gives a structure of about one deviation, and training gives tens or hundreds.
_DEVIATIONS = 6
# Input on a scale that a network has never seen leaves its features far fewer
# directions. A smaller loss than this factor may be the training's own doing.
_COLLAPSE = 1.8
_SAMPLE_ROWS = 48


def are_trained(parameters: Iterable[Tensor]) -> bool:
    """Tell whether at least half of the weight matrices have learned something.

    A new layer's weights are independent draws, or orthogonal. Training correlates its
    rows, which shows against shuffles of the same weights.
    """
    dense = [p for p in parameters if not (nn.parameter.is_lazy(p) or p.is_meta)]
    matrices = [p.flatten(1) for p in dense if p.ndim > 1 and not p.is_sparse]
    matrices = [m[:_SIDE, :_SIDE] for m in matrices if min(m.shape) > 1]
    tested = matrices[:: len(matrices) // _MATRICES + 1]
    found = [_has_structure(to_numpy(m.float()).astype(np.float64)) for m in tested]
    return bool(found) and 2 * sum(found) >= len(found)


def _has_structure(weight: np.ndarray) -> bool:
    rng = Random(0).numpy
    shuffles = (rng.permutation(weight.ravel()) for _ in range(_SHUFFLES))
    own, *null = (
        np.square(w.reshape(weight.shape) @ w.reshape(weight.shape).T).sum()
        for w in (weight, *shuffles)
    )
    return bool(own > np.mean(null) * (1 + 1e-9) + _DEVIATIONS * np.std(null))


def would_lose_by_training(module: nn.Module) -> bool:
    """Tell whether the layers that may change have been trained, or else the rest."""
    trainable = [p for p in module.parameters() if p.requires_grad]
    return are_trained(trainable or module.parameters())


@torch.no_grad()
def takes_rows_as_given(module: nn.Module, asked: dict[str, Any], X: Any) -> bool:
    """Tell whether a trained module does without the scaling of its input.

    `asked` is the part of its `Architecture` that parameters decide.
    """
    random = Random(0)
    rows = np.nan_to_num(as_float64(X[random.subset(X.shape[0], _SAMPLE_ROWS)]))
    bare: Any = asked | {"n_inputs": X.shape[1], "module_width": None}
    module = adopt_module(module, bare, random)[0]
    network = build_encoder(bare, module, random).eval()
    with random.as_global():
        given, scaled = (
            _directions(network(to_tensor(values)))
            for values in (rows, Preprocessor.fit(rows)(rows))
        )
    return _COLLAPSE * given >= scaled


def _directions(features: Tensor) -> float:
    """Return the exponential of the entropy of the variances along the axes."""
    centred = to_numpy((features - features.mean(dim=0)).double())
    if not (np.isfinite(centred).all() and centred.any()):
        return 0.0
    return effective_rank(np.linalg.svd(centred, compute_uv=False) ** 2)


def hold_statistics(module: nn.Module) -> None:
    """Freeze the normalisations with running statistics, which then keep those."""
    for layer in module.modules():
        if getattr(layer, "track_running_stats", False):
            layer.requires_grad_(False)
