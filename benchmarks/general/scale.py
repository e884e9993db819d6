"""Time, peak memory and quality on large data. Each fit has a process of its own."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

from sklearn_rep._core import Random, nearest_neighbors

from .._common import in_new_process, main, peak_gb, table, timed
from .._five import N_CLASSES, fit, five, generate, quality

BLOCK = 100_000


def bounded_five():
    """The five, with VarPro's hidden layer, whose training is bounded."""
    models = five()
    models["CRVarProRegressor"].set_params(n_hidden=64)
    return models


def fit_mapped(name, folder, n_rows):
    arrays = [np.load(folder / f"{i}.npy", mmap_mode="r")[:n_rows] for i in range(3)]
    model, seconds = timed(fit, bounded_five()[name], *arrays)
    return seconds, peak_gb(), quality(model, *generate(20_000, seed=99))


def million():
    """Default fits on 100,000 and 1,000,000 memory-mapped rows of 100 columns."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        blocks = [generate(BLOCK, seed) for seed in range(10)]
        for position, parts in enumerate(zip(*blocks, strict=True)):
            np.save(folder / f"{position}.npy", np.concatenate(parts))
        for estimator in bounded_five():
            small, large = (
                in_new_process(fit_mapped, estimator, folder, n * BLOCK)
                for n in (1, 10)
            )
            rows.append(
                {
                    "estimator": estimator,
                    "s, 100k": small[0],
                    "s, 1M": large[0],
                    "time ratio": large[0] / small[0],
                    "GB, 100k": small[1],
                    "GB, 1M": large[1],
                    "quality, 100k": small[2],
                    "quality, 1M": large[2],
                }
            )
    table(rows)


def fit_stored(name, folder, by_blocks):
    X = np.load(folder / "X.npy", mmap_mode="r")
    if by_blocks:
        import dask
        import dask.array as da

        paths = sorted(folder.glob("block*.npy"))
        shape, dtype = (BLOCK, X.shape[1]), X.dtype
        parts = [da.from_delayed(dask.delayed(np.load)(p), shape, dtype) for p in paths]
        X = da.concatenate(parts)
    labels = [np.load(folder / f"{part}.npy") for part in ("classes", "target")]
    start = time.perf_counter()
    model = fit(bounded_five()[name], X, *labels)
    seconds, peak = time.perf_counter() - start, peak_gb()
    return seconds, peak, quality(model, *generate(20_000, 99, X.shape[1]))


def blocks(n_blocks=40, n_features=200):
    """Default fits on a Dask array of 3.2 GB in files, against a memory map."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shape = n_blocks * BLOCK, n_features
        whole = np.lib.format.open_memmap(folder / "X.npy", "w+", np.float32, shape)
        labels = []
        for seed in range(n_blocks):
            X, *known = generate(BLOCK, seed, n_features)
            np.save(folder / f"block{seed:02}.npy", X)
            whole[seed * BLOCK : (seed + 1) * BLOCK] = X
            labels.append(known)
        whole.flush()
        for part, values in zip(
            ("classes", "target"), zip(*labels, strict=True), strict=True
        ):
            np.save(folder / f"{part}.npy", np.concatenate(values))
        for estimator in bounded_five():
            mapped, dask = (
                in_new_process(fit_stored, estimator, folder, by_blocks)
                for by_blocks in (False, True)
            )
            rows.append(
                {
                    "estimator": estimator,
                    "GB": dask[1],
                    "s": dask[0],
                    "s, map": mapped[0],
                    "time ratio": dask[0] / mapped[0],
                    "quality": dask[2],
                    "quality, map": mapped[2],
                }
            )
    table(rows)


def word_counts(n_rows, seed, n_words=20_000, length=200):
    """Return counts at 1% density; a fifth of each row's words are its class's own."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(N_CLASSES, size=n_rows)
    words = rng.integers(n_words, size=(n_rows, length), dtype=np.int32)
    words[:, :40] = words[:, :40] % 500 + 500 * classes[:, None]
    starts = np.arange(0, words.size + 1, length, dtype=np.int32)
    ones = np.ones(words.size, dtype=np.float32)
    X = sparse.csr_array((ones, words.ravel(), starts), shape=(n_rows, n_words))
    X.sum_duplicates()
    return X, classes, None


def fit_sparse(name, params):
    model, seconds = timed(
        fit, bounded_five()[name].set_params(**params), *word_counts(50_000, 0)
    )
    score = quality(model, *word_counts(2_000, 1))
    return {"estimator": name, "s": seconds, "GB": peak_gb(), "quality": score}


def sparse_counts():
    """The neural estimators on 50,000 x 20,000 counts at 1% density."""
    neural = {
        "DDCLClusterer": {},
        "DeepLDATransformer": {"encoder": "mlp"},
        "KernelVICRegEmbedder": {},
        "PMHRobustClassifier": {},
    }
    table([in_new_process(fit_sparse, *case) for case in neural.items()])


def neighbors():
    """Recall of 10 neighbours on 1,000 rows, and time, against pynndescent."""
    from pynndescent import NNDescent

    def descent(X):
        n_jobs = torch.get_num_threads()
        return NNDescent(X, n_neighbors=11, n_jobs=n_jobs).neighbor_graph[0][:, 1:]

    descent(generate(5_000, 0, n_features=50)[0])  # compiles
    rows = []
    for n_rows in (100_000, 400_000):
        X = generate(n_rows, 0, n_features=50)[0]
        points = torch.from_numpy(X - X.mean(axis=0))
        exact = [
            torch.cdist(part, points).topk(11, largest=False).indices[:, 1:]
            for part in points[:1000].split(100)
        ]
        exact = torch.cat(exact).numpy()
        ours, seconds = timed(nearest_neighbors, points, 10, Random(0))
        theirs, peer_seconds = timed(descent, X)
        recalls = [
            (found[:1000, :, None] == exact[:, None]).any(axis=2).mean()
            for found in (ours.numpy(), theirs)
        ]
        rows.append(
            {
                "rows": n_rows,
                "recall": recalls[0],
                "pynndescent's": recalls[1],
                "s": seconds,
                "time ratio": seconds / peer_seconds,
            }
        )
    table(rows)


if __name__ == "__main__":
    main(million, blocks, sparse_counts, neighbors)
