"""Measured curves, to which a model is fitted."""

import re

import numpy as np
import pandas as pd

from .shared import r_objects


def tcspc(origin):
    """A decay and its response. The header gives the width of a channel."""
    files = "lifetime/Atto550_DNA.txt", "IRF/irf.txt"
    (channel, counts), (_, irf) = (
        np.loadtxt(origin.open(file), skiprows=10, unpack=True) for file in files
    )
    step = float(re.search(rb"calibration: (\S+)ns/ch", origin.read(files[0]))[1])
    return {"t": channel * step, "counts": counts, "irf": irf}


def flim(origin):
    """The pixels of four cells, side by side."""
    found = {}
    for name in ("donorTagged", "donorAcceptorTagged", "mea_IRF"):
        found |= r_objects(origin, f"data/{name}.rda")
    cells = [vars(found[name]) for name in ("c001", "c003", "cy005c", "cy006")]
    Y = np.hstack([np.asarray(cell["psi.df"]) for cell in cells])
    return {"t": cells[0]["x"], "Y": Y, "irf": np.ravel(found["mea_IRF"])}


def _time_explicit(origin, path):
    """Read Glotaran's format: four lines, the times, and a line for each wavelength."""
    lines = origin.read(f"pyglotaran_examples/{path}").splitlines()
    t, *rows = (line.split() for line in lines[4:])
    rows = np.array([row for row in rows if len(row) == len(t) + 1], float)
    return {"t": np.array(t, float), "wavelength": rows[:, 0], "Y": rows[:, 1:].T}


def from_glotaran(study):
    return lambda origin: _time_explicit(origin, f"{study}/data/data.ascii")


def calixarene(origin):
    found = _time_explicit(origin, "study_transient_absorption/data/2016co_tol.ascii")
    found["Y"] = found["Y"].astype(np.float32)
    return {f"{name}_co": values for name, values in found.items()}


def raman(origin):
    rows = np.loadtxt(origin.open("examples/data/spectra_1/spectrum_1_1.txt"))
    x, y = rows[np.argsort(rows[:, 0])].T
    return {"x_1_1": x, "y_1_1": y}


def xps(origin):
    rows = np.loadtxt(origin.open("examples/clean_Au_4f.csv"), delimiter=",")
    return {"energy": rows[:, 0], "counts": rows[:, 1]}


def flip_angles(origin):
    """The prostate's voxels. Times are in ms, and the factors on the angles in %."""
    table = pd.read_csv(origin.open("test/T1_mapping/data/t1_prostate_data.csv"))
    table = table.rename(columns=str.strip)

    def series(name):
        return np.array([str(cell).split() for cell in table[name]], float)

    corrected = table.filter(regex="T1 nonlinear.*B1").iloc[:, 0].to_numpy()
    return {
        "flip_prostate": series("FA")[0],
        "tr_prostate": series("TR")[0, 0] / 1000,
        "Y_prostate": series("s").T,
        "b1_prostate": table["B1"].to_numpy() / 100,
        "r1_prostate_b1": 1000 / corrected,
    }
