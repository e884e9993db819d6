"""Running a fitted encoder, by chunks, without building it for each call."""

from collections.abc import Callable
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy import sparse
from torch import nn

from ._chunks import row_slices
from ._networks import Architecture, build_encoder, set_weights
from ._random import Random
from ._scaling import Scaling, apply_scaling

# How many times larger than an image its feature maps are taken to be.
_IMAGE_GROWTH = 8


class EncoderState(TypedDict):
    """A fitted encoder, as it is saved."""

    scaling: Scaling
    architecture: Architecture
    weights: dict[str, np.ndarray]


# Kept beside the estimators, so that predicting changes no attribute of theirs.
_BUILT: WeakKeyDictionary[Any, tuple[EncoderState, dict[torch.device, nn.Module]]] = (
    WeakKeyDictionary()
)


def restore_encoder(state: EncoderState, module: Any) -> nn.Sequential:
    """Build a new float32 network on the host with the weights of `state`."""
    with torch.inference_mode(False):
        network = build_encoder(state["architecture"], module, Random(0))
        set_weights(network, state["weights"])
    return network


def encode(
    owner: Any,
    state: EncoderState,
    module: Any,
    X: Any,
    device: torch.device,
    head: Callable[[np.ndarray], np.ndarray] | None = None,
) -> np.ndarray:
    """Return the float64 features of a validated X, each chunk put through `head`."""
    architecture, scaling = state["architecture"], state["scaling"]
    # In float32 a matrix product's rounding depends on the other rows of the batch.
    # Convolutions are many times slower in float64, and users' modules may refuse it.
    is_dense = architecture["kind"] in ("identity", "mlp")
    dtype = torch.float64 if is_dense else torch.float32

    built_from, networks = _BUILT.get(owner, (None, {}))
    if built_from is not state:
        networks = {}
        _BUILT[owner] = state, networks
    if device not in networks:
        networks[device] = restore_encoder(state, module).to(device, dtype).eval()

    width = architecture["n_inputs"] if sparse.issparse(X) else X.shape[1]
    width = max([width if is_dense else width * _IMAGE_GROWTH, *architecture["hidden"]])
    for rows in row_slices(X.shape[0], width):
        batch = torch.from_numpy(apply_scaling(X[rows], scaling)).to(device, dtype)
        with torch.no_grad():
            part = networks[device](batch).cpu().double().numpy()
        if head is not None:
            part = head(part)
        if rows.start == 0:
            output = np.empty((X.shape[0], *part.shape[1:]), dtype=part.dtype)
        output[rows] = part
    return output
