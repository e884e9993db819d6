"""The dual layer and the loss, against naive formulas and the paper's identities."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from torch.testing import assert_close

from sklearn_rep.ddcl import DDCLLoss, DualCompetitiveLayer
from sklearn_rep.ddcl._loss import attraction, prototype_variance, repulsion


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def naive_terms(z, p, temperature):
    distances = np.array([[sum((row - c) ** 2) for c in p] for row in z])
    q = softmax(-distances / temperature, axis=1)
    mixed = np.array([sum(w * c for w, c in zip(row, p, strict=True)) for row in q])
    spread = np.array([[sum((c - row) ** 2) for c in p] for row in mixed])
    use = q.mean(axis=0)
    pairs = itertools.combinations(p, 2)
    return {
        "L_q": (q * distances).sum() / len(z),
        "L_OLS": ((z - mixed) ** 2).sum() / len(z),
        "V": (q * spread).sum() / len(z),
        "balance": sum(use * np.log(use / (1 / len(p)))),
        "entropy": -(q * np.log(q)).sum() / len(z),
        "separation": np.mean([sum((a - b) ** 2) for a, b in pairs]),
        "quadratic": (p**2).sum() / len(p),
        "concentration": (q**2).sum() / len(z),
    }


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("objective", "first"), [("soft", "L_q"), ("ols", "L_OLS")])
def test_the_loss_matches_its_formula(objective, first, normalize):
    z, p = 3 + normal(12, 3), 3 + normal(4, 3, seed=1)
    weights = {"balance": 3, "entropy": 5, "separation": 7, "quadratic": 11}
    loss = DDCLLoss(objective, quantization=2, normalize=normalize, **weights)
    actual = loss(z, p, 1.5)

    z, p = z.numpy(), p.numpy()
    if normalize:
        z, p = ((a - z.mean(axis=0)) / np.sqrt(z.var(axis=0).sum()) for a in (z, p))
    t = naive_terms(z, p, 1.5)
    t["loss"] = 2 * t[first] + 3 * t["balance"] + 11 * t["quadratic"]
    t["loss"] -= 5 * t["entropy"] + 7 * t["separation"]
    assert actual.keys() == t.keys()
    for name, value in t.items():
        assert_allclose(actual[name], value, rtol=1e-8, err_msg=name)


def test_the_neighbour_terms_match_their_formulas():
    a, b = normal(5, 3), normal(5, 3, seed=1)
    d = np.array([[sum((x - y) ** 2) for y in b.numpy()] for x in a.numpy()])
    assert_allclose(attraction(a, b), np.mean(2 * np.log(1 + d.diagonal() / 2)))
    assert_allclose(repulsion(a, b), np.mean(np.log(1 + 1 / (1 + d))))


@given(
    n=st.integers(1, 20),
    m=st.integers(1, 5),
    k=st.integers(1, 6),
    temperature=st.floats(1e-3, 1e3),
    seed=st.integers(0, 1000),
)
def test_l_q_is_l_ols_plus_a_variance(n, m, k, temperature, seed):
    z, p = normal(n, m, seed=seed), normal(k, m, seed=seed + 1)
    terms = DDCLLoss(normalize=False)(z, p, temperature)
    assert_close(terms["L_q"], terms["L_OLS"] + terms["V"], rtol=1e-9, atol=1e-9)
    assert terms["V"] >= 0


def test_the_gradient_of_v_pulls_prototypes_together():
    p, q = normal(4, 3).requires_grad_(), normal(9, 4, seed=1).softmax(dim=1)
    (gradient,) = torch.autograd.grad(prototype_variance(p, q), p)
    covariance = torch.stack([row.diag() - row.outer(row) for row in q]).mean(dim=0)
    assert_close(gradient, 2 * covariance @ p)
    assert (torch.pdist(p - 0.1 * gradient).sum() < torch.pdist(p).sum()).item()


@pytest.mark.parametrize("objective", ["soft", "ols"])
def test_gradients_through_the_layer_match_finite_differences(objective):
    layer, loss = DualCompetitiveLayer(6, 3), DDCLLoss(objective)

    def energy(z, weight):
        p = torch.func.functional_call(layer, {"weight": weight}, z)
        return loss(z, p, 0.7)["loss"]

    inputs = normal(6, 2).requires_grad_(), normal(6, 3, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(energy, inputs)


@pytest.mark.parametrize("convex", [False, True])
def test_the_energy_does_not_rise_with_a_frozen_encoder(convex):
    z, layer = normal(30, 4), DualCompetitiveLayer(30, 3, convex=convex).double()
    energies = []
    for _ in range(60):
        energy = DDCLLoss()(z, layer(z), 0.3)["loss"]
        (gradient,) = torch.autograd.grad(energy, layer.weight)
        layer.weight.data -= (3 if convex else 0.02) * gradient
        energies.append(energy.item())
    assert (np.diff(energies) <= 0).all()
    assert energies[-1] < energies[0] - 0.01


@pytest.mark.parametrize("convex", [False, True])
def test_prototypes_lie_in_the_span_of_the_features(convex):
    features, layer = normal(4, 9), DualCompetitiveLayer(4, 3, convex=convex).double()
    layer.weight.data = normal(4, 3, seed=1)
    prototypes = layer(features).detach()
    mixing = torch.linalg.lstsq(features.T, prototypes.T).solution
    assert_close(mixing.T @ features, prototypes)
    in_hull = (mixing >= 0).all() and np.allclose(mixing.sum(dim=0), 1)
    assert bool(in_hull) == convex


@pytest.mark.parametrize("convex", [False, True])
def test_the_layer_starts_at_the_means_of_the_labels(convex):
    features, labels = normal(7, 2), torch.tensor([0, 0, 0, 0, 0, 0, 2])
    layer = DualCompetitiveLayer(7, 3, convex=convex).double().start_from(labels)
    means = torch.stack([features[:6].mean(dim=0), features.mean(dim=0), features[6]])
    assert_close(layer(features), means, rtol=0, atol=0.02 if convex else 1e-12)


def test_only_the_published_loss_rewards_a_shrinking_encoder():
    z, p = normal(20, 3), normal(3, 3, seed=1)
    assert DDCLLoss(normalize=False)(z / 1000, p / 1000, 0.5)["L_q"] < 1e-4
    assert_close(DDCLLoss()(z / 100, p / 100, 0.5), DDCLLoss()(z, p, 0.5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DDCLLoss("hard"), "objective"),
        (lambda: DDCLLoss()(normal(3, 2), normal(2, 2), 0), "temperature"),
        (lambda: DualCompetitiveLayer(4, 0), "at least 1"),
        (lambda: DualCompetitiveLayer(4, 2)(normal(5, 2)), "layer's 4 rows"),
        (lambda: DualCompetitiveLayer(3, 2).start_from(torch.arange(3)), "labels"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
