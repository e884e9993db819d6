"""
Depth conserves a quasi-norm and prunes weak features
=====================================================

This example repeats the two experiments of Li (arXiv 2603.02622) on small simulated
data. Gradient flow on a diagonal network of depth L keeps :math:`\\sum_i |w_i|^{2/L}`
constant, and a deeper network drives the weights of weak features down sooner.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch

from sklearn_rep.deep_lda import DiagonalNetwork, rayleigh_quotient

# Five features with equal noise: two separate the classes well, three hardly at all.
contrast = torch.tensor([2.0, 1.5, 0.1, 0.05, 0.02], dtype=torch.float64)
within = torch.eye(5, dtype=torch.float64)


def flow(depth, n_steps, span):
    """Return the time, the quasi-norm and the weak features' share at each step."""
    network = DiagonalNetwork(torch.ones_like(contrast), depth)
    records = []
    for step in range(n_steps + 1):
        weights = network.weights
        (gradient,) = torch.autograd.grad(
            rayleigh_quotient(weights, within, contrast), network.u
        )
        with torch.no_grad():
            share = weights[2:].abs().sum() / weights.abs().sum()
            records.append([step * span / n_steps, network.quasi_norm(), share])
            network.u -= span / n_steps / depth * gradient
    return np.array(records).T


# %%
# Nothing is rescaled. What drift there is comes from finite steps, and falls with them.
# Depth prunes faster only at first: late in training, one layer overtakes two.

_, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
span, counts = 20.0, np.array([100, 300, 1000])
for depth in (1, 2, 5, 10, 20):
    runs = [flow(depth, n_steps, span) for n_steps in counts]
    time, quasi_norm, share = runs[-1]
    axes[0].plot(time, quasi_norm, label=f"depth {depth}")
    axes[1].loglog(span / counts, [norm[-1] / norm[0] - 1 for _, norm, _ in runs], "o-")
    axes[2].plot(time, share)
axes[0].set(title="Conservation", xlabel="Time", ylabel="Quasi-norm", ylim=(4.9, 5.1))
axes[1].set(title="Drift", xlabel="Step size", ylabel="Relative growth")
axes[2].set(title="Pruning", xlabel="Time", ylabel="Weak features' share of |w|")
axes[1].minorticks_off()
axes[1].set_xticks([0.02, 0.05, 0.1, 0.2], ["0.02", "0.05", "0.1", "0.2"])
axes[0].legend()
plt.show()
