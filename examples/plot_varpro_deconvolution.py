"""
Blind deconvolution in a Frobenius ball
=======================================

Many simulated signals went through one unknown blur. The kernel is theta, the basis is
its convolution matrix, and the signals are the coefficients. A larger kernel with
smaller signals would fit as well, and the ball settles that scale.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.linalg import convolution_matrix

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import L2Ball

rng = np.random.default_rng(0)
kernel = np.array([0.3, 1.0, 0.7, 0.3, 0.1, 0.4, 0.2])
kernel /= np.linalg.norm(kernel)
signals = rng.random((40, 300)) * (rng.random((40, 300)) < 0.15)
blurred = rng.normal(convolution_matrix(kernel, 40) @ signals, 0.005)


def blur(X, theta):
    lag = X.long() - torch.arange(40)
    return theta[lag.clamp(0, 6)] * ((lag >= 0) & (lag < 7))


model = CRVarProRegressor(
    blur,
    np.hanning(9)[1:-1] / 2,
    constraint=L2Ball(1.0),
    alpha=1e-3,
    fit_intercept=False,
).fit(np.arange(46)[:, None], blurred)

figure, axes = plt.subplots(
    1, 2, figsize=(9, 3.4), width_ratios=(1, 2), layout="constrained"
)
axes[1].plot(blurred[:, 0], color="0.7", label="Blurred")
pairs = ("Kernel", kernel, model.theta_), ("One signal", signals[:, 0], model.coef_[0])
for ax, (title, truth, found) in zip(axes, pairs, strict=True):
    ax.plot(truth, color="black", label="True")
    ax.plot(found, "o", label="Recovered")
    ax.set_title(title)
axes[1].legend()
plt.show()
