"""Pretrained models in our estimators, against simple models on their frozen features.

It downloads all-MiniLM-L6-v2, dinov2-small,
whisper-tiny and resnet-18.
"""

from functools import cache, partial

import numpy as np
import torch
import transformers
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import sklearn_rep as rep
from sklearn_rep import Pretrained
from sklearn_rep.augmentations import typos
from sklearn_rep.pmh import compare_arms

from .._common import main, table, timed
from .._peers import kmeans, umap
from .._scores import matched
from ..data import arrays

TEXT = Pretrained("sentence-transformers/all-MiniLM-L6-v2", verbose=False)
CIFAR = {"input_shape": (3, 32, 32), "channels_last": True, "verbose": False}
DINO = Pretrained("facebook/dinov2-small", **CIFAR)
RESNET = Pretrained("microsoft/resnet-18", **CIFAR)
WHISPER = Pretrained("openai/whisper-tiny", sampling_rate=8000, verbose=False)
FILES = {
    "TREC": "suite/text_trec_questions",
    "AG News": "agnews",
    "Banking": "banking77",
}


def texts(name):
    data = arrays(FILES[name])
    return data["text"], data["y"]


def images():
    data = arrays("cifar10_5k")
    return data["X"], data["y"]


@cache
def dino_features():
    return DINO.fit_transform(images()[0])


def draw(y, n_labels, seed):
    """Split 70 to 30, and keep so many training rows of each class, or all."""
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [int(0.7 * len(y))])
    if n_labels:
        train = np.concatenate([train[y[train] == c][:n_labels] for c in np.unique(y)])
    return train, test


def logistic(features, y):
    """Fit logistic regression, with the C of the best cross-validated accuracy."""
    grid = {"C": np.array([0.3, 3, 30, 300]) / features.var(axis=0).sum()}
    return GridSearchCV(LogisticRegression(max_iter=300), grid, cv=4).fit(features, y)


def classifiers(model):
    """With no model, those that are fitted on its frozen features."""
    return {
        "PMH": rep.PMHRobustClassifier(encoder=model or "mlp"),
        "Deep LDA": rep.DeepLDATransformer(encoder=model or "mlp"),
        "VarPro": rep.CRVarProClassifier(model, max_iter=None if model else 0),
    }


def means(rows):
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def compared(name, X, features, y, model, n_labels, n_draws):
    """Return a table's row. The share of tuned fits and the time are over all three."""
    rows = []
    for seed in range(n_draws):
        train, test = draw(y, n_labels, seed)
        peer = logistic(features[train], y[train]).score(features[test], y[test])
        row, fits = {"frozen": peer}, []
        for key, estimator in classifiers(model).items():
            estimator.set_params(random_state=seed)
            seconds = timed(estimator.fit, X[train], y[train])[1]
            row[key] = estimator.score(X[test], y[test])
            is_tuned = bool(model) and estimator.pretrained_.tuned_
            fits.append({"tuned": is_tuned, "s": seconds})
        rows.append(row | means(fits))
    found = {"data": name, "labels": n_labels or "all", "draws": n_draws} | means(rows)
    print(found, flush=True)
    return found


def text():
    """Accuracy on texts."""
    cases = [("TREC", 8, 8), ("TREC", 50, 2), ("TREC", None, 2)]
    cases += [("AG News", 8, 8), ("AG News", 50, 2), ("Banking", 8, 2)]
    rows = []
    for name, *sizes in cases:
        X, y = texts(name)
        rows.append(compared(name, X, TEXT.fit_transform(X), y, TEXT, *sizes))
    table(rows)


def misspelt():
    """Accuracy on clean texts, and with a typo in 15% of the letters."""
    change, rows = partial(typos, rate=0.15), []
    cases = ("TREC", 50, 3), ("TREC", None, 1), ("AG News", 50, 2), ("Banking", 8, 1)
    for name, n_labels, n_draws in cases:
        (X, y), draws = texts(name), []
        encode = TEXT.fit(X).transform
        for seed in range(n_draws):
            train, test = draw(y, n_labels, seed)
            tests = {"clean": X[test], "typos": change(X[test], seed)}
            both = np.vstack([encode(X[train]), encode(change(X[train], seed + 99))])
            sigma = rep.D3Augmentation([change])
            ours = rep.PMHRobustClassifier(sigma, encoder=TEXT, random_state=seed)
            row = {"s": timed(ours.fit, X[train], y[train])[1]}
            peers = {
                "frozen": logistic(encode(X[train]), y[train]),
                "added rows": logistic(both, np.tile(y[train], 2)),
            }
            for kind, T in tests.items():
                row[f"PMH, {kind}"] = ours.score(T, y[test])
                for key, peer in peers.items():
                    row[f"{key}, {kind}"] = peer.score(encode(T), y[test])
            draws.append(row)
        rows.append({"data": name, "labels": n_labels or "all"} | means(draws))
        print(rows[-1], flush=True)
    table(rows)


def speech():
    """Spoken digits, with each of six speakers unlabelled in turn."""
    data = arrays("spoken_digits")
    X, y, speaker = data["X"], data["y"], data["domain"].astype(int)
    features, peers, arms, defaults = WHISPER.fit_transform(X), [], [], []
    for left_out in range(6):
        new = speaker == left_out
        peer = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300))
        peers.append(peer.fit(features[~new], y[~new]).score(features[new], y[new]))
        domain = np.where(new, -1, speaker)
        model = rep.PMHRobustClassifier("D4", encoder=WHISPER, random_state=0)
        defaults.append(model.fit(X, y, domain).score(X[new], y[new]))
        model.set_params(encoder=clone(WHISPER).set_params(tune=False))
        rows = X[new], y[new]
        arms.append(compare_arms(model, X, y, *rows, *rows, sample_domain=domain))
    print(f"frozen: {np.mean(peers):.3f}; D4 with tuning: {np.mean(defaults):.3f}\n")
    found = {k: np.mean([arm[k] for arm in arms], axis=0) for k in ("score", "tdi")}
    table(
        {"arm": arms[0]["arm"], "score": found["score"], "TDI, %": 100 * found["tdi"]}
    )


def photographs():
    """CIFAR-10 with DINOv2, which "auto" does not tune, on features computed once."""
    features, (X, y) = dino_features(), images()
    table([compared("CIFAR-10", features, features, y, None, n, 5) for n in (8, 50)])

    rows, unit = [], normalize(features)
    for seed in range(3):
        ddcl = rep.DDCLClusterer(10, encoder=DINO, random_state=seed)
        rows.append(
            {
                "k-means": matched(y, kmeans(unit, 10, seed)),
                "UMAP + k-means": matched(
                    y, kmeans(umap(unit, seed, metric="cosine"), 10, seed)
                ),
                "DDCL": matched(y, ddcl.fit_predict(X)),
                "found": ddcl.set_params(n_clusters="auto").fit(X).n_clusters_,
            }
        )
    table(rows)

    learned = rep.KernelVICRegEmbedder(encoder=DINO, random_state=0).fit_transform(X)
    rows = []
    for n_labels in (8, 50, None):
        draws = [draw(y, n_labels, seed) for seed in range(5 if n_labels else 2)]
        row = {"labels": n_labels or "all"}
        for key, F in {"frozen": features, "Kernel VICReg": learned}.items():
            row[key] = np.mean(
                [logistic(F[a], y[a]).score(F[b], y[b]) for a, b in draws]
            )
        rows.append(row)
    table(rows)


def lp_ft(features, X, y):
    """Tune ResNet-18's last stage and a head that starts as the linear probe."""
    processor = transformers.AutoImageProcessor.from_pretrained(RESNET.model)
    model = transformers.AutoModel.from_pretrained(RESNET.model).eval()
    stage = model.requires_grad_(False).encoder.stages[-1].requires_grad_(True)
    probe, head = logistic(features, y).best_estimator_, torch.nn.Linear(512, 10)
    weights = {"weight": probe.coef_, "bias": probe.intercept_}
    head.load_state_dict({name: torch.tensor(a) for name, a in weights.items()})

    def logits(rows):
        pixels = processor(list(rows.reshape(-1, 32, 32, 3)), return_tensors="pt")
        return head(model(**pixels).pooler_output.flatten(1))

    optimizer = torch.optim.Adam([*stage.parameters(), *head.parameters()], 1e-4)
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = rng.permutation(len(y))[:64]
        optimizer.zero_grad()
        labels = torch.tensor(y[rows], dtype=torch.int64)
        torch.nn.functional.cross_entropy(logits(X[rows]), labels).backward()
        optimizer.step()
    return torch.no_grad()(
        lambda new: torch.cat([logits(part) for part in np.array_split(new, 20)])
    )


def few_shot():
    """The VarPro paper's experiment: ten CIFAR-10 images a class, and ResNet-18."""
    (X, y), rows = images(), []
    for seed in range(3):
        train, test = draw(y, 10, seed)
        new, truth = X[test[:500]], y[test[:500]]
        seen, unseen = RESNET.fit_transform(X[train]), RESNET.transform(new)
        ridge = RidgeClassifierCV(np.logspace(0, 5, 11)).fit(seen, y[train])
        model = rep.CRVarProClassifier(RESNET, random_state=seed)
        row = {
            "frozen ridge": ridge.score(unseen, truth),
            "linear probe": logistic(seen, y[train]).score(unseen, truth),
            "LP-FT": np.mean(
                lp_ft(seen, X[train], y[train])(new).numpy().argmax(1) == truth
            ),
            "VarPro, frozen": model.fit(X[train], y[train]).score(new, truth),
        }
        model.fit(X[train], y[train], validation_mask=np.arange(100) % 2 == 1)
        rows.append(row | {"VarPro, query set": model.score(new, truth)})
        print(rows[-1], flush=True)
    table([means(rows)])


@torch.no_grad()
def plain_pass(name, X):
    """Run a model as its documentation does. Texts are sorted, as is usual."""
    model = transformers.AutoModel.from_pretrained(name)
    if X.ndim == 1:
        read = partial(transformers.AutoTokenizer.from_pretrained(name), padding=True)
        inputs = sorted(X.tolist(), key=len)
    else:
        read = transformers.AutoImageProcessor.from_pretrained(name)
        inputs = list(X.reshape(-1, 32, 32, 3))
    for start in range(0, len(X), 32):
        model(**read(inputs[start : start + 32], return_tensors="pt"))


def speed():
    """The seconds of DDCL's fit_predict, of a plain pass, and of a fit on features."""
    rows = []
    for model, X in ((TEXT, texts("AG News")[0][::-2]), (DINO, images()[0][:300])):
        plain_pass(model.model, X[:2])  # This imports the architecture.
        ddcl = rep.DDCLClusterer(4, encoder=model, random_state=0)
        row = {"model": model.model, "ours": timed(ddcl.fit_predict, X)[1]}
        row["pass"] = timed(plain_pass, model.model, X)[1]
        features = ddcl.pretrained_.transform(X)
        row["fit"] = timed(ddcl.set_params(encoder="mlp").fit, features)[1]
        rows.append(row | {"ratio": (row["ours"] - row["fit"]) / row["pass"]})
    table(rows)


if __name__ == "__main__":
    main(text, misspelt, speech, photographs, few_shot, speed)
