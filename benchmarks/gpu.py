"""A GPU against the CPU of the same machine, on generated data."""

import sys
import time

import torch

from . import speed
from ._common import main, table
from ._five import fit, five, generate, quality

DEVICE = "cuda:0"


def million(n_rows=1_000_000):
    """Default fits on a million rows of 100 columns."""
    data, held_out = generate(n_rows, seed=0), generate(20_000, seed=99)
    rows = []
    for name in five():
        fit(five(device=DEVICE)[name], *generate(500, seed=0))  # loads the kernels
        row = {"estimator": name}
        for label, device in (("CPU", "cpu"), ("GPU", DEVICE)):
            start = time.perf_counter()
            model = fit(five(device=device)[name], *data)
            row[f"{label}, s"] = time.perf_counter() - start
            row[f"{label} quality"] = quality(model, *held_out)
        rows.append(row | {"speed-up": row["CPU, s"] / row["GPU, s"]})
    table(rows)


def step():
    """A step of plain training against a bare torch loop on the GPU."""
    speed.step(DEVICE)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA GPU.")
    print(torch.cuda.get_device_name(DEVICE))
    main(million, step)
