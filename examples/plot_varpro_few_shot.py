"""
Few-shot learning with a ridge head
===================================

A network that knows the digits 0 to 4 meets 5 to 9, with ten examples of each. The head
is solved on half of them, the support set, and one layer is trained so that this head
does well on the other half, the query set. A ball bounds how far the layer may move.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from sklearn.datasets import load_digits

from sklearn_rep import CRVarProClassifier
from sklearn_rep.varpro import L2Ball

X, y = load_digits(return_X_y=True)
X, old = X / 16, y < 5

torch.manual_seed(0)
layer = torch.nn.Sequential(torch.nn.Linear(64, 24), torch.nn.Tanh())
known = CRVarProClassifier(layer, alpha=1.0, tol=0.02).fit(X[old], y[old]).theta_
weight, bias = torch.tensor(known["0.weight"]), torch.tensor(known["0.bias"])


def adapted(X, change):
    return torch.tanh(X @ (weight + change).T + bias)


# %%
# After the bilevel fit, ``max_iter=0`` keeps the layer and solves the head on all
# labelled rows.

rng, radii, scores = np.random.default_rng(0), [0.03, 0.3, 1.0, 3.0, 10.0], []
for _ in range(5):
    shots = np.concatenate(
        [rng.choice(np.flatnonzero(y == c), 10, replace=False) for c in range(5, 10)]
    )
    test = np.setdiff1d(np.flatnonzero(~old), shots)
    for radius in radii:
        model = CRVarProClassifier(
            adapted, np.zeros((24, 64)), constraint=L2Ball(radius), alpha=1.0, tol=0.05
        )
        model.fit(X[shots], y[shots], validation_mask=np.arange(50) % 2 == 1)
        model.set_params(theta0=model.theta_, max_iter=0).fit(X[shots], y[shots])
        scores.append(model.score(X[test], y[test]))

scores = np.reshape(scores, (5, len(radii))).T
figure, ax = plt.subplots(layout="constrained")
ax.semilogx(radii, scores, color="0.8")
ax.semilogx(radii, scores.mean(axis=1), "o-", label="Mean of 5 episodes")
ax.set(
    xlabel="Radius (the least is all but frozen)", ylabel="Accuracy on the new digits"
)
ax.legend()
plt.show()
