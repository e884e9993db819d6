"""Batches of small matrices on a GPU, against the CPU's libraries."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.base import clone

from sklearn_rep._core import to_arrays
from sklearn_rep.varpro._linear import (
    NormalSolution,
    QRSolution,
    Rules,
    _batched,
    cholesky,
    cholesky_solve,
    qr,
)

from . import curves
from .pretend import pretending


def normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).normal(size=shape))


@pytest.mark.parametrize("shape", [(7, 3), (3, 3), (2, 4), (5, 0)])
def test_the_qr_of_many_matrices_is_lapacks(shape, gpu):
    A = normal(20, *shape)
    A[0] *= 1e200
    A[1] *= 1e-200
    A[2, :, :1] = 0
    A[3, :, -1:] = A[3, :, :1]
    Q, R = (part.cpu() for part in qr(A.to(gpu)))
    size = A.flatten(1).abs().sum(1)[:, None, None]
    assert_allclose(Q @ R / size, A / size, atol=1e-15)
    assert_allclose(Q.mT @ Q, torch.eye(min(shape)).expand(20, -1, -1), atol=1e-14)
    assert_allclose(R[4:].abs(), torch.linalg.qr(A[4:]).R.abs(), atol=1e-13)
    assert qr(A.to(gpu), mode="r")[1].cpu().equal(R)


def test_more_matrices_than_the_libraries_take_are_solved(gpu):
    n = _batched.MAX_BATCH + 2
    gram = torch.eye(2) * (1.0 + torch.arange(n)[:, None, None]).double()
    gram[-1] *= -1
    found = cholesky_solve(gram[:, :, :1].to(gpu), cholesky(gram.to(gpu))).cpu()
    assert_allclose(found[:-1, :, 0], np.tile([1, 0], (n - 1, 1)))
    assert found[-1].isnan().all()


@pytest.mark.parametrize("name", ["map, tied and positive", "global, Poisson"])
def test_no_routine_gets_more_matrices_than_the_limit(name, monkeypatch):
    monkeypatch.setattr(_batched, "MAX_BATCH", 16)
    with pretending(max_batch=16):
        model = curves.fit_curves(name, 20, "lazy")
    curves.assert_same_curves(model, curves.fit_curves(name, 20, "cpu"))


def test_a_map_takes_qr_only_for_the_curves_that_need_it(monkeypatch, gpu):
    n_designs, solve = [], QRSolution._solve
    monkeypatch.setattr(
        QRSolution, "_solve", lambda s, A, Y: n_designs.append(len(A)) or solve(s, A, Y)
    )
    Y = curves.decays(20)
    Y[:, 0] = np.exp(-curves.X[:, 0]) + np.exp(-curves.X[:, 0] / 1.02)
    clone(curves.CASES["map"][0]).set_params(device=gpu).fit(curves.X, Y)
    assert set(n_designs) == {1}


@pytest.mark.parametrize("kind", [NormalSolution, QRSolution])
def test_non_negative_coefficients_are_scipys_and_stay_on_the_device(kind):
    rows = normal(50, 6, 12)
    A, Y = rows[:, :5], rows[:, 5:]
    with pretending() as card:
        solution = kind(A.to("lazy"), Y.to("lazy"), None, Rules(positive=True))
        assert card.n_values_read < 10  # only whether to go on
        coef = solution.coef.cpu()[:, 0]
    expected = np.array(
        [nnls(a.T, y[0])[0] for a, y in zip(A.numpy(), Y.numpy(), strict=True)]
    )
    assert 0.2 < (expected == 0).mean() < 0.8
    assert_allclose(coef, expected, atol=1e-10)


def test_tensors_that_are_read_together_keep_their_shapes_and_dtypes(gpu):
    tensors = normal(2, 3).T, normal(4) > 0, torch.tensor(2**60 + 1), normal(0, 2)
    arrays = to_arrays(*(tensor.to(gpu) for tensor in tensors))
    for array, tensor in zip(arrays, tensors, strict=True):
        np.testing.assert_array_equal(array, tensor.numpy(), strict=True)
