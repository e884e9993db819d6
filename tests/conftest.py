from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.overrides import TorchFunctionMode

from sklearn_rep.varpro._problem._problem import Problem

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
settings.load_profile("seeded")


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


@pytest.fixture(scope="session")
def _lazy_backend():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()


class _ScalarsKeepTheDtype(TorchFunctionMode):
    """Mend a fault of the lazy device, which no real one has.

    There, arithmetic between a float32 tensor without axes and a Python number gives
    float64 values that claim to be float32.
    """

    OPERATIONS = frozenset({"mul", "div", "truediv", "add", "sub", "clamp_min"})

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = getattr(func, "__name__", "").strip("_")
        if {name, name[1:]} & self.OPERATIONS and len(args) == 2:
            x, number = args
            is_number = isinstance(number, int | float) and torch.is_tensor(x)
            if is_number and x.device.type == "lazy" and x.is_floating_point():
                args = x, torch.tensor(number, dtype=x.dtype).to(x.device)
        return func(*args, **kwargs or {})


@pytest.fixture
def lazy_device(_lazy_backend, monkeypatch):
    """The name of a device that is not the CPU and needs no GPU."""
    hook = register_optimizer_step_post_hook(lambda *_: torch._lazy.mark_step())
    # VarPro has no optimiser to hook, and an uncut trace grows with every step.
    evaluate = Problem.evaluate
    monkeypatch.setattr(
        Problem,
        "evaluate",
        lambda *a, **k: torch._lazy.mark_step() or evaluate(*a, **k),
    )
    # Optimising each traced graph takes far longer than running it.
    with torch.jit.optimized_execution(False), _ScalarsKeepTheDtype():
        yield "lazy"
    hook.remove()
