"""What each rank does in `test_ranks`: `python -m tests.gpu.ranks ...`."""

import sys
import time
import warnings
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import joblib
import torch
from skorch.callbacks import Callback
from torch import distributed

import sklearn_rep as rep
from sklearn_rep._core import _team

from ..contract.cases import quick
from ..contract.ranks import CASES, Fails, data, error_of, trained
from .pretend import pretending

MODEL = CASES["PMH, plain"]
TIMEOUT = timedelta(seconds=4)


@contextmanager
def pretend_gpus(rank):
    """Give each rank a pretend GPU, with a gloo group in the place of NCCL."""
    all_reduce = distributed.all_reduce

    def on_values(tensor, **options):
        return all_reduce(getattr(tensor, "values_", tensor), **options)

    with (
        patch.object(_team, "_DEVICE_BACKEND", "gloo"),
        patch.object(_team, "_name_of_gpu", lambda d: (1 + rank) * (d.type != "cpu")),
        patch.object(distributed, "all_reduce", on_values),
        pretending() as card,
    ):
        yield card


def on_gpus(device, card):
    X, y = data(MODEL)
    with rep.data_parallel():
        results = {"trained": trained(MODEL, device=device)}
        results["gpu"] = _team.current_team()._gpu
        results["reads"] = []
        for size in (24, 8) if card else ():
            before = card.n_reads
            quick(MODEL, device=device, batch_size=size, early_stopping=False).fit(X, y)
            results["reads"].append(card.n_reads - before)
    failing = quick(MODEL, device=device, callbacks=[Fails()])
    return results | {"failure": repr(error_of(failing, X, y))}


def with_a_hanging_rank(rank, size, folder):
    class Hangs(Callback):
        def on_batch_end(self, net, **_):
            while rank == 1 and not (folder / "0.joblib").exists():
                time.sleep(0.05)

    address = (folder / "second").as_uri()
    distributed.init_process_group("gloo", address, TIMEOUT, size, rank)
    start = time.monotonic()
    error = error_of(quick(MODEL, callbacks=[Hangs()]), *data(MODEL))
    return {"hang": repr(error), "seconds": time.monotonic() - start}


def main(rank, size, folder, device):
    warnings.simplefilter("ignore")
    address = (folder / "store").as_uri()
    distributed.init_process_group("gloo", address, rank=rank, world_size=size)
    with pretend_gpus(rank) if device == "lazy" else nullcontext() as card:
        results = on_gpus(torch.device(device).type, card)
    distributed.barrier()
    distributed.destroy_process_group()
    results |= with_a_hanging_rank(rank, size, folder)
    joblib.dump(results, folder / f"{rank}.joblib")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
