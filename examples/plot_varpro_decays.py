"""
Lifetimes shared by many decays
===============================

Two hundred pixels of a simulated fluorescence image hold the same two dyes in different
amounts. Each pixel has few photons, and the instrument blurs their times. One fit of
all pixels finds the two lifetimes and the instrument's response, with no starting
values.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import exponnorm

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import SeparableFitDisplay
from sklearn_rep.varpro import Exponentials

rng = np.random.default_rng(0)
time = np.linspace(0, 15, 128)[:, None]
lifetimes, center, width = np.array([0.6, 3.0]), 1.5, 0.2
decays = lifetimes * exponnorm.pdf(time, lifetimes / width, center, width)
counts = rng.poisson(decays @ rng.uniform(30, 150, (2, 200)) + 3)

# %%
# Each column of y is one curve. Counts need ``noise="poisson"`` for correct errors.

model = CRVarProRegressor(
    Exponentials(2, irf="gaussian"), noise="poisson", positive=True
)
model.fit(time, counts)
print("\n".join(model.summary().splitlines()[:10]))

display = SeparableFitDisplay.from_estimator(model, time, counts, target=0)
display.ax_.set(title="One of 200 pixels", ylabel="Photons")
display.residual_ax_.set_xlabel("Time (ns)")
plt.show()
