"""
A spin-orbit doublet
====================

This simulated photoelectron spectrum has a doublet of a metal, and a weak one of its
oxide. Physics gives the splitting and the ratio of the areas. These ties leave 9 of the
18 parameters free, and the fit needs no starting values.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import voigt_profile

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import SeparableFitDisplay
from sklearn_rep.varpro import Polynomial, Tie, VoigtPeaks

X = pd.DataFrame({"Binding energy (eV)": np.linspace(81, 92, 220)})
centers, areas = np.array([84, 84.9, 87.67, 88.57]), np.array([2000, 400, 1500, 300])
lines = voigt_profile(X.to_numpy() - centers, [0.25, 0.4, 0.25, 0.4], 0.17)
counts = np.random.default_rng(0).poisson(lines @ areas + np.linspace(100, 160, 220))

# Peaks are numbered from left to right, so 2 is the partner of 0, and 3 that of 1.
tied = {"gamma": "gamma[0]"}
for first, second in ((0, 2), (1, 3)):
    tied[f"center[{second}]"] = Tie(f"center[{first}]", offset=3.67)
    tied[f"sigma[{second}]"] = f"sigma[{first}]"
    tied[f"coef[{second}]"] = Tie(f"coef[{first}]", factor=0.75)

basis = VoigtPeaks(4) + Polynomial(1)
model = CRVarProRegressor(basis, tied=tied, noise="poisson").fit(X, counts)
SeparableFitDisplay.from_estimator(model, X, counts)
plt.show()
print(model.params_frame().round(3))

# %%
# The oxide's true share of the area is 1/6.


def share(theta, coef):
    return (coef[1] + coef[3]) / coef[:4].sum()


value, error = model.propagate(share)
print(f"{value:.3f} +- {error:.3f}")

# %%
# The profile likelihood gives intervals that need not be symmetric.

intervals = model.confidence_interval(X, counts, names=["center[1]", "coef[1]"])
print(pd.DataFrame(intervals, index=["low", "high"]).T.round(2))
