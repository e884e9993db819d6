"""
From a mixed DataFrame to a few columns
=======================================

A simulated table of loans has text, dates, an id, empty cells and a code for "unknown".
:class:`~sklearn_rep.DeepLDATransformer` takes it as it is, and chooses four of its ten
columns. A text column counts as one, however many categories it has.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from sklearn_rep import DeepLDATransformer

rng, n = np.random.default_rng(0), 4000
branch = rng.integers(200, size=n)
X = pd.DataFrame(
    {
        "loan": [f"L{i:05}" for i in range(n)],
        "opened": rng.choice(pd.date_range("2021-01-01", periods=1000), n),
        "branch": [f"branch {b}" for b in branch],
        "job": rng.choice(["permanent", "temporary", "self-employed"], n),
        "home": rng.choice(["owned", "rented", None], n),
        "income": np.where(rng.random(n) < 0.15, np.nan, rng.lognormal(10, 0.4, n)),
        "amount": rng.lognormal(8, 0.5, n),
        "age": np.where(rng.random(n) < 0.05, -9999, rng.integers(18, 75, n)),
        "rate": rng.uniform(0.02, 0.09, n),
        "insured": rng.random(n) < 0.4,
    }
)
# The risk depends on the amount, the job, the branch, and whether an income was stated.
risk = (
    1.5 * np.log(X["amount"] / 3000)
    + 1.5 * (X["job"] == "temporary")
    + rng.normal(size=200)[branch]
    + 2 * X["income"].isna()
)
y = np.where(risk + rng.logistic(size=n) > 2, "default", "repaid")
X_train, X_new, y_train, y_new = train_test_split(X, y, random_state=0)
X.head()

# %%
# The panel is the same model, and asks only for the chosen columns.

model = DeepLDATransformer(n_features_to_select=4, random_state=0).fit(X_train, y_train)
chosen = X.columns[model.get_support()]
every = DeepLDATransformer(n_features_to_select=10, random_state=0).fit(
    X_train, y_train
)
for name, fitted, rows in (
    (", ".join(chosen), model.get_panel(), X_new[chosen]),
    ("all ten columns", every, X_new),
):
    print(f"AUC {roc_auc_score(y_new, fitted.predict_proba(rows)[:, 1]):.3f}: {name}")

importances = pd.Series(every.feature_importances_, X.columns).sort_values()
_, ax = plt.subplots(layout="constrained")
colors = np.where(importances.index.isin(chosen), "tab:blue", "lightgrey")
ax.barh(importances.index, importances, color=colors)
ax.set(xlabel="Importance among all ten columns", title="The chosen columns, in blue")
plt.show()
