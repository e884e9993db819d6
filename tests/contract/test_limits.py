"""Past a stated limit the refusal comes before the memory is asked for."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import RidgeClassifier

import sklearn_rep as rep
from sklearn_rep.pmh import NuisanceAdapter


def wide(n_rows, n_columns):
    cells = np.ones(n_columns), (np.arange(n_columns) % n_rows, np.arange(n_columns))
    X = sparse.csr_array(cells)
    return X, np.arange(n_rows) % 2


def tall(n_rows):
    return np.linspace(0, 1, n_rows)[:, None], np.arange(n_rows) % 2


def bent(X, theta):
    return torch.cos(X[:, :1] * theta.sum())


# Each call would need many gigabytes. The key is the alternative that must be named.
TOO_LARGE = {
    "MiniBatchKMeans": lambda: rep.DDCLClusterer(50_000).fit(*tall(50_000)),
    "TruncatedSVD": lambda: rep.CRVarProRegressor(n_hidden=64).fit(
        *wide(40_000, 40_000)
    ),
    "with TruncatedSVD": lambda: rep.CRVarProClassifier(n_hidden=64).fit(
        *wide(5000, 200_000)
    ),
    "example with TruncatedSVD": lambda: NuisanceAdapter(RidgeClassifier()).fit(
        *wide(20_000, 50_000)
    ),
    "columns first": lambda: rep.D2Isotropic().fit_transform(*wide(20_000, 50_000)),
    "only the columns": lambda: rep.CRVarProRegressor(bent, [1.0]).fit(
        *wide(40_000, 40_000)
    ),
    "lbfgs": lambda: rep.CRVarProRegressor(
        bent, np.ones(40_000), solver="gauss-newton"
    ).fit(*tall(40_000)),
    "encoder='mlp'": lambda: rep.DeepLDATransformer().fit(*wide(40_000, 40_000)),
    "approximation": lambda: rep.KernelVICRegEmbedder(
        batch_size=40_000, approximation=None
    ).fit(*tall(40_000)),
    "hidden_layer_sizes": lambda: rep.PMHRobustRegressor(encoder="linear").fit(
        *wide(40_000, 40_000)
    ),
    "Lower hidden_layer_sizes": lambda: rep.PMHRobustClassifier(
        hidden_layer_sizes=(10**6, 10**6)
    ).fit(*tall(100)),
    "[10000000, 128, 128]": lambda: rep.PMHRobustClassifier(input_scaling=None).fit(
        sparse.eye_array(10, 10**7), np.arange(10) % 2
    ),
    "Lower n_hidden": lambda: rep.CRVarProRegressor(n_hidden=10**6).fit(*tall(100)),
    "projector_sizes": lambda: rep.KernelVICRegEmbedder(projector_sizes=10**7).fit(
        *tall(100)
    ),
    "min_df": lambda: rep.DDCLClusterer(metric="cosine").fit(
        sparse.kron(sparse.eye_array(200), np.ones((1, 2500)), format="csr")
    ),
    "components_": lambda: rep.D2Isotropic().fit(*wide(10, 100_000)).get_covariance(),
}


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.slow
def test_refusals_name_an_alternative_under_a_memory_cap():
    result = subprocess.run(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    for alternative, message in zip(TOO_LARGE, result.stdout.splitlines(), strict=True):
        assert alternative in message


if __name__ == "__main__":
    status = Path("/proc/self/status").read_text()
    cap = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024 + 2**30
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    for call in TOO_LARGE.values():
        with pytest.raises(ValueError) as refusal:
            call()
        print(refusal.value)
