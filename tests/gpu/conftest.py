"""Tests that take `gpu` run on the pretend device, and with --gpu on a real one."""

import warnings

import pytest
import torch

from sklearn_rep._core._estimator import _base
from sklearn_rep._core._network import _precision

from .pretend import pretending


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run on CUDA, and never skip")


def is_real(config):
    return config.getoption("--gpu", False)


def pytest_configure(config):
    if is_real(config) and not torch.cuda.is_available():
        raise pytest.UsageError(f"torch {torch.__version__} sees no CUDA GPU.")


def pytest_collection_modifyitems(config, items):
    if is_real(config):
        devices = {"gpu", "mixing_device"}
        items[:] = [i for i in items if devices & set(getattr(i, "fixturenames", ()))]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if is_real(item.config) and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"No test may skip with --gpu: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _short_training_warns():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


@pytest.fixture
def gpu(request):
    """The name of a device to compare with the CPU."""
    if not is_real(request.config):
        with pretending():
            yield "lazy"
        return
    # By default cuDNN rounds a convolution's inputs to TF32, which has 3 digits.
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield "cuda:0"


@pytest.fixture
def mixing_device(request, monkeypatch):
    """A device for mixed precision. torch has no autocast for the pretend one."""
    if is_real(request.config):
        return "cuda:0"
    for module in (_precision, _base):
        monkeypatch.setattr(module, "has_bfloat16", lambda device: True)
    return "cpu"
