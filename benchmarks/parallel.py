"""`data_parallel` on two one-thread ranks against one, by the wall clock.

Run ``python -m benchmarks.parallel`` on an idle machine.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, multiprocessing, nn

import sklearn_rep as rep

from ._common import load, main, table

IMAGES = {"input_shape": (3, 32, 32), "channels_last": True, "random_state": 0}
REPEATS = 2


def cnn():
    """Return six convolutions of up to 128 channels, with batch normalisation."""
    torch.manual_seed(0)
    layers, before = [], 3
    for channels, stride in ((32, 1), (64, 2), (64, 1), (128, 2), (128, 1), (128, 2)):
        convolution = nn.Conv2d(before, channels, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU()]
        before = channels
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1))


def cases():
    """Yield each estimator and encoder, with as many rows as take some seconds."""
    for name, encoder, n_rows in (('"cnn"', "cnn", 5000), ("module", cnn(), 640)):
        shared = IMAGES | {"encoder": encoder, "max_epochs": 3}
        yield name, n_rows, rep.DDCLClusterer(10, **shared)
        yield name, n_rows, rep.DeepLDATransformer(**shared)
        yield name, n_rows, rep.KernelVICRegEmbedder(**shared)
        yield name, n_rows, rep.PMHRobustClassifier(**shared)


def run(rank, size, folder):
    torch.set_num_threads(1)
    address = (folder / f"store{size}").as_uri()
    distributed.init_process_group("gloo", address, rank=rank, world_size=size)
    data, seconds = load("cifar10_5k"), []
    with rep.data_parallel():
        for _, n_rows, model in cases():
            for _ in range(REPEATS):
                start = time.perf_counter()
                model.fit(data["X"][:n_rows], data["y"][:n_rows])
                seconds.append(time.perf_counter() - start)
    if rank == 0:
        np.save(folder / f"{size}.npy", np.reshape(seconds, (-1, REPEATS)).min(axis=1))
    distributed.destroy_process_group()


def ranks():
    """A whole fit of three epochs on cifar10_5k, as the best of two."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in (1, 2):
            multiprocessing.spawn(run, (size, folder), size)
        seconds = [np.load(folder / f"{size}.npy") for size in (1, 2)]
    table(
        [
            {
                "estimator": type(model).__name__,
                "encoder": name,
                "s, one rank": one,
                "s, two": two,
                "speed-up": one / two,
            }
            for (name, _, model), one, two in zip(cases(), *seconds, strict=True)
        ]
    )


if __name__ == "__main__":
    main(ranks)
