"""The labelled sets of five kinds, and what the peers are given of them."""

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize, scale

from .._peers import reduced
from . import labelled

MAX_ROWS = 3000
KINDS = {
    "pixels": "cifar10_5k coil20 digits fashion10k mnist10k usps",
    "embedded": "agnews banking77 office_caltech_googlenet pbmc700 pbmc_3protocols "
    "tweet89",
    "word counts": "agnews:words banking77:words office_caltech_surf "
    "suite/text_trec_questions:words",
    "tables": "suite/alzheimer_csf breast_cancer suite/cell_segmentation gas_drift "
    "suite/german_credit suite/hpc_jobs suite/ionosphere iris suite/leaf_flavia letter "
    "suite/marketing_income suite/orange_juice pendigits suite/phoneme "
    "suite/shift_crash_years satimage suite/soybean suite/splice suite/vowel wine "
    "suite/shift_wine_colour:domain",
    "spectra": "corn:domain nir_cassava_years:year suite/ecg200 suite/mir_strawberry "
    "suite/osu_leaf spoken_digits:domain",
}
_BY_ANGLE = "embedded", "word counts"
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}
# Every third set of a kind was left out while the defaults were chosen.
SET_ASIDE = {name for names in KINDS.values() for name in names.split()[2::3]}


def drawn(name, seed):
    """Return a shuffled sample of a set."""
    X, y = labelled(name)
    rows = np.random.default_rng(seed).permutation(len(y))[:MAX_ROWS]
    return X[rows], y[rows]


def principal_axes(name, X, seed):
    """Return the principal components, of the lengths that DDCLClusterer works on."""
    if KIND_OF[name] not in _BY_ANGLE:
        return reduced(X, seed)
    return normalize(PCA(128, random_state=seed).fit_transform(normalize(X)))


def for_peers(name, X, seed):
    """Return the columns, standardised in a table, and their principal components."""
    X = scale(X) if KIND_OF[name] == "tables" else X
    columns = normalize(X) if KIND_OF[name] in _BY_ANGLE else X
    columns = columns.toarray() if sparse.issparse(columns) else columns
    return columns, principal_axes(name, X, seed)
