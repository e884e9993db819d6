"""Running a fitted network, by chunks, without building it for each call."""

from collections.abc import Callable
from typing import Any, TypedDict, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn

from .._data._chunks import CHUNK_CELLS, by_chunks, stored_width
from .._data._preprocessor import Preprocessor
from .._data._rows import Rows
from .._data._sparse import WIDE, SparseBatch, lay_out_by_column, stays_sparse
from .._memory import chunk_size, in_parts
from .._random import Random
from .._tensors import sent, to_numpy, to_tensor
from ._building import Architecture, build_encoder, set_weights
from ._frozen import Frozen
from ._layers import evaluating

Built = TypeVar("Built")

# How many times larger than an image its feature maps are taken to be.
_IMAGE_GROWTH = 8
# Large images still go so many at a time, within so many values: 32 of 224 x 224 take
# about 0.3 GB in a ResNet-18.
_IMAGE_BATCH = 32
_IMAGE_BATCH_CELLS = 5_000_000

# Kept beside the estimators, so that predicting changes no attribute of theirs.
_BUILT: WeakKeyDictionary[Any, tuple[Any, dict[torch.device, Any]]] = (
    WeakKeyDictionary()
)


class EncoderState(TypedDict):
    """A fitted encoder, as it is saved."""

    scaling: dict[str, Any]  # the state of its Preprocessor
    architecture: Architecture
    module: Frozen | None  # the user's, as it was in `fit`
    weights: dict[str, np.ndarray]


def built_once(
    owner: Any, state: Any, device: torch.device, build: Callable[[], Built]
) -> Built:
    """Return `build()`, which is kept for as long as `owner` has this very `state`."""
    built_from, networks = _BUILT.get(owner, (None, {}))
    if built_from is not state:
        networks = {}
        _BUILT[owner] = state, networks
    if device not in networks:
        with torch.inference_mode(False):
            networks[device] = build()
    return networks[device]


def restore_encoder(state: EncoderState) -> nn.Sequential:
    """Build a new float32 network on the host with the weights of `state`."""
    with torch.inference_mode(False):
        module = None if state["module"] is None else state["module"].thaw()
        network = build_encoder(state["architecture"], module, Random(0))
        set_weights(network, state["weights"])
    return network


def batch_rows(width: int) -> int:
    """Return how many rows a "cnn" or a module is given at a time, outside training."""
    few = min(_IMAGE_BATCH, _IMAGE_BATCH_CELLS // width)
    return max(CHUNK_CELLS // (_IMAGE_GROWTH * width), few, 1)


def encode(
    owner: Any,
    state: EncoderState,
    X: Any,
    device: torch.device,
    head: Callable[[np.ndarray], np.ndarray] | None = None,
    dtype: Any = None,
) -> np.ndarray:
    """Return the features of a validated X, each float64 chunk put through `head`."""
    architecture = state["architecture"]
    preprocessor = Preprocessor(**state["scaling"])
    # In float32 a matrix product's rounding depends on the other rows of the batch.
    # Convolutions and most GPUs are many times slower in float64, and users' modules
    # may refuse it.
    is_dense = architecture["kind"] in ("identity", "mlp")
    precision = torch.float64 if is_dense and device.type == "cpu" else torch.float32
    has_layer = architecture["kind"] == "mlp" and bool(state["weights"])
    has_layer = has_layer and not architecture.get("units")

    def build() -> nn.Module:
        network = restore_encoder(state).to(device, precision).eval()
        if has_layer and preprocessor.width >= WIDE:
            lay_out_by_column(network[0])
        return network

    network = built_once(owner, state, device, build)
    is_sparse = has_layer and stays_sparse(X, preprocessor)

    def features(rows: Any) -> np.ndarray:
        batch: Any
        if is_sparse:
            batch = SparseBatch(rows, preprocessor)
        else:
            batch = sent(torch.from_numpy(preprocessor(rows)), device, precision)
        with torch.no_grad():
            part = network(batch).cpu().double().numpy()
        return part if head is None else head(part)

    width = stored_width(X) if is_sparse else preprocessor.cells_per_row(X)
    if not is_dense:
        width = architecture.get("placement", {}).get("width", width)
        width = CHUNK_CELLS // batch_rows(width)
    hidden = architecture.get("members", 1) * max(architecture["hidden"], default=0)
    width = max(width, hidden, architecture.get("embedded", 0))
    return by_chunks(features, X, width, dtype, device)


@torch.no_grad()
def outputs_of(network: nn.Module, rows: Rows, index: np.ndarray) -> np.ndarray:
    """Return what a network in evaluation mode gives some training rows."""

    def outputs(part: slice) -> np.ndarray:
        return to_numpy(network(rows[to_tensor(index[part], dtype=torch.int64)]))

    with evaluating(network.to(rows.device)):
        size = chunk_size(batch_rows(rows.width), rows.device)
        return np.vstack([part for _, part in in_parts(outputs, len(index), size)])
