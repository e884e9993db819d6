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

from benchmarks.varpro import _curves, _nist, maps, spectra
from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import Exponentials

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", _nist.MODELS)
def test_nist_certified_values(data_dir, name):
    case = _nist.read(data_dir / "nist" / f"{name}.dat")
    for start in case.starts:
        values, stderr = case.fit(start)
        assert _nist.digits(values, case.certified) >= 7
        # Lanczos1's residual is 1e-13, so float64 holds only three digits of it.
        assert _nist.digits(stderr, case.stderr) >= (2 if name == "Lanczos1" else 6)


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


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_measured_decay_gives_the_reference_lifetimes(dataset):
    models = []
    for n in (2, 3):
        model, X, y = spectra.tcspc_model(dataset("tcspc_atto550"), n)
        models.append(model.fit(X, y))
    two, three = models
    values, errors = (
        np.hstack(list(a.values())) for a in (two.theta_, two.theta_stderr_)
    )
    assert (np.abs(values - [1.487, 4.178, 0.100]) < 2 * errors).all()
    assert three.statistics_["deviance"] < 6154
    assert three.statistics_["bic"] < two.statistics_["bic"]


@pytest.mark.filterwarnings("error::UserWarning")
def test_raman_areas_stand_against_spikes(dataset):
    X, y = spectra.raman_data(dataset("raman_fitspy"))
    model = spectra.raman_model().fit(X, y)
    assert model.theta_["center"][0] == pytest.approx(142.2, abs=0.05)
    assert model.statistics_["chi2"] < 1.534e7
    robust = spectra.raman_model(noise="robust")
    clean = robust.fit(X, y).coef_[:8]
    spiked = robust.fit(X, spectra.with_spikes(X, y)).coef_[:8]
    assert spiked == pytest.approx(clean, rel=0.03)


def test_global_analysis_gives_pyglotarans_rates(dataset):
    data = dataset("ta_hippius")
    model = CRVarProRegressor(Exponentials(3, "gaussian"), fit_intercept=False)
    rates = 1 / model.fit(data["t"][:, None], data["Y"]).theta_["lifetime"]
    assert rates == pytest.approx([5.66581, 0.0567378, 0.0175478], rel=5e-4)


def test_each_pixel_of_a_measured_image_converges(dataset):
    t, Y, irf = maps.flim_data(dataset("flim_cfp"))
    model = maps.each(Exponentials(irf=irf), noise="poisson").fit(t[:, None], Y)
    assert model.converged_.all()
    assert np.median(model.theta_) == pytest.approx(2.02, abs=0.01)


def test_intervals_cover_at_300_photons():
    x = np.linspace(0, 15, 128)[:, None]
    shape = np.exp(-x / 2) + 0.005
    Y = np.random.default_rng(0).poisson(300 * shape / shape.sum(), (128, 3000))
    model = maps.each(Exponentials(), noise="poisson").fit(x, Y)
    assert 0.93 < np.mean(np.abs(model.theta_ - 2) < 1.96 * model.theta_stderr_) < 0.97


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_random_sums_find_the_best_fit():
    n_best = 0
    for seed in range(30):
        sampling = ("even", "gapped", "replicated")[seed % 3]
        basis, X, y, theta = _curves.random_sum(
            np.random.default_rng(1000 + seed), sampling
        )
        found, known = (CRVarProRegressor(basis, t).fit(X, y) for t in (None, theta))
        n_best += found.statistics_["chi2"] < 1.001 * known.statistics_["chi2"]
    assert n_best >= 28
