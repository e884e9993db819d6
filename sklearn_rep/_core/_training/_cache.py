"""The output of an encoder's frozen first layers, computed once for each row."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._memory import resident_bytes
from .._network._layers import evaluating, flat_layers
from .._network._sharing import shared
from .._random import Random
from .._tensors import in_float64, sent

# Rows that find no room in this, or in a GPU's share, are computed each time.
MAX_CACHE_BYTES = 2**30
_PROBED_ROWS = 8
# Of the largest value. Half precision, and a GPU's convolutions, have three digits.
_PROBE_TOLERANCE = 1e-2

Inputs = Callable[[Tensor], Any]


class CachingEncoder:
    """A function from row indices to ``encoder(inputs(index))``, shared among ranks.

    Any `anchors` are inputs that follow every batch. `may_cache` must be false if a
    row's input differs from call to call.
    """

    def __init__(
        self,
        encoder: nn.Module,
        inputs: Inputs,
        n_rows: int,
        *,
        may_cache: bool = True,
    ) -> None:
        self.encoder = encoder
        self.inputs = inputs
        self.n_rows = n_rows
        self.may_cache = may_cache
        self._cache: _Cache | None = None
        self._n_frozen = 0

    def __call__(self, index: Tensor, anchors: Tensor | None = None) -> Tensor:
        if self._cache is not None:
            hidden = self._cache.outputs(index, anchors)
            if hidden is not None:
                return shared(self._cache.rest, hidden)
            self._cache = None
        x = self.inputs(index)
        return shared(self.encoder, x if anchors is None else torch.cat([x, anchors]))

    @contextmanager
    def caching(self, device: torch.device) -> Iterator[None]:
        """Cache the first layers that are frozen now, in the modes that they are in.

        Inside another such context, the cache stays if those layers are the same.
        """
        layers = list(flat_layers(self.encoder))
        frozen = _leading_frozen(layers) if self.may_cache else []
        if len(frozen) != self._n_frozen:
            self._cache, self._n_frozen = None, len(frozen)
        if self._cache is None and _has_parameters(frozen):
            index = torch.arange(_PROBED_ROWS) * self.n_rows // _PROBED_ROWS
            with Random(0, device).as_global():  # The probe must not use up a draw.
                depth, sample = _probe(frozen, self.inputs, index, device)
            if _has_parameters(layers[:depth]):
                self._cache = _Cache(layers, depth, self.inputs, self.n_rows, sample)
        try:
            yield
        finally:
            self._cache = None


class _Cache:
    """The output of the first `depth` layers, for each row since its first batch."""

    def __init__(
        self,
        layers: list[nn.Module],
        depth: int,
        inputs: Inputs,
        n_rows: int,
        sample: Tensor,
    ) -> None:
        self.frozen = nn.Sequential(*layers[:depth])
        self.rest = nn.Sequential(*layers[depth:])
        self.inputs = inputs
        tensors = [*self.frozen.parameters(), *self.frozen.buffers()]
        self.versions = [(tensor, tensor._version) for tensor in tensors]
        row_bytes = sample[0].numel() * sample.element_size()
        room = resident_bytes(MAX_CACHE_BYTES, sample.device)
        capacity = int(np.clip(room // max(row_bytes, 1), 1, n_rows))
        self.values = sample.new_empty(capacity, *sample.shape[1:])
        self.positions = np.full(n_rows, -1)
        self.n_stored = 0
        self.of_anchors: Tensor | None = None

    @torch.no_grad()
    def outputs(self, index: Tensor, anchors: Tensor | None) -> Tensor | None:
        """Return the output for some rows, or None if the cache no longer holds.

        A callback may have unfrozen or set a weight, or a layer may pad to its batch.
        """
        if any(t.requires_grad or t._version != then for t, then in self.versions):
            return None
        rows = index.numpy()
        positions = self.positions[rows]
        hidden = self.values.index_select(0, self._placed(positions.clip(min=0)))
        if len(missing := np.flatnonzero(positions < 0)):
            new, inverse = np.unique(rows[missing], return_inverse=True)
            computed = shared(self.frozen, self.inputs(torch.from_numpy(new)))
            if computed.shape[1:] != hidden.shape[1:]:
                return None
            self._store(new, computed)
            computed = computed.index_select(0, self._placed(inverse))
            hidden.index_copy_(0, self._placed(missing), computed)
        if anchors is None:
            return hidden
        if self.of_anchors is None:
            self.of_anchors = shared(self.frozen, anchors.clone())
        return torch.cat([hidden, self.of_anchors])

    def _store(self, rows: np.ndarray, outputs: Tensor) -> None:
        start = self.n_stored
        self.n_stored = min(start + len(rows), len(self.values))
        n_kept = self.n_stored - start
        self.values[start : self.n_stored] = outputs[:n_kept]
        self.positions[rows[:n_kept]] = np.arange(start, self.n_stored)

    def _placed(self, index: np.ndarray) -> Tensor:
        return sent(torch.from_numpy(index), self.values.device)


def _leading_frozen(layers: list[nn.Module]) -> list[nn.Module]:
    trains = [any(p.requires_grad for p in layer.parameters()) for layer in layers]
    return layers[: [*trains, True].index(True)]


def _has_parameters(layers: list[nn.Module]) -> bool:
    return any(True for layer in layers for _ in layer.parameters())


@torch.no_grad()
def _probe(
    layers: list[nn.Module], inputs: Inputs, index: Tensor, device: torch.device
) -> tuple[int, Any]:
    """Return how many layers are a fixed function of a row, and a sample of its output.

    Such layers draw no random numbers and change no buffer. They give a row the same
    output in evaluation mode, and among other rows. A type cannot tell that of a
    user's layer, so each is tried.
    """
    whole, half = inputs(index), inputs(index[::2])
    found = 0, None
    for depth, layer in enumerate(layers, 1):
        before = [t.clone() for t in _changeable(layer, device)]
        whole = layer(whole)
        after = _changeable(layer, device)
        if not all(map(torch.equal, before, after)):
            for tensor, values in zip(after, before, strict=True):
                tensor.copy_(values)
            break
        with evaluating(layer):
            half = layer(half)
        is_by_row = _is_dense(whole) and whole.shape[:1] == index.shape
        if is_by_row and _are_close(whole[::2], half):
            found = depth, whole.clone()
    return found


def _changeable(layer: nn.Module, device: torch.device) -> list[Tensor]:
    """Return a layer's buffers, and copies of the states of torch's generators."""
    generators = [torch.get_rng_state()]
    if device.type in ("cuda", "mps"):
        generators.append(getattr(torch, device.type).get_rng_state(device))
    return [*filter(_is_dense, layer.buffers()), *generators]


def _is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided


def _are_close(first: Tensor, second: Tensor) -> bool:
    if first.shape != second.shape:
        return False
    first, second = in_float64(first), in_float64(second)
    return bool((first - second).abs().max() <= _PROBE_TOLERANCE * first.abs().max())
