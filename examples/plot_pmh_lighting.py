"""
Reading digits under uneven light
=================================

A classifier trained on evenly lit digits fails when a smooth shadow falls on them.
If you can simulate the shadow, PMH makes the network ignore it. The controls show
that the gain comes from knowing the nuisance, and not from regularising in general.
"""

# %%
# The nuisance is any function of rows and a random generator. This one tilts and
# lifts the brightness, and adds a little sensor noise.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_rep import D3Augmentation, PMHRobustClassifier
from sklearn_rep.plot import ArmsDisplay, SigmaSpectrumDisplay

down, across = np.mgrid[-1:1:8j, -1:1:8j].reshape(2, 64)
patterns = np.array([np.ones(64), down, across, down * across, across**2])


def shadow(X, rng):
    light = rng.normal(0, 0.7, (len(X), len(patterns))) @ patterns
    return X + light + rng.normal(0, 0.03, X.shape)


X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
X_shadowed = shadow(X_test, np.random.default_rng(0))

# %%
# Sigma finds the five patterns above the noise. The model penalised along them keeps
# its accuracy. The same amount of penalty in other directions does not.
sigma = D3Augmentation(shadow, random_state=0)
model = PMHRobustClassifier(sigma, random_state=0)

figure, axes = plt.subplot_mosaic(
    [["images", "images"], ["spectrum", "arms"]],
    figsize=(11, 6),
    height_ratios=[2, 4],
    width_ratios=[2, 3],
    layout="constrained",
)
strips = [np.hstack(rows[:14].reshape(-1, 8, 8)) for rows in (X_test, X_shadowed)]
axes["images"].imshow(np.vstack(strips), cmap="gray_r", vmin=-1, vmax=2)
axes["images"].set(xticks=[], yticks=[3.5, 11.5], yticklabels=["clean", "shifted"])
SigmaSpectrumDisplay.from_estimator(sigma.fit(X_train), ax=axes["spectrum"])
ArmsDisplay.from_estimator(
    model, X_train, y_train, X_test, y_test, X_shadowed, ax=axes["arms"]
)
plt.show()
