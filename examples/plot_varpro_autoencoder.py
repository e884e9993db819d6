"""
A sparse autoencoder with no decoder to train
=============================================

The encoder is the basis and the targets are the inputs, so the coefficients are the
decoder, which is solved exactly at each step. An L1 ball makes the encoder sparse.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits

from sklearn_rep import CRVarProRegressor
from sklearn_rep.varpro import L1Ball

X = load_digits().data / 16
X -= X.mean(axis=0)

torch.manual_seed(0)
encoder = torch.nn.Sequential(torch.nn.Linear(64, 16), torch.nn.ReLU())
ball = L1Ball(20.0)
encoder[0].weight.data = ball.project(encoder[0].weight.data)

model = CRVarProRegressor(encoder, constraint={"0.weight": ball}, alpha=1.0).fit(X, X)
weights = model.theta_["0.weight"]
print(f"{(abs(weights) < 1e-9).mean():.0%} of the encoder's weights are zero")

# %%
# ``transform`` gives the codes, and ``predict`` the reconstruction.

rows = {"Input": X, "Reconstruction": model.predict(X), "Encoder units": weights}
figure, axes = plt.subplots(3, 10, figsize=(8, 3.2), layout="constrained")
for row, (name, images) in zip(axes, rows.items(), strict=True):
    limit = abs(images[:10]).max()
    for ax, image in zip(row, images, strict=False):
        ax.imshow(image.reshape(8, 8), cmap="RdBu_r", vmin=-limit, vmax=limit)
        ax.set(xticks=[], yticks=[])
    row[0].set_title(name, loc="left", fontsize="small")
plt.show()
