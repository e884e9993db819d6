"""The loss against its literal formulas, finite differences and closed forms."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from sklearn_rep.kernel_vicreg import KernelVICRegLoss
from sklearn_rep.kernel_vicreg._approximations import fourier_features
from sklearn_rep.kernel_vicreg._kernels import KERNELS
from sklearn_rep.kernel_vicreg._terms import double_centre, total_shortfall

RADIAL = ["rbf", "laplacian", "rational_quadratic"]
FORMULAS = {
    "linear": lambda a, b: a @ b.T,
    "rbf": lambda a, b: np.exp(-(cdist(a, b) ** 2)),
    "laplacian": lambda a, b: np.exp(-cdist(a, b)),
    "rational_quadratic": lambda a, b: 1 / (1 + cdist(a, b) ** 2),
}


def polynomial(a, b):
    return (1 + a @ b.T) ** 2


MODES = [
    *({"kernel": kernel} for kernel in [None, "linear", polynomial, *RADIAL]),
    *({"kernel": k, "approximation": "nystroem"} for k in [polynomial, *RADIAL]),
    *({"kernel": kernel, "approximation": "rff"} for kernel in RADIAL),
]


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def make_views(b=20, m=5, dtype=torch.float64):
    first, noise = torch.randn(2, b, m, generator=seeded(), dtype=dtype)
    first = first * torch.linspace(0.3, 1.5, m, dtype=dtype)
    return first.requires_grad_(), (first.detach() + 0.3 * noise).requires_grad_()


def literal_terms(x, y, kernel):
    b = len(x)
    H = np.eye(b) - 1 / b
    terms = {
        "invariance": np.trace(kernel(x, x) + kernel(y, y) - 2 * kernel(x, y)) / b,
        "variance": 0.0,
        "covariance": 0.0,
    }
    for view in (x, y):
        Kc = H @ kernel(view, view) @ H
        deviations = np.sqrt(np.linalg.eigvalsh(Kc) / b + 1e-4)
        terms["variance"] += np.mean(np.maximum(0, 1 - deviations) ** 2)
        terms["covariance"] += np.sqrt(np.sum(Kc**2) - np.sum(np.diag(Kc) ** 2)) / b
    return terms


@pytest.mark.parametrize("b", [3, 20, 70])
@pytest.mark.parametrize("kernel", [*FORMULAS, polynomial])
def test_each_term_is_the_literal_formula(kernel, b):
    views = make_views(b)
    x, y = (view.detach().numpy() for view in views)
    if kernel != "linear":
        points = np.vstack([x, y])
        unit = 0.7 * np.sqrt(np.mean(cdist(points, points) ** 2))
        x, y = (x - points.mean(axis=0)) / unit, (y - points.mean(axis=0)) / unit
    expected = literal_terms(x, y, FORMULAS.get(kernel, kernel))
    factor = b if kernel == "linear" or b <= 64 else np.sqrt(64 * b)
    expected["loss"] = np.dot([2, 3 * factor, 5], list(expected.values()))

    weights = {"invariance": 2, "variance": 3, "covariance": 5}
    terms = KernelVICRegLoss(kernel, bandwidth=0.7, loss_weights=weights).terms(*views)
    assert terms.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(terms[name].item(), value, rtol=1e-6, err_msg=name)


def test_no_kernel_is_euclidean_vicreg():
    views = make_views()
    x, y = (view.detach().numpy() for view in views)
    expected = 25 * np.mean((x - y) ** 2)
    for view in (x, y):
        C = np.cov(view.T)
        expected += 25 * np.mean(np.maximum(0, 1 - np.sqrt(np.diag(C) + 1e-4)))
        expected += np.sum(C[~np.eye(5, dtype=bool)] ** 2) / 5
    weights = {"invariance": 25, "variance": 25, "covariance": 1}
    loss = KernelVICRegLoss(None, loss_weights=weights)
    assert_allclose(loss(*views).item(), expected)


def test_the_linear_kernels_spectrum_is_the_covariances():
    x = make_views()[0].detach()
    spectrum = (
        torch.linalg.eigvalsh(double_centre(KERNELS["linear"].gram(x[None]))) / 20
    )
    expected = np.linalg.eigvalsh(np.cov(x.numpy().T, bias=True))
    assert_allclose(spectrum[0], np.r_[np.zeros(15), expected], atol=1e-12)


@pytest.mark.parametrize("kernel", RADIAL)
def test_the_bandwidth_follows_the_scale_and_offset(kernel):
    x, y = make_views()
    loss = KernelVICRegLoss(kernel)
    assert_allclose(loss(1e3 * x + 7, 1e3 * y + 7).item(), loss(x, y).item())


def mode_id(mode):
    return "-".join(str(getattr(value, "__name__", value)) for value in mode.values())


@pytest.mark.parametrize("mode", MODES, ids=mode_id)
def test_the_gradient_matches_finite_differences(mode):
    def loss(x, y):
        return KernelVICRegLoss(**mode, n_kernel_features=4, generator=seeded())(x, y)

    assert torch.autograd.gradcheck(loss, make_views(7, 3), atol=1e-4, fast_mode=True)


DEGENERATE = {
    "repeated eigenvalues": torch.eye(12),
    "all rows identical": torch.ones(12, 3),
    "all zero": torch.zeros(12, 3),
    "some rows identical": torch.tensor([[0.3, 1.7], [2.1, -0.9]]).repeat(40, 1),
    "a batch of two": torch.tensor([[0.0, 1.0], [2.0, 3.0]]),
}


@pytest.mark.parametrize("case", DEGENERATE)
@pytest.mark.parametrize("mode", MODES, ids=mode_id)
def test_the_gradient_is_finite_on_a_degenerate_batch(mode, case):
    x = DEGENERATE[case].clone().requires_grad_()
    loss = KernelVICRegLoss(**mode, n_kernel_features=8, generator=seeded())(x, x)
    loss.backward()
    assert loss.isfinite()
    assert x.grad.abs().max() < 1e3


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kernel", RADIAL)
def test_newton_schulz_gives_the_eigensolvers_value_and_gradient(kernel, dtype):
    x = make_views(40, 3, dtype)[0]
    results = []
    for iterate in (False, True):
        matrix = double_centre(KERNELS[kernel].gram(x[None] / 2)) / 40
        value = total_shortfall(matrix, iterate=iterate)
        results.append((value.item(), torch.autograd.grad(value, x)[0]))
    assert_allclose(results[1][0], results[0][0], rtol=1e-5)
    assert_allclose(results[1][1], results[0][1], atol=1e-4)


@pytest.mark.parametrize("kernel", RADIAL)
def test_fourier_features_reproduce_their_kernel(kernel):
    x = make_views(10, 3)[0].detach() / 2
    features = fourier_features(x[None], KERNELS[kernel], 40_000, seeded())[0]
    assert_allclose(features @ features.T, FORMULAS[kernel](x, x), atol=0.02)


@pytest.mark.parametrize("kernel", RADIAL)
@pytest.mark.parametrize(
    ("approximation", "sizes"), [("nystroem", [4, 32, 127]), ("rff", [8, 120, 8192])]
)
def test_an_approximation_tends_to_the_exact_loss(kernel, approximation, sizes):
    views = make_views(128)

    def value_and_gradient(**params):
        weights = {"invariance": 0, "variance": 1, "covariance": 1}
        loss = KernelVICRegLoss(kernel, loss_weights=weights, **params)(*views)
        return loss.item(), torch.autograd.grad(loss, views[0])[0]

    exact, exact_gradient = value_and_gradient()
    errors, gradient_errors = [], []
    for size in sizes:
        value, gradient = value_and_gradient(
            approximation=approximation, n_kernel_features=size, generator=seeded()
        )
        errors.append(abs(value - exact))
        gradient_errors.append(
            (gradient - exact_gradient).norm() / exact_gradient.norm()
        )
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < errors[0] / 20
    # The Laplacian's frequencies are heavy-tailed, so its gradient converges slowly.
    limit = 0.6 if (kernel, approximation) == ("laplacian", "rff") else 0.15
    assert gradient_errors[2] < limit < gradient_errors[0]


@pytest.mark.parametrize("approximation", ["nystroem", "rff"])
def test_an_approximation_takes_a_batch_that_the_exact_loss_refuses(approximation):
    views = make_views(5000, 3, torch.float32)
    with pytest.raises(ValueError, match=r"at most 4096 rows.*'nystroem'"):
        KernelVICRegLoss()(*views)
    loss = KernelVICRegLoss(approximation=approximation, n_kernel_features=16)
    assert loss(*views).isfinite()


def test_mixed_precision_does_not_reach_the_spectrum():
    views = [view.bfloat16() for view in make_views()]
    with torch.autocast("cpu"):
        loss = KernelVICRegLoss()(*views)
    assert loss == KernelVICRegLoss()(*(view.float() for view in views))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"kernel": "linear", "approximation": "rff"}, "no random Fourier features"),
        ({"kernel": polynomial, "approximation": "rff"}, "no random Fourier features"),
        ({"kernel": None, "approximation": "nystroem"}, "needs a kernel"),
        ({"kernel": "cosine"}, "'kernel' parameter"),
        ({"kernel": rbf_kernel}, "written in torch"),
        ({"kernel": lambda a, b: (a @ b.T).detach()}, "written in torch"),
        ({"kernel": lambda a, b: (a * b).sum(dim=1)}, "each pair of rows"),
        (
            {"loss_weights": (1, 2, 3)},
            "'invariance': 1, 'variance': 2, 'covariance': 3",
        ),
        ({"loss_weights": (1, 1)}, "a dict by term, such as {'invariance': 1.0}"),
        ({"loss_weights": 2}, "a dict by term"),
        ({"loss_weights": {"varience": 1}}, "'varience'"),
        ({"loss_weights": {"variance": -1}}, "at least 0"),
        ({"loss_weights": {"variance": np.nan}}, "at least 0"),
        (
            {"loss_weights": {"invariance": 0, "variance": 0, "covariance": 0}},
            "not all be 0",
        ),
    ],
)
def test_bad_settings_are_refused_clearly(params, message):
    with pytest.raises(ValueError, match=message):
        KernelVICRegLoss(**params)(*make_views())


@pytest.mark.parametrize("shapes", [[(4, 2), (5, 2)], [(1, 2), (1, 2)], [(4,), (4,)]])
def test_views_of_the_wrong_shape_are_refused(shapes):
    with pytest.raises(ValueError, match="one shape"):
        KernelVICRegLoss()(*map(torch.zeros, shapes))


def test_some_weights_replace_only_their_own_defaults():
    loss = KernelVICRegLoss("rbf", loss_weights={"covariance": 2})
    assert loss.loss_weights == {"invariance": 1, "variance": 0.05, "covariance": 2}


def test_a_loss_that_was_saved_with_three_numbers_opens():
    views = make_views(16)
    loss = KernelVICRegLoss(loss_weights={"variance": 2, "covariance": 3})
    expected = loss(*views)
    loss.loss_weights = (1.0, 2.0, 3.0)
    assert pickle.loads(pickle.dumps(loss))(*views) == expected
