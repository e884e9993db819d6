"""`data_parallel` on two one-thread ranks against one, by the wall clock.

Run it on an idle Linux machine.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from torch import distributed, multiprocessing, nn

import sklearn_rep as rep

from .._common import main, table
from ..data import load, path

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
    for name, n_rows, params in (
        ('"cnn"', 5000, {"encoder": "cnn"}),
        ("module", 640, {"encoder": cnn()}),
        ("module, batch 256", 1024, {"encoder": cnn(), "batch_size": 256}),
    ):
        shared = IMAGES | params | {"max_epochs": 3}
        yield name, n_rows, rep.DDCLClusterer(10, **shared)
        yield name, n_rows, rep.DeepLDATransformer(**shared)
        yield name, n_rows, rep.KernelVICRegEmbedder(**shared)
        yield name, n_rows, rep.PMHRobustClassifier(**shared)


def run(rank, size, folder):
    torch.set_num_threads(1)
    # With no idle core, gloo's threads otherwise wait a clock tick for many a message.
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[rank]})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    address = (folder / "store").as_uri()
    distributed.init_process_group("gloo", address, rank=rank, world_size=size)
    data, seconds = load("cifar10_5k"), []
    with rep.data_parallel():
        for _, n_rows, model in cases():
            start = time.perf_counter()
            model.fit(data["X"][:n_rows], data["y"][:n_rows])
            seconds.append(time.perf_counter() - start)
    if rank == 0:
        np.save(folder / "seconds.npy", seconds)
    distributed.destroy_process_group()


def seconds_on(size):
    with tempfile.TemporaryDirectory() as name:
        multiprocessing.spawn(run, (size, Path(name)), size)
        return np.load(Path(name) / "seconds.npy")


def ranks():
    """A whole fit of three epochs on cifar10_5k, as the best of two."""
    path("cifar10_5k")  # Fetch it once, before the ranks start.
    seconds = np.min([[seconds_on(1), seconds_on(2)] for _ in range(REPEATS)], axis=0)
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
