"""The processes that share one fit, and the one operation that they do together."""

import socket
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

_CURRENT: ContextVar["Team | None"] = ContextVar("team", default=None)
_N_COMPARED = 8  # Every check sends as many numbers, so that any two can meet.
_DEVICE_BACKEND = "nccl"


class Team:
    """The ranks of the default process group, with connections of their own.

    A rank that fails closes those. The others then raise, where they would wait. One
    that hangs is waited for no longer than the default group's timeout.
    """

    def __init__(self) -> None:
        self.rank = distributed.get_rank()
        self.size = distributed.get_world_size()
        self._timeout = _default_timeout()
        self._group = distributed.new_group(backend="gloo", timeout=self._timeout)
        self._gpu: torch.device | None = None  # if the ranks' GPUs are connected
        self._gpu_group: Any = None
        # The last message of each of gloo's two threads outlives the group. A thread
        # that freed one would need the GIL, which the closing group holds as it waits.
        self._messages: deque[Any] = deque(maxlen=2)
        fresh = np.random.default_rng().integers(2**53) * (self.rank == 0)
        # What stands in for ``random_state=None``.
        self.seeds = np.random.default_rng(int(self.sum(torch.tensor(fresh).cpu())))

    def connect(self, device: torch.device) -> None:
        """Let NCCL add up this device's tensors, if each rank has a GPU of its own."""
        names = self._gathered([_name_of_gpu(device)])[:, 0]
        are_apart = bool(names.all()) and len(names.unique()) == self.size
        self._gpu = device if are_apart else None
        if are_apart and self._gpu_group is None:
            self._gpu_group = distributed.new_group(
                backend=_DEVICE_BACKEND, timeout=self._timeout
            )

    def sum(self, values: Tensor) -> Tensor:
        """Return the sum of a tensor over the ranks."""
        total = values.detach().clone(memory_format=torch.contiguous_format)
        if self._gpu is None or total.device.type != self._gpu.type:
            return self._summed_on_host(total.cpu()).to(total.device)
        # NCCL cannot tell that a rank has left, so the hosts first find all present.
        self._summed_on_host(torch.zeros(1, device="cpu"))
        distributed.all_reduce(total, group=self._gpu_group)
        return total

    def _summed_on_host(self, total: Tensor) -> Tensor:
        if self._group is None:
            raise RuntimeError(
                "A fit has failed in this data_parallel context, so it cannot run "
                "another. Enter a new context on all ranks."
            )
        try:
            self._messages.append(
                distributed.all_reduce(total, group=self._group, async_op=True)
            )
            self._messages[-1].wait()
            return total
        except RuntimeError as error:
            # Its traceback would keep the connections open, and a third rank waiting.
            reason = str(error)
        raise RuntimeError(
            f"Rank {self.rank} has lost another rank of data_parallel, which has "
            f"failed, left, or not answered within {self._timeout}. See that rank's "
            f"error. ({reason})"
        )

    def _gathered(self, values: Sequence[float]) -> Tensor:
        """Return a row for each rank, which starts with its few numbers."""
        table = torch.zeros(self.size, _N_COMPARED, dtype=torch.float64, device="cpu")
        table[self.rank, : len(values)] = table.new_tensor(values)
        return self.sum(table)

    def require_equal(self, what: str, values: Sequence[float], rtol: float) -> None:
        """Raise on all ranks unless they all hold these few numbers."""
        table = self._gathered(values)
        if not torch.allclose(table, table[:1], rtol, atol=rtol, equal_nan=True):
            raise ValueError(
                f"The ranks of data_parallel differ in {what}. All must make the same "
                "calls, with the same parameters, and with all of X and y."
            )

    def leave(self) -> None:
        """Close the connections."""
        if self._group is not None:
            distributed.destroy_process_group(self._group)
            self._group = None
            self._messages.clear()
        if self._gpu_group is not None:
            distributed.destroy_process_group(self._gpu_group)
            self._gpu_group = None


def _default_timeout() -> timedelta:
    """Return the default group's timeout, which a new group does not inherit."""
    world: Any = distributed.group.WORLD
    backend = world._get_backend(world._device_types[0])
    options = getattr(backend, "options", None)  # MPI has none.
    return distributed.default_pg_timeout if options is None else options._timeout


def _name_of_gpu(device: torch.device) -> int:
    """Return a number for a GPU that NCCL can use, the same in any process, or 0."""
    if device.type != "cuda" or not distributed.is_nccl_available():
        return 0
    card = torch.cuda.get_device_properties(device).uuid
    return 1 + zlib.crc32(f"{socket.gethostname()} {card}".encode())


def current_team() -> Team | None:
    """Return the team of the `data_parallel` context that this thread is in, if any."""
    return _CURRENT.get()


@contextmanager
def data_parallel() -> Iterator[None]:
    """Share each fit of a network among the processes of ``torchrun``.

    All ranks call `fit` with the same parameters, X and y. Each runs the encoder on its
    part of every batch, and all end with the same model. Losses and batch
    normalisation see the whole batch, so a step is the one that a single process
    takes. If a rank fails inside the context, the others raise; if it hangs, they do
    so after the process group's timeout. Each rank takes the GPU of its local rank.

    Raises
    ------
    RuntimeError
        If ``torch.distributed.init_process_group`` has not been called.

    Examples
    --------
    In a script for ``torchrun --nproc-per-node 2``, leave out `store`, `rank` and
    `world_size`.

    >>> from sklearn.datasets import load_digits
    >>> from sklearn_rep import PMHRobustClassifier, data_parallel
    >>> from torch import distributed
    >>> store = distributed.HashStore()
    >>> distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    >>> with data_parallel():
    ...     model = PMHRobustClassifier(max_epochs=2).fit(*load_digits(return_X_y=True))
    >>> distributed.destroy_process_group()
    """
    if not (distributed.is_available() and distributed.is_initialized()):
        raise RuntimeError(
            "data_parallel needs a process group. Start the script with torchrun, and "
            "call torch.distributed.init_process_group('gloo') first."
        )
    if current_team() is not None or distributed.get_world_size() == 1:
        yield
        return
    team = Team()
    token: Any = _CURRENT.set(team)
    try:
        yield
        if team._group is not None:
            team.require_equal("their number of fits", [], rtol=0)
    finally:
        _CURRENT.reset(token)
        team.leave()


def agreed(value: Tensor) -> float:
    """Return the first rank's number, or rounding could make the ranks decide apart."""
    if team := current_team():
        value = team.sum(value if team.rank == 0 else torch.zeros_like(value))
    return float(value)
