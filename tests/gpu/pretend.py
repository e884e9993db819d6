"""A pretend GPU, which computes on the CPU and keeps the rules of a real one.

Its tensors have the device type "lazy", the only one that a CPU build of torch lets
autograd run on. They refuse to meet tensors of the host, and to become arrays. The
device counts what would make a GPU slow, and can lack memory or float64.
"""

import weakref
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

DEVICE = torch.device("lazy", 0)

# On CUDA these check a status, or find the size of their result, on the host.
_WAITING = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select"),
    *("bincount", "_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"),
    *("_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_pinv"),
    *("cholesky_inverse", "linalg_lstsq"),
}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


@dataclass
class Card:
    """What the device can do, and what it has been asked to do."""

    memory: int | None = None  # in bytes. None is not counted, and reported as 16 GB.
    reported: int | None = None  # the memory that it claims to have, if that differs
    max_batch: int = 65_535  # of matrices in one call of a factorisation
    has_float64: bool = True

    n_reads: int = 0  # the times that the host has waited for a result
    n_values_read: int = 0  # in whole tensors
    n_blocking_copies: int = 0  # to the device, which wait for all earlier work too
    n_looped: int = 0  # the matrices given to QR, which CUDA takes one at a time
    n_refusals: int = 0  # for lack of memory
    used: int = 0

    def __post_init__(self):
        self.dtypes = set()  # of the products of matrices, and of convolutions
        self.operations = set()
        self._storages = set()

    def run(self, operation, args, kwargs):
        name, own, foreign = operation.overloadpacket.__name__, [], []
        plain = _unwrapped(args, own, foreign)
        options = {k: _unwrapped(value, own, foreign) for k, value in kwargs.items()}
        target = kwargs.get("device")
        stays = bool(own) if target is None else target.type == DEVICE.type
        if not (own or stays):
            return operation(*args, **kwargs)
        if target is not None:
            options["device"] = torch.device("cpu")
        self._check(name, args, kwargs, own, foreign, stays)
        result = operation(*plain, **options)
        if not stays or (name == "copy_" and not isinstance(args[0], OnCard)):
            return result
        if torch.Tag.inplace_view in operation.tags or "out" in kwargs:
            return return_and_correct_aliasing(operation, args, kwargs, OnCard(result))
        return (
            args[0] if name.endswith("_") and result is not None else self._of(result)
        )

    def _check(self, name, args, kwargs, own, foreign, stays):
        if stays:
            self.operations.add(name)
        if name in ("_to_copy", "copy_"):
            is_upload = isinstance(args[0], OnCard) if name == "copy_" else stays
            source = args[name == "copy_"]
            is_async = kwargs.get("non_blocking") or (len(args) > 2 and args[2])
            if not is_upload:
                self.n_reads += 1
                self.n_values_read += source.numel()
                self._require_dtype(kwargs.get("dtype", source.dtype))
            elif not isinstance(source, OnCard):
                self.n_blocking_copies += not is_async
        elif name in _INDEXING and isinstance(args[0], OnCard):
            self.n_blocking_copies += len(foreign)
            self.n_reads += any(
                isinstance(index, OnCard) and index.dtype == torch.bool
                for index in args[1]
            )
        elif own and foreign:
            raise RuntimeError(f"Expected all tensors to be on the same device: {name}")
        self.n_reads += name in _WAITING
        if name in ("mm", "addmm", "convolution"):
            self.dtypes.add(own[0].dtype)
        if "linalg" in name or "cholesky" in name:
            n_matrices = max(t.shape[:-2].numel() for t in own)
            if n_matrices > self.max_batch and "norm" not in name:
                raise RuntimeError(f"{name} got a batch of {n_matrices} matrices.")
            self.n_looped += n_matrices * (name == "linalg_qr")

    def _require_dtype(self, dtype):
        if dtype == torch.float64 and not self.has_float64:
            raise TypeError("Cannot convert a tensor of the pretend GPU to float64.")

    def _of(self, result):
        if isinstance(result, list | tuple):
            return type(result)(map(self._of, result))
        if not isinstance(result, torch.Tensor):
            return result
        self._require_dtype(result.dtype)
        if self.memory is not None:
            self._allocate(result.untyped_storage())
        return OnCard(result)

    def _allocate(self, storage):
        key, size = storage.data_ptr(), storage.nbytes()
        if key in self._storages:
            return
        if self.used + size > self.memory:
            self.n_refusals += 1
            raise torch.OutOfMemoryError("The pretend GPU is out of memory.")
        self._storages.add(key)
        self.used += size
        weakref.finalize(storage, self._free, key, size)

    def _free(self, key, size):
        self._storages.discard(key)
        self.used -= size

    def as_module(self):
        """Return what stands in for `torch.cuda`."""

        def mem_get_info(device):
            total = self.reported or self.memory or 2**34
            return total - self.used, total

        return SimpleNamespace(
            mem_get_info=mem_get_info,
            memory_reserved=lambda device: self.used,
            memory_allocated=lambda device: self.used,
        )


def _unwrapped(value, own, foreign):
    """Return plain tensors, and list those of the device and of the host."""
    if isinstance(value, OnCard):
        own.append(value)
        return value.values_
    if isinstance(value, list | tuple):
        return [_unwrapped(each, own, foreign) for each in value]
    if isinstance(value, torch.Tensor) and value.ndim:
        foreign.append(value)
    return value


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(False):
            return torch.Tensor._make_wrapper_subclass(
                cls,
                values.shape,
                values.stride(),
                values.storage_offset(),
                dtype=values.dtype,
                device=DEVICE,
            )

    def __init__(self, values):
        self.values_ = values

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return Card().run(operation, args, kwargs or {})

    @property
    def data(self):
        return self.detach()

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.values_ = other.values_

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert lazy:0 device type tensor to numpy.")
        return self.detach().cpu().numpy()

    def untyped_storage(self):  # safetensors looks for weights that share one.
        return self.values_.untyped_storage()

    def data_ptr(self):
        return self.values_.data_ptr()

    def tolist(self):
        return self.detach().cpu().tolist()

    def __repr__(self):
        return f"OnCard({self.values_})"


class _Running(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    @classmethod
    def _should_skip_dynamo(cls):  # Importing the compiler takes seconds.
        return False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return self.card.run(operation, args, kwargs or {})


@cache
def _register_device_type():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()


@contextmanager
def pretending(**abilities):
    """Make "lazy" the name of a `Card`, in this thread."""
    _register_device_type()
    card = Card(**abilities)
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setitem(vars(torch), DEVICE.type, card.as_module())
        # Or `torch.tensor(..., device=...)` would go past the mode.
        torch._C._set_only_lift_cpu_tensors(True)
        stack.callback(torch._C._set_only_lift_cpu_tensors, False)
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(_Running(card))
        yield card
