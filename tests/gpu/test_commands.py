"""`make test-gpu` and `make bench-gpu`, on a machine without a GPU."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from . import conftest
from .pretend import pretending

ROOT = Path(__file__).parents[2]
WITH_GPU = SimpleNamespace(getoption=lambda *_: True)


def test_the_tests_fail_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(pytest.UsageError, match="sees no CUDA GPU"):
        conftest.pytest_configure(WITH_GPU)


def test_a_skip_on_a_gpu_is_a_failure():
    report = pytest.TestReport("", ("", 0, ""), {}, "skipped", "no data", "call")
    hook = conftest.pytest_runtest_makereport(SimpleNamespace(config=WITH_GPU))
    next(hook)
    with pytest.raises(StopIteration):
        hook.send(report)
    assert report.failed


@pytest.mark.slow
def test_the_benchmark_fails_without_a_gpu():
    result = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu"],
        cwd=ROOT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "sees no CUDA GPU" in result.stderr


@pytest.mark.slow
def test_the_benchmark_compares_both_devices_and_fails_if_they_differ():
    gpu = pytest.importorskip("benchmarks.gpu")
    with pretending() as card:
        row = gpu.compare("map", gpu.curves(50), "lazy")
        assert card.n_reads
        assert row["GPU score"] == pytest.approx(row["CPU score"])
        assert row["CPU score"] > 0.9
        with pytest.raises(SystemExit, match="differ"):
            gpu.report([row | {"GPU score": 0.5}])
