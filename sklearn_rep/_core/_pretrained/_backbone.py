"""A fitted pretrained model: its files, the format of its inputs, and its features."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from .._data._chunks import most_rows
from .._memory import chunk_size, in_parts
from .._network._precision import mixing
from .._tensors import to_arrays
from ._files import Files
from ._inputs import Format
from ._loading import load
from ._networks import Network

# So many inputs are prepared and sorted by length at a time.
_CHUNK_ROWS = 4096
# Work counts as long after so many seconds.
_PROGRESS_DELAY = 10
# The features of the latest calls are kept up to this size. A call is kept whole, as
# rounding depends on the batch, and a result must not depend on what ran before.
_KEPT_BYTES = 2**28
_KEPT: OrderedDict[tuple[str, str, torch.device, bool], np.ndarray] = OrderedDict()
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Backbone:
    """A model on a device. `verbose` is True, False, or "auto" for long work."""

    files: Files
    layout: Format
    device: torch.device
    verbose: bool | str
    is_mixed: bool = False  # whether mixed precision is asked for

    @property
    def network(self) -> Network:
        return load(self.files, self.layout.input_shape is not None, self.device)

    def progress(self, what: str, total: int, unit: str) -> tqdm:
        """Return a progress bar."""
        delay = _PROGRESS_DELAY if self.verbose == "auto" else 0
        hidden = not self.verbose
        return tqdm(desc=what, total=total, unit=unit, delay=delay, disable=hidden)

    def features(self, X: Any) -> np.ndarray:
        """Return the float32 features of checked inputs."""
        key = (
            self.files.state["digest"],
            self.layout.digest(X),
            self.device,
            self.is_mixed,
        )
        with _LOCK:
            features = _KEPT.pop(key, None)
        if features is None:
            features = self._computed(X)
        if features.nbytes > _KEPT_BYTES:
            return features
        with _LOCK:
            _KEPT[key] = features
            while sum(kept.nbytes for kept in _KEPT.values()) > _KEPT_BYTES:
                _KEPT.popitem(last=False)
        return features.copy()

    @torch.no_grad()
    def _computed(self, X: Any) -> np.ndarray:
        """Run the network. A text that repeats is run once."""
        network = self.network
        same: Any = slice(None)
        size = _CHUNK_ROWS
        if self.layout.kind == "text":
            X, same = np.unique(X, return_inverse=True)
        else:
            size = min(size, most_rows(X.shape[1]))
        growth = chunk_size(1, self.device)
        bar = self.progress(self.files.name, X.shape[0], self.layout.kind)

        def of_chunk(rows: slice) -> np.ndarray:
            found = []
            bar.update(rows.start - bar.n)  # A chunk may be tried again, halved.
            for places, part in network.parts(X[rows], self.layout, growth):
                found.append((places, part))
                bar.update(len(places))
            order, parts = zip(*found, strict=True)
            return np.vstack(to_arrays(*parts))[np.concatenate(order).argsort()]

        features = None
        with bar, mixing(self.device, self.is_mixed):
            for rows, part in in_parts(of_chunk, X.shape[0], size):
                if features is None:
                    features = np.empty((X.shape[0], part.shape[1]), np.float32)
                features[rows] = part
        assert features is not None
        return features[same]
