from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from .gpu.pretend import pretending

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _repeatable_draws():
    """Give each unseeded generator of a test the next seed, so that runs repeat."""
    seeds, new = count(1000), np.random.default_rng

    def default_rng(seed=None):
        return new(next(seeds) if seed is None else seed)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np.random, "default_rng", default_rng)
        yield


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets, which is not part of the repository."""
    if not DATA.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def dataset(data_dir):
    """A function from a data set's name to its arrays: X, y and any others."""
    return lambda name: dict(np.load(data_dir / f"{name}.npz"))


@pytest.fixture
def lazy_device():
    """The name of a device that is not the CPU and needs no GPU."""
    with pretending():
        yield "lazy"
