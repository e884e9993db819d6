"""
Dictionary learning in an L1 ball
=================================

The dictionary is theta and the codes are the coefficients. So a row is a pixel, each
image is a target, and X only numbers the pixels. The paper's Frank-Wolfe solver moves
towards one entry of the dictionary a step; the default solver moves all of them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import L1Ball

images = load_digits().data.T / 16
pixels = np.arange(64)[:, None]
start = np.random.default_rng(0).random((64, 12))
start *= 20 / start.sum()


def atoms(X, theta):
    return theta[X[:, 0].long()]


figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for solver in ("frank-wolfe", "lbfgs"):
    model = CRVarProRegressor(
        atoms,
        start,
        constraint=L1Ball(20.0),
        alpha=0.01,
        fit_intercept=False,
        solver=solver,
        tol=1e-2,
    ).fit(pixels, images)
    axes[0].plot(1 + np.arange(model.n_iter_ + 1), model.history_["loss"], label=solver)
axes[0].set(xscale="log", xlabel="Step", ylabel="Loss")
axes[0].legend()

tiles = np.pad(
    model.theta_.T.reshape(3, 4, 8, 8),
    [(0, 0), (0, 0), (0, 1), (0, 1)],
    constant_values=np.nan,
)
limit = abs(model.theta_).max()
axes[1].imshow(
    np.hstack(np.hstack(tiles)),
    cmap=plt.colormaps["RdBu_r"].with_extremes(bad="0.6"),
    vmin=-limit,
    vmax=limit,
)
axes[1].set(title="The 12 atoms", xticks=[], yticks=[])
plt.show()
