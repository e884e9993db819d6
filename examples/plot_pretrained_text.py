"""
Texts with typos
================

A pretrained sentence model sorts requests to a help desk into four queues. It reads
clean text well, and misspelt text badly. :class:`~sklearn_rep.PMHRobustClassifier` is
told that typos do not change the queue, and tunes the model to resist them.

The requests are made up from templates. The example needs the extra ``[pretrained]``,
and downloads all-MiniLM-L6-v2, of 90 MB.
"""

from functools import partial
from itertools import product

import matplotlib.pyplot as plt
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from sklearn_rep import D3Augmentation, PMHRobustClassifier, Pretrained
from sklearn_rep.augmentations import typos

TOPICS = {
    "billing": ["invoice", "refund", "payment", "receipt", "discount"],
    "shipping": ["parcel", "delivery", "courier", "package", "tracking"],
    "account": ["password", "login", "username", "profile", "email"],
    "repair": ["screen", "battery", "speaker", "charger", "keyboard"],
}
OPENINGS = ["Help with my", "Trouble with the", "A question on my", "Please check the"]
ENDINGS = ["", " today", " again"]
texts, queues = zip(
    *(
        (f"{opening} {word}{ending}", queue)
        for queue, words in TOPICS.items()
        for opening, word, ending in product(OPENINGS, words, ENDINGS)
    ),
    strict=True,
)
X, X_new, y, y_new = train_test_split(texts, queues, random_state=0)

# %%
# Alone, ``Pretrained`` is a transformer. As an ``encoder`` it may also be tuned.
encoder = Pretrained("sentence-transformers/all-MiniLM-L6-v2", verbose=False)
frozen = make_pipeline(encoder, LogisticRegression(C=10)).fit(X, y)
sigma = D3Augmentation([partial(typos, rate=0.2)])
robust = PMHRobustClassifier(sigma, encoder=encoder, random_state=0).fit(X, y)
print("Tuning was kept:", robust.pretrained_.tuned_)

# %%
rates = [0, 0.1, 0.2, 0.3]
figure, ax = plt.subplots(layout="constrained")
for name, model in {"Frozen features": frozen, "PMH with D3": robust}.items():
    scores = [model.score(typos(X_new * 3, 0, rate), y_new * 3) for rate in rates]
    ax.plot(rates, scores, "o-", label=name)
ax.set(xlabel="Share of the letters with a typo", ylabel="Accuracy on new requests")
ax.legend()
plt.show()
