"""Constrained fits of measured data, against other programs' results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.varpro import names as cases

pytestmark = pytest.mark.slow


def test_the_tied_doublet_has_lmfits_values_and_errors(dataset):
    model, peer = cases.doublets(dataset("xps_au4f"))
    fit = peer.leastsq()
    assert model.converged_
    assert model.statistics_["chi2"] == pytest.approx(9526.634, abs=1e-3)
    assert model.statistics_["dof"] == fit.nfree
    for name, theirs in zip(cases.DOUBLET_NAMES, fit.params.values(), strict=True):
        assert model.params_[name] == pytest.approx(
            theirs.value, abs=theirs.stderr / 100
        )
        assert model.params_stderr_[name] == pytest.approx(theirs.stderr, 1e-3)


def test_the_doublets_intervals_are_lmfits(dataset):
    """lmfit finds an end only to a share of its value, so the centre is put near 0."""
    data = dataset("xps_au4f")
    model, peer = cases.doublets(data, 92)
    rows = data["energy"] - 92, data["counts"], 1 / data["counts"]
    model.set_params(noise="constant").fit(*rows)
    assert cases.interval_gaps(model, rows, peer, cases.DOUBLET_NAMES)[0] < 0.01


@pytest.mark.parametrize(
    ("step", "rates", "chi2"),
    [
        (1, [6.022, 0.06258, 0.016938], 50432.4134),
        (21, [10.828, 0.05775, 0.018011], 877.04641),
    ],
)
def test_a_chain_has_pyglotarans_rates(dataset, step, rates, chi2):
    data = dataset("ta_calixarene_pair")
    model = cases.chain_model(data, step).fit(data["t_co"], data["Y_co"][:, ::step])
    assert model.converged_
    assert_allclose([model.params_[f"rate[{j}]"] for j in range(3)], rates, 3e-4)
    assert chi2 - 1e-3 < model.statistics_["chi2"] <= chi2
    if step > 1:
        u = (data["wavelength_co"][::step] - 550) / 100
        assert_allclose(
            np.polyfit(u, model.params_["center"], 2)[:2], [-0.06737, 0.25876], 3e-4
        )


def test_known_flip_angle_factors_give_the_sources_r1(dataset):
    data = dataset("mri_t1_vfa")
    assert_allclose(
        cases.r1_map(data, data["b1_prostate"]), data["r1_prostate_b1"], 1e-4
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shared", [0, 1])
def test_one_shared_lifetime_has_the_deviance_of_a_dense_fit(dataset, shared):
    data, pixels = dataset("flim_cfp"), np.arange(30)
    both, one, none = (
        cases.flim_fit(data, pixels, mode)
        for mode in (True, [f"lifetime[{shared}]"], False)
    )
    deviance = one.statistics_["deviance"]
    assert none.statistics_["deviance"].sum() < deviance < both.statistics_["deviance"]
    assert cases.dense_deviance(data, pixels, one, shared) == pytest.approx(
        deviance, abs=1e-3
    )
    assert cases.dense_deviance(data, pixels, both, shared) > deviance - 1e-3
