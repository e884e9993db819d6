"""Results on real data and in simulation."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import varpro_nist
from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Exponentials

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", varpro_nist.MODELS)
def test_nist_certified_values(data_dir, name):
    case = varpro_nist.read(data_dir / "nist", name)
    for start in case.starts:
        values, stderr = case.fit(start)
        assert varpro_nist.digits(values, case.certified) >= 7
        # Lanczos1's residual is 1e-13, so float64 holds only three digits of it.
        assert varpro_nist.digits(stderr, case.stderr) >= (
            2 if name == "Lanczos1" else 6
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_default_basis_matches_an_mlp_on_concrete(dataset):
    data, scores = dataset("concrete"), []
    for seed in range(3):
        X, X_test, y, y_test = train_test_split(data["X"], data["y"], random_state=seed)
        network = TransformedTargetRegressor(
            MLPRegressor(random_state=seed), transformer=StandardScaler()
        )
        models = (
            CRVarProRegressor(random_state=seed),
            make_pipeline(StandardScaler(), network),
        )
        scores.append([model.fit(X, y).score(X_test, y_test) for model in models])
    ours, theirs = np.mean(scores, axis=0)
    assert ours >= max(theirs, 0.88)


def test_classifier_matches_logistic_regression_on_digits():
    X, X_test, y, y_test = train_test_split(
        *load_digits(return_X_y=True), random_state=0
    )
    models = (
        CRVarProClassifier(random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
    )
    ours, theirs = (model.fit(X, y).score(X_test, y_test) for model in models)
    assert ours >= theirs - 0.01


@pytest.mark.parametrize("noise", ["constant", "poisson"])
def test_intervals_cover_the_truth(noise):
    rng, X = np.random.default_rng(0), np.linspace(0, 15, 60)[:, None]
    truth, hits = np.exp(-X / 2) * [300, 100] + 3, []
    for _ in range(200):
        Y = rng.poisson(truth) if noise == "poisson" else rng.normal(truth, 5)
        model = CRVarProRegressor(Exponentials(), [2.0], noise=noise).fit(X, Y)
        misses = np.append(model.theta_, model.coef_) - [2, 300, 100]
        hits.append(
            abs(misses) < 1.96 * np.append(model.theta_stderr_, model.coef_stderr_)
        )
    assert 0.92 <= np.mean(hits) <= 0.98
