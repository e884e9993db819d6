"""
Cover the nuisance, or drift stays
==================================

This simulation illustrates the matching principle. If the penalty covers every
direction of the nuisance, a linear model's drift falls like the inverse square of the
strength. One missed direction leaves a floor that no strength removes. At a fixed
trace, water-filling gives the least drift.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import hadamard

from sklearn_rep import PMHRobustRegressor
from sklearn_rep.pmh import drift, water_filling

X = hadamard(8)[:, 1:4]  # Exactly white columns.
weights = np.array([1, 2, 0.5])
nuisance = np.array([4, 1, 0.25])

penalties = {
    "proportional to the nuisance": lambda s: nuisance / nuisance.sum(),
    "water-filling": lambda s: water_filling(nuisance, weights, strength=s),
    "weakest direction missed": lambda s: [0.5, 0.5, 0],
}
strengths = np.logspace(-1, 3, 17)

figure, ax = plt.subplots(layout="constrained")
for name, eigenvalues in penalties.items():
    drifts = []
    for s in strengths:
        sigma = np.diag(eigenvalues(s))
        model = PMHRobustRegressor(sigma, strength=s, encoder="linear", alpha=0)
        model.fit(X, X @ weights)
        drifts.append(drift(model, X, np.diag(nuisance), linearized=True))
    ax.loglog(strengths, drifts, "o-", markersize=3, label=name)
ax.axhline(nuisance[2] * weights[2] ** 2, c="gray", ls=":", label="predicted floor")
ax.set(xlabel="Strength", ylabel="Drift")
ax.legend()
plt.show()
