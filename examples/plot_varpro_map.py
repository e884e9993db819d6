"""
A lifetime for each pixel
=========================

A simulated fluorescence image of 96 x 96 pixels has a decay in each. With
``share_theta=False`` one call fits them all, each with its own lifetime and its own
error. The corners hold no sample, and the fit says so.
"""

import warnings

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import ParameterMapDisplay, SeparableFitDisplay
from sklearn_rep.varpro import Exponentials

row, column = np.mgrid[-1:1:96j, -1:1:96j]
lifetime = 2 + 0.5 * column - 0.8 * (np.hypot(row - 0.3, column) < 0.3)
brightness = 150.0 * (np.hypot(row, column) < 1)
time = np.linspace(0, 12, 64)
means = brightness * np.exp(-time[:, None, None] / lifetime) + 1
stack = np.random.default_rng(0).poisson(means)

# %%
# Each column of y is one curve.

X, Y = time[:, None], stack.reshape(len(time), -1)
model = CRVarProRegressor(Exponentials(), noise="poisson", share_theta=False).fit(X, Y)
print(model.summary())

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
ParameterMapDisplay.from_estimator(model, (96, 96), ax=left)
left.set_title("Lifetime (ns)")
SeparableFitDisplay.from_estimator(model, X, Y, target=48 * 96 + 48, ax=right)
right.set_title("The middle pixel")
plt.show()

# %%
# The curves are independent, so a Dask array can be fitted block by block, in threads
# or on a cluster. Each block must hold whole curves.

warnings.filterwarnings("ignore", "[0-9,]+ of .* curves")  # the corners, once a block


def lifetimes_of(block):
    fit = clone(model).fit(X, block.reshape(len(time), -1))
    return np.where(fit.converged_, fit.theta_[:, 0], np.nan).reshape(block.shape[1:])


blocks = da.from_array(stack, chunks=(-1, 48, 48))
by_blocks = blocks.map_blocks(
    lifetimes_of, drop_axis=0, meta=np.empty((0, 0))
).compute()
difference = np.abs(by_blocks - model.theta_.reshape(96, 96))[brightness > 0]
print(f"Largest difference from the one fit: {difference.max():.0e} ns")
