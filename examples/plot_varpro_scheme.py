"""
A kinetic scheme and the spectra of its species
===============================================

In this simulated transient absorption, A turns into B, B into C, and C decays. The
pulse has a width, and reaches the red wavelengths later than the blue ones. One fit,
with no starting values, gives the rates, the spectra and the drift of time zero.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import exponnorm

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import KineticsDisplay
from sklearn_rep.varpro import Kinetics, Trend

t = np.r_[np.linspace(0, 3, 90, endpoint=False), np.geomspace(3, 200, 90)]
wavelengths = np.linspace(450, 700, 40)
u = (wavelengths - 550) / 100
time_zero, width = 1 + 0.25 * u - 0.06 * u**2, 0.08
rates = a, b, c = np.array([2.0, 0.15, 0.02])
spectra = np.exp(-(((wavelengths[:, None] - [500, 570, 640]) / 45) ** 2))

# Each amount is a sum of three decays, which are convolved with the pulse.
weights = [
    [1, 0, 0],
    [a / (b - a), a / (a - b), 0],
    a * b / np.array([(b - a) * (c - a), (a - b) * (c - b), (a - c) * (b - c)]),
]
delays = t[:, None, None] - time_zero[:, None]
decays = exponnorm.pdf(delays, 1 / (rates * width), scale=width) / rates
Y = np.random.default_rng(0).normal((decays * (spectra @ weights)).sum(2), 0.01)

scheme = Kinetics(["A -> B", "B -> C", "C ->"], irf="gaussian")
tied = {"center": Trend(wavelengths, degree=2)}
model = CRVarProRegressor(scheme, tied=tied, fit_intercept=False).fit(t, Y)

ax = plt.subplots(figsize=(9, 3.5), layout="constrained")[1]
display = KineticsDisplay.from_estimator(model, t, wavelengths=wavelengths, ax=ax)
display.ax_.set(xscale="log", xlim=(0.3, 200))
plt.show()
print(model.summary())

# %%
# With one time zero for all wavelengths, the response must be wide enough to cover the
# drift. Its true width is 0.08.

plain = CRVarProRegressor(scheme, fit_intercept=False).fit(t, Y)
for name, fit in (("trend", model), ("one time zero", plain)):
    print(f"{name}: width {fit.params_['width']:.3f}, BIC {fit.statistics_['bic']:.0f}")
