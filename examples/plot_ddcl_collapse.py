"""
The dual layer in a torch loop: when do prototypes merge?
=========================================================

This example repeats the paper's experiment on collapse, on 300 digits. The features are
frozen, the prototypes start from k-means, and only the weights of
:class:`~sklearn_rep.ddcl.DualCompetitiveLayer` are trained. The paper reports that
L_OLS collapses at a high temperature and L_q does not. Here it is L_q that merges the
prototypes, because its extra term V is their variance.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from sklearn_rep.ddcl import DDCLLoss, DualCompetitiveLayer

X = load_digits().data[:300]
labels = torch.from_numpy(KMeans(n_clusters=10, random_state=0).fit_predict(X))
features = torch.tensor(X, dtype=torch.float32)


def final_separation(objective, temperature):
    layer = DualCompetitiveLayer(len(features), n_prototypes=10).start_from(labels)
    criterion = DDCLLoss(objective, balance=0, entropy=0, separation=0, quadratic=0)
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.1)
    for _ in range(150):
        optimizer.zero_grad()
        terms = criterion(features, layer(features), temperature)
        terms["loss"].backward()
        optimizer.step()
    return terms["separation"].item()


# %%
# Temperatures and squared distances are in units of the features' total variance.
temperatures = [0.03, 0.1, 0.2, 0.3, 0.5, 1, 3]
figure, ax = plt.subplots(layout="constrained")
for objective, name in {"soft": "$L_q$", "ols": "$L_{OLS}$"}.items():
    separations = [final_separation(objective, t) for t in temperatures]
    ax.semilogx(temperatures, separations, marker="o", label=name)
ax.set(xlabel="Temperature", ylabel="Mean squared distance between prototypes")
ax.legend()
plt.show()
