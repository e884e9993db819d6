"""Images, their features, and speech."""

import gzip

import numpy as np
from scipy.io import loadmat, wavfile

from .shared import codes

CIFAR_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
SPEAKERS = "george jackson lucas nicolas theo yweweler"


def from_idx(folder, *parts):
    """Return the recipe of 28 x 28 images in MNIST's format."""

    def recipe(origin):
        def read(kind, header):
            files = (origin.read(f"{folder}{part}-{kind}-ubyte.gz") for part in parts)
            items = b"".join(gzip.decompress(file)[header:] for file in files)
            return np.frombuffer(items, np.uint8)

        X = read("images-idx3", 16).reshape(-1, 28 * 28)
        return {"X": X, "y": read("labels-idx1", 8)}

    return recipe


def usps(origin):
    import h5py

    with h5py.File(origin.open("data/usps.h5")) as file:
        X, y = (
            np.concatenate([file[part][key] for part in ("train", "test")])
            for key in ("data", "target")
        )
    return {"X": X, "y": y}


def cifar(origin):
    """The first 500 test images of each class, with the classes taking turns."""
    from PIL import Image

    files = [f"test/{c}/{i:04}.jpg" for i in range(500) for c in CIFAR_CLASSES.split()]
    X = np.array([np.asarray(Image.open(origin.open(file))).ravel() for file in files])
    return {"X": X, "y": np.arange(len(X)) % 10}


def office_caltech(pattern, domains):
    """Return the recipe of one file for each domain, given by its code."""

    def recipe(origin):
        files = [loadmat(origin.open(pattern.format(n))) for n in domains.values()]
        return {
            "X": np.vstack([file["fts"] for file in files]).astype(np.float32),
            "y": codes(np.concatenate([file["labels"].ravel() for file in files])),
            "domain": np.repeat(list(domains), [len(file["fts"]) for file in files]),
        }

    return recipe


def spoken_digits(origin):
    """Fifteen takes of each digit by each speaker, cut or padded to one second."""
    speaker, digit, take = np.indices((6, 10, 15)).reshape(3, -1)
    X = np.zeros((len(digit), 8000), np.int16)
    for row, s, d, t in zip(X, speaker, digit, take, strict=True):
        file = origin.open(f"recordings/{d}_{SPEAKERS.split()[s]}_{t}.wav")
        samples = wavfile.read(file)[1][: len(row)]
        row[: len(samples)] = samples
    return {"X": X, "y": digit, "domain": speaker}
