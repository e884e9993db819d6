"""One fit on two ranks with GPUs. On a machine with one real GPU they share it."""

import pytest
import torch
from numpy.testing import assert_allclose

from ..contract.cases import assert_same
from ..contract.ranks import trained
from ..contract.test_data_parallel import run_ranks
from .ranks import MODEL, TIMEOUT


@pytest.mark.slow
def test_ranks_with_gpus_take_the_cpus_step_and_never_wait_for_ever(gpu, tmp_path):
    first, second = run_ranks(2, tmp_path, "tests.gpu.ranks", gpu)
    gradient = trained(MODEL)[0]
    assert_allclose(first["trained"][0], gradient, atol=2e-4 * abs(gradient).max())
    assert_same(second["trained"][1], first["trained"][1], 1e-5)
    if gpu == "lazy":
        assert first["gpu"].type == "lazy"
        assert first["reads"][0] == first["reads"][1] > 0  # for three times the steps
    elif torch.cuda.device_count() > 1:
        assert [rank["gpu"].index for rank in (first, second)] == [0, 1]
    else:
        assert first["gpu"] is None
    assert "disk is full" in second["failure"]
    assert "has lost another rank" in first["failure"]
    assert f"not answered within {TIMEOUT}" in first["hang"]
    assert TIMEOUT.seconds <= first["seconds"] < 5 * TIMEOUT.seconds
