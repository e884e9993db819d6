import pytest

from sklearn_rep.varpro._linear import QRSolution
from sklearn_rep.varpro._pipeline._base import Pipeline


@pytest.fixture
def use_qr(monkeypatch):
    """A function after which every fit of the test goes without the Gram matrix."""
    return lambda: monkeypatch.setattr(Pipeline, "_linear", lambda *_: QRSolution)


@pytest.fixture(params=["gram", "qr"])
def each_linear_solve(request, use_qr):
    if request.param == "qr":
        use_qr()
