"""
From a raw spectrum to a table of areas
=======================================

A simulated Raman spectrum has four bands on a sloping background, and two cosmic rays.
One statement fits it, with no starting values, and gives each band's area and width
with their errors.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import voigt_profile

from sklearn_rep import CRVarProRegressor
from sklearn_rep.plot import SeparableFitDisplay
from sklearn_rep.varpro import Polynomial, VoigtPeaks

X = pd.DataFrame({"Raman shift (1/cm)": np.linspace(100, 700, 600)})
centers, areas = np.array([145, 395, 425, 630]), np.array([9000, 4000, 2500, 5000])
bands = voigt_profile(X.to_numpy() - centers, [3, 6, 7, 8], [3, 5, 4, 6])
y = np.random.default_rng(0).normal(bands @ areas + np.linspace(120, 40, 600), 4)
y[[50, 430]] += 700

model = CRVarProRegressor(VoigtPeaks(4) + Polynomial(1), noise="robust").fit(X, y)
SeparableFitDisplay.from_estimator(model, X, y)
plt.show()

# %%
# The coefficients of Voigt peaks are their areas. ``propagate`` gives the error of
# anything computed from the parameters, with their correlations taken into account.

table = pd.DataFrame({"center": model.theta_["center"], "true area": areas})
table["area"], table["error"] = model.propagate(lambda theta, coef: coef[:4])
table["share, %"], table["its error"] = model.propagate(
    lambda theta, coef: 100 * coef[:4] / coef[:4].sum()
)
print(table.round(1))

# %%
# ``summary`` lists every parameter, the full widths, and the statistics of the fit.

print(model.summary())
