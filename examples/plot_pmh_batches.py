"""
Correcting batches that hold different cell types
=================================================

Three batches of generated cells differ by a shift, and also in their mix of types.
The last type occurs in one batch alone. Aligning the batches' means would take the
mixes for a batch effect. D4 compares the batches within the groups that they share.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np

from sklearn_rep import D4DomainShift
from sklearn_rep.plot import BatchDisplay

rng = np.random.default_rng(0)
counts = np.array([[240, 60, 0], [60, 240, 0], [90, 90, 120]])
batch = np.repeat([0, 1, 2], counts.sum(axis=1))
kind = np.concatenate([np.repeat([0, 1, 2], row) for row in counts])
types, shifts = rng.normal(0, 1.5, (3, 20)), rng.normal(0, 0.8, (3, 20))
X = types[kind] + shifts[batch] + rng.normal(size=(len(kind), 20))

correction = D4DomainShift().fit(X, sample_domain=batch)
BatchDisplay.from_estimator(correction, X, batch, kind)

# %%
# The types serve only to judge the result. Centring each batch on its mean leaves the
# cells of one type in different places:
means = np.array([X[batch == code].mean(axis=0) for code in range(3)])
BatchDisplay.from_corrected(X, X - means[batch], batch, kind)
plt.show()
