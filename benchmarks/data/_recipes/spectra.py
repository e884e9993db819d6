"""Spectra and other series, each with a class or a number to predict."""

import numpy as np
from scipy.io import loadmat

from .shared import codes, r_objects, rdataset, sample


def from_ucr(pattern, size=None):
    """Return the recipe of a training and a test file whose rows start with a class."""

    def recipe(origin):
        files = (origin.open(pattern.format(part)) for part in ("TRAIN", "TEST"))
        rows = np.vstack([np.loadtxt(file) for file in files])
        rows = rows[sample(len(rows), size or len(rows))]
        return {"X": rows[:, 1:].astype(np.float32), "y": codes(rows[:, 0])}

    return recipe


def osu_leaf(origin):
    """Every second point of each outline. A line ends with a colon and the class."""
    files = (origin.read(f"OSULeaf/OSULeaf_{part}.ts") for part in ("TRAIN", "TEST"))
    lines = [line for file in files for line in file.partition(b"@data")[2].split()]
    rows = np.array([line.replace(b":", b",").split(b",") for line in lines], float)
    return {"X": rows[:, :-1:2].astype(np.float32), "y": codes(rows[:, -1])}


def tecator(origin):
    table = rdataset(origin, "modeldata/meats").drop_duplicates()
    return {"X": table.filter(like="x_").to_numpy(np.float32), "y": table.fat.values}


def biscuit(origin):
    """The calibration set and then the prediction set. The second row is sucrose."""

    def read(name):
        return r_objects(origin, f"data/{name}.rda")[name]

    X = np.hstack([np.asarray(read(name)["y"]) for name in ("nirc", "nirp")]).T
    y = np.hstack([np.asarray(read(name))[1] for name in ("labc", "labp")])
    return {"X": X.astype(np.float32), "y": y}


def mash(origin):
    found = r_objects(origin, "data/NIR.rda")["NIR"]
    y = np.asarray(found["yGlcEtOH"])[:, 0]
    return {"X": np.asarray(found["xNIR"], np.float32), "y": y}


def cassava(origin):
    """The training rows have their years, and the test rows are of 2013."""
    found = r_objects(origin, "data/cassav.rda")["cassav"]
    X, y = (np.concatenate([found[f"{a}train"], found[f"{a}test"]]) for a in "Xy")
    year = np.full(len(y), 2013)
    year[: len(found["year"])] = np.asarray(found["year"], int)
    return {"X": X.astype(np.float32), "y": y.ravel(), "year": year}


def corn(origin):
    """The same 80 samples on each of three instruments."""
    found = loadmat(origin.open("data/corn.mat"))
    *spectra, y = (
        found[name]["data"][0, 0]
        for name in ("m5spec", "mp5spec", "mp6spec", "propvals")
    )
    domain = np.repeat(range(3), len(y))
    return {"X": np.vstack(spectra), "y": np.tile(y, (3, 1)), "domain": domain}
