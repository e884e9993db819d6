"""The gene expression of single blood cells."""

import numpy as np
from scipy import sparse

from .shared import codes, r_objects


def pbmc700(origin):
    import h5py

    with h5py.File(origin.open("10x_pbmc68k_reduced.h5ad")) as file:
        return {"X": file["X"][:].astype(np.float16), "y": file["obs"]["bulk_labels"]}


def pbmc_3protocols(origin):
    """The 500 genes of the largest variance. The measured copy chose its own 500."""
    counts, cells = (
        r_objects(origin, f"data/{name}.rda")[name]
        for name in ("pbmcs_exprs_small", "pbmcs_meta_small")
    )
    X = sparse.csc_array((counts.x, counts.i, counts.p), tuple(counts.Dim)).T.toarray()
    return {
        "X": X[:, np.argsort(-X.var(axis=0))[:500]].astype(np.float16),
        "y": codes(cells["cell_type"]),
        "domain": codes(cells["donor"]),
    }
