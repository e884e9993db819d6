"""The steps that several recipes share."""

import warnings

import numpy as np
import pandas as pd


def codes(values):
    """Number the distinct values from 0, in sorted order."""
    return np.unique(np.asarray(values), return_inverse=True)[1].ravel()


def sample(n_rows, size):
    """Return the sorted indices of a fixed draw of rows."""
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def rdataset(origin, name):
    file = origin.open(f"{name}.pkl.compress")
    return pd.read_pickle(file, compression="xz").drop(columns="rownames")


def r_objects(origin, path):
    """Return the objects of an R data file by name."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # of R classes that it keeps plain
        return rdata.read_rda(origin.open(path))
