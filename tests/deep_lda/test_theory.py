"""The paper's claims about the diagonal network."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sklearn_rep import DeepLDATransformer
from sklearn_rep.deep_lda import DiagonalNetwork, rayleigh_quotient
from sklearn_rep.deep_lda._lda._scatter import Sample, WideScatter
from sklearn_rep.deep_lda._linear._diagonal import descend

from .data import gaussian_classes, naive_scatter

DEPTHS = [1, 2, 5, 10, 20]
X, y = gaussian_classes([120, 80], 8, 3, 2.0)
X = (X - X.mean(axis=0)) / X.std(axis=0)
WITHIN, BETWEEN = (torch.tensor(matrix) for matrix in naive_scatter(X, y))
CONTRAST = torch.tensor(X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)) * 0.24**0.5
START = CONTRAST.sign() * torch.linspace(0.8, 1.2, 8, dtype=torch.float64)


def diagonal(**params):
    return DeepLDATransformer(encoder="diagonal", shrinkage=0, **params).fit(X, y)


@pytest.mark.parametrize("scale", [1.0, -3.0, 1e-5, 1e5])
def test_loss_is_rayleighs_quotient_at_any_scale(scale):
    expected = (START @ WITHIN @ START) / (START @ BETWEEN @ START)
    assert_allclose(rayleigh_quotient(scale * START, WITHIN, CONTRAST), expected)


def test_gradient_is_orthogonal_to_the_weights():
    weights = START.clone().requires_grad_()
    rayleigh_quotient(weights, WITHIN, CONTRAST).backward()
    assert weights.grad.norm() > 0.01
    assert abs(START @ weights.grad) < 1e-12


@pytest.mark.parametrize("depth", DEPTHS)
def test_one_parameter_moves_as_separate_balanced_layers_do(depth):
    layers = (START.abs() ** (1 / depth)).repeat(depth, 1).requires_grad_()
    for _ in range(10):
        w = START.sign() * layers.prod(0)
        (gradient,) = torch.autograd.grad((w @ WITHIN @ w) / (w @ BETWEEN @ w), layers)
        layers = layers - 0.02 * gradient
    network = DiagonalNetwork(START[:, None], depth)
    scatter = WideScatter.from_rows(
        Sample(*map(torch.tensor, (X, y, np.ones(len(y))))), 2
    )
    list(descend(network, scatter, 10, 0.02))
    assert torch.allclose(network.weights[:, 0], START.sign() * layers.prod(0))
    expected = (network.weights.abs() ** (2 / depth)).sum()
    assert torch.allclose(network.quasi_norm(), expected)


@pytest.mark.parametrize("depth", DEPTHS)
def test_drift_over_a_fixed_span_of_the_flow_vanishes_with_the_step(depth):
    drifts = []
    for n_steps in (8, 32, 128):
        model = diagonal(
            depth=depth, learning_rate=0.5 / n_steps, max_epochs=n_steps + 1
        )
        norm, loss = model.history_["quasi_norm"], model.history_["loss"]
        assert loss[-1] < 0.95 * loss[0]
        drifts.append(norm[-1] / norm[0] - 1)
    assert drifts[-1] > 0  # nothing is rescaled
    assert drifts[0] > 3 * drifts[1]
    assert drifts[1] / drifts[2] == pytest.approx(4, rel=0.25)  # first order


def test_deeper_networks_prune_weak_features_faster():
    models = [
        diagonal(depth=depth, learning_rate=0.05, max_epochs=30) for depth in DEPTHS
    ]
    weak = [model.feature_importances_[3:].sum() for model in models]
    assert np.all(np.diff(weak) < 0)
    assert weak[-1] < weak[0] / 2


@pytest.mark.parametrize("depth", [1, 2, 10])
def test_automatic_steps_reach_fishers_direction(depth):
    fisher = LinearDiscriminantAnalysis().fit(X, y).coef_[0]
    found = diagonal(depth=depth).scalings_[:, 0]
    assert found @ fisher / np.linalg.norm(found) / np.linalg.norm(fisher) > 0.999
