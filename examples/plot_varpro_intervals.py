"""
Intervals that follow the noise
===============================

With no basis, :class:`~sklearn_rep.CRVarProRegressor` learns a kernel. In these
simulated data, y depends on two of six columns, and its noise is skewed and grows with
the first. The fit finds those columns, and its intervals take the shape of the noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_rep import CRVarProRegressor

rng = np.random.default_rng(0)
X = rng.uniform(0, 1, (3000, 6))
noise = (0.05 + 0.6 * X[:, 0]) * (rng.exponential(size=len(X)) - 1)
y = np.sin(7 * X[:, 0]) + X[:, 1] + noise
model = CRVarProRegressor(random_state=0).fit(X[:1000], y[:1000])

low, high = model.predict_interval(X[1000:]).T
print(f"New rows inside: {np.mean((low < y[1000:]) & (y[1000:] < high)):.0%}")

# %%
# The left panel is a cut along the first column, with the others at 0.5.

cut = np.full((200, 6), 0.5)
cut[:, 0] = np.linspace(0, 1, 200)
is_near = np.abs(X[:, 1] - 0.5) < 0.08

_, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4), width_ratios=(2, 1), layout="constrained"
)
left.plot(X[is_near, 0], y[is_near], ".", color="0.55", label="Rows near the cut")
left.plot(cut[:, 0], model.predict(cut), color="black", label="Prediction")
ends = model.predict_interval(cut).T
left.fill_between(cut[:, 0], *ends, alpha=0.3, label="90% interval")
left.set(xlabel="Column 0", ylabel="y")
left.legend()
right.bar(range(6), model.feature_importances_)
right.set(xlabel="Column", ylabel="Importance")
plt.show()
