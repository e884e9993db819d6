"""Private random generators."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor

from ._team import current_team
from ._tensors import CPU, sent

_GLOBAL_GENERATOR_LOCK = threading.RLock()


class Random:
    """The source of every random draw of one fit.

    Draws are made on the host, so a seed means the same numbers on every device.
    Values arrive on `device`. Row indices stay on the host, where they can address
    a memory map without a wait for the device.

    `stream` tells apart the calls that continue one fit from one `random_state`.
    """

    def __init__(
        self, random_state: Any, device: torch.device = CPU, stream: int = 0
    ) -> None:
        # check_random_state(None) would advance numpy's global generator.
        entropy = None
        if random_state is None and (team := current_team()):
            random_state = int(team.seeds.integers(2**31 - 1))
        if random_state is not None:
            entropy = [check_random_state(random_state).randint(2**31 - 1), stream]
        self.device = device
        self.numpy = np.random.default_rng(entropy)
        self.torch = torch.Generator().manual_seed(self.seed())

    def seed(self) -> int:
        """Draw a seed, such as the `random_state` of an inner estimator."""
        return int(self.numpy.integers(2**31 - 1))

    def normal(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Draw standard normal values, on the device."""
        values = torch.randn(shape, generator=self.torch, dtype=dtype, device=CPU)
        return sent(values, self.device)

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """Draw values in [0, 1), on the device."""
        values = torch.rand(shape, generator=self.torch, dtype=dtype, device=CPU)
        return sent(values, self.device)

    def indices(self, high: int, *shape: int) -> Tensor:
        """Draw integers in [0, high), on the host."""
        return torch.randint(high, shape, generator=self.torch, device=CPU)

    def permutation(self, n: int) -> Tensor:
        """Draw an order of `n` rows, on the host."""
        return torch.randperm(n, generator=self.torch, device=CPU)

    def subset(self, n: int, size: int) -> np.ndarray:
        """Draw at most `size` of `n` rows without replacement, in ascending order."""
        if n <= size:
            return np.arange(n)
        return np.sort(self.numpy.choice(n, size, replace=False))

    @contextmanager
    def replaying(self, seed: int) -> Iterator[None]:
        """Make the draws of this seed, and then go on as if none had been made."""
        own, other = (self.numpy, self.torch), Random(seed)
        self.numpy, self.torch = other.numpy, other.torch
        try:
            yield
        finally:
            self.numpy, self.torch = own

    @contextmanager
    def as_global(self, rank: int = 0) -> Iterator[None]:
        """Seed torch's global generator for a user's module, and restore it after.

        Dropout and lazy layers accept no private generator. The lock keeps fits in
        other threads from drawing in between. Each `rank` gets other draws.
        """
        kind = "mps" if self.device.type == "mps" else "cuda"
        gpus = [self.device] if self.device.type == kind else []
        seed = self.seed() + rank
        with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(gpus, device_type=kind):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                state = torch.Generator(gpu).manual_seed(seed).get_state()
                getattr(torch, kind).set_rng_state(state, gpu)
            yield
