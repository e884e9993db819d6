"""D4 moves batches onto each other, and keeps what differs between their rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

from sklearn_rep import D4DomainShift, PMHRobustRegressor
from sklearn_rep.plot import BatchDisplay
from sklearn_rep.pmh import batch_report
from sklearn_rep.pmh._batches._design import Design, even_sample

MIXES = {
    "unequal": [[40, 160], [160, 40]],
    "a type of its own": [[100, 100, 0], [100, 100, 100]],
    "each has its own": [[100, 100, 0], [100, 0, 100]],
    "many and small": [[25, 25]] * 12,
    "one type": [[100], [100]],
}


def cells(counts, shift, width=20, seed=0):
    """Types 8 apart, in batches about `shift` apart; and the same without a shift."""
    rng, counts = np.random.default_rng(seed), np.array(counts)
    batch = np.repeat(np.arange(len(counts)), counts.sum(axis=1))
    kind = np.concatenate([np.repeat(np.arange(len(row)), row) for row in counts])
    clean = 8 / 2**0.5 * np.eye(width)[kind] + rng.normal(size=(len(kind), width))
    shifts = rng.normal(0, shift / (2 * width) ** 0.5, (len(counts), width))
    return clean + shifts[batch], clean, batch, kind


def error(found, clean):
    """The distance from the clean rows, apart from a move of them all."""
    return np.sqrt((found - clean).var(axis=0).sum())


def corrected(X, batch, y=None):
    return D4DomainShift().fit_transform(X, y, sample_domain=batch)


@pytest.mark.parametrize("counts", MIXES.values(), ids=MIXES)
def test_without_a_batch_effect_nothing_moves(counts):
    X, _, batch, _ = cells(counts, 0)
    model = D4DomainShift()
    assert_array_equal(model.fit_transform(X, sample_domain=batch), X)
    assert model.n_components_ == 0


@pytest.mark.parametrize("counts", MIXES.values(), ids=MIXES)
def test_the_shift_goes_and_the_types_stay(counts):
    X, clean, batch, _ = cells(counts, 5)
    assert error(corrected(X, batch), clean) < 0.3 * error(X, clean)


@pytest.mark.parametrize(("width", "shift"), [(3, 3), (20, 30), (300, 10)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_so_it_does_at_any_width_and_distance(width, shift, container):
    X, clean, batch, _ = cells(MIXES["a type of its own"], shift, width)
    assert error(corrected(container(X), batch), clean) < 0.25 * error(X, clean)


def test_a_shift_along_the_signal_does_not_merge_the_types():
    _, clean, batch, _ = cells(MIXES["unequal"], 0)
    X = clean + 2 * np.outer(batch, np.eye(20)[0] - np.eye(20)[1])
    assert error(corrected(X, batch), clean) < 0.4
    published = D4DomainShift(match_groups=False).fit_transform(X, sample_domain=batch)
    assert error(published, clean) > 3


def test_each_type_has_a_shift_of_its_own():
    X, clean, batch, kind = cells([[150] * 3] * 2, 5)
    X += (batch[:, None] * np.eye(20)[10 + kind] - np.eye(20)[10 + kind] / 2) * 1.5
    only_common = X - np.array([(X - clean)[batch == b].mean(0) for b in (0, 1)])[batch]
    assert error(corrected(X, batch), clean) < 0.7 * error(only_common, clean)


def test_sigma_holds_the_shift_and_not_the_difference_of_the_mixes():
    X, clean, batch, _ = cells(MIXES["unequal"], 5)
    shift = (X - clean)[-1] - (X - clean)[0]
    found = D4DomainShift().fit(X, sample_domain=batch).get_covariance()
    assert np.linalg.norm(found - np.outer(shift, shift)) < 0.25 * shift @ shift


def test_labels_tell_overlapping_classes_from_a_shift():
    rng = np.random.default_rng(0)
    batch = np.repeat([0, 1], 300)
    y = 1 * (rng.random(600) < 0.1 + 0.8 * batch)
    X = rng.normal(size=(600, 10)) + 1.5 * np.outer(y, np.eye(10)[0])
    assert_array_equal(corrected(X, batch, y), X)
    assert_array_equal(corrected(X, -batch, y), X)


@pytest.mark.parametrize("how", ["labelled", "unlabelled", "new"])
@pytest.mark.filterwarnings("ignore:.*sees no nuisance")  # in one batch
def test_a_change_of_a_numeric_y_is_kept(how):
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 200)
    clean = rng.normal(size=(400, 10)) + 2 * np.outer(site, np.eye(10)[0])
    X, y = clean + 4 * np.outer(site, np.eye(10)[1]), clean[:, 0]
    y = y + rng.normal(0, 0.1, 400)
    if how == "new":
        model = D4DomainShift().fit(X[:200], y[:200], site[:200])
        found = model.transform(X, sample_domain=site)
    else:
        found = corrected(X, site if how == "labelled" else -site, y)
    assert error(found, clean) < 0.3
    line = LinearRegression().fit(found[:200], y[:200])
    assert line.score(found[200:], y[200:]) > 0.95


def two_sources(seed=0):
    rng = np.random.default_rng(seed)
    _, clean, _, _ = cells([[300, 300]], 0, seed=seed)
    donor, protocol = rng.integers(0, 4, 600), rng.integers(0, 2, 600)
    effects = rng.normal(0, 0.8, (6, 20))
    sources = pd.DataFrame({"donor": [f"d{i}" for i in donor], "protocol": protocol})
    return clean + effects[donor] + effects[4 + protocol], clean, sources


def test_sources_add_up_also_in_a_combination_that_fit_has_not_seen():
    X, clean, sources = two_sources()
    seen = ((sources.donor != "d3") | (sources.protocol == 0)).to_numpy()
    model = D4DomainShift().fit(X[seen], sample_domain=sources[seen])
    assert error(model.transform(X, sample_domain=sources), clean) < 0.6
    # One row of it is enough, as nothing is estimated.
    row = np.flatnonzero(~seen)[:1]
    assert_allclose(
        model.transform(X[row], sample_domain=sources.iloc[row]),
        model.transform(X, sample_domain=sources)[row],
    )


def test_a_new_donor_is_mapped_under_a_known_protocol():
    X, clean, sources = two_sources()
    seen = (sources.donor != "d3").to_numpy()
    model = D4DomainShift().fit(X[seen], sample_domain=sources[seen])
    assert error(model.transform(X, sample_domain=sources), clean) < 0.7


@pytest.mark.parametrize("width", [20, 200])
@pytest.mark.parametrize("shift", [0, 10])
def test_a_new_batch_is_mapped_and_keeps_its_own_type(width, shift):
    X, clean, batch, _ = cells([[80, 80, 0], [80, 80, 0], [120, 40, 80]], shift, width)
    model = D4DomainShift().fit(X[batch < 2], sample_domain=batch[batch < 2])
    state = pickle.dumps(model)
    found = model.transform(X, sample_domain=batch)
    assert error(found, clean) < 0.1 * width**0.5 + 0.05 * shift
    assert_array_equal(found, pickle.loads(state).transform(X, sample_domain=batch))
    assert pickle.dumps(model) == state


@pytest.mark.filterwarnings("ignore:.*sees no nuisance")  # in one batch
def test_a_far_row_does_not_move_its_new_batch():
    X, clean, batch, _ = cells(MIXES["unequal"], 5)
    model = D4DomainShift().fit(X[:200], sample_domain=batch[:200])
    X[-1, 3] = 1e7
    assert error(model.transform(X, sample_domain=batch)[:-1], clean[:-1]) < 0.7


def test_without_its_batch_a_row_is_moved_by_the_likely_one():
    X, clean, batch, _ = cells(MIXES["unequal"], 10)
    model = D4DomainShift().fit(X[::2], sample_domain=batch[::2])
    found = model.transform(X[1::2])
    assert error(found, clean[1::2]) < 0.6
    assert_allclose(model.transform(X[1:2]), found[:1])


def test_a_pipeline_routes_the_batches_of_new_rows():
    _, X, batch, kind = cells([[60, 60]] * 3, 0)
    X += 3.5 * np.outer(batch, np.eye(20)[0] - np.eye(20)[1]) * (batch[:, None] > 1) / 2
    X[batch == 1, 5] += 3
    model, old = make_pipeline(D4DomainShift(), LogisticRegression()), batch < 2
    with config_context(enable_metadata_routing=True):
        model.fit(X[old], kind[old], sample_domain=batch[old])
        assert np.mean(model.predict(X[~old]) == kind[~old]) < 0.95
        assert (
            np.mean(model.predict(X[~old], sample_domain=batch[~old]) == kind[~old])
            == 1
        )


def test_other_columns_of_sources_are_refused():
    X, _, sources = two_sources()
    model = D4DomainShift().fit(X[:100], sample_domain=sources[:100])
    with pytest.raises(ValueError, match=r"1 column.*had 2"):
        model.transform(X, sample_domain=sources.donor)
    with pytest.raises(ValueError, match="as an id has"):
        model.transform(X, sample_domain=sources.assign(donor=range(600)))
    with pytest.raises(ValueError, match="has the columns"):
        model.transform(X, sample_domain=sources[["protocol", "donor"]])


def test_a_sigma_without_batches_says_so():
    X, _, batch, _ = cells(MIXES["one type"], 5)
    sigma = PMHRobustRegressor("D4", encoder="linear").fit(X, X[:, 0], batch).sigma_
    with pytest.raises(ValueError, match="Fit it again"):
        sigma.transform(X, sample_domain=batch)


def test_the_regression_on_levels_is_ridge_regression():
    rng = np.random.default_rng(0)
    rows, covariates = rng.normal(size=(2, 50, 3))
    for sources in (rng.integers(0, 3, (50, 1)), rng.integers(0, 3, (50, 2))):
        design = Design(sources)
        whole = np.c_[covariates, design.in_level.T.toarray()]
        ridges = rng.random(len(design.source))
        gram = whole.T @ whole + np.diag(np.r_[0, 0, 0, ridges])
        found = design.regress(covariates, whole.T @ rows, ridges)
        assert_allclose(np.vstack(found), np.linalg.solve(gram, whole.T @ rows))


def test_a_sample_keeps_the_small_batches_whole():
    batch = np.repeat([0, 1, 2], [1000, 10, 300])
    counts = np.bincount(batch[even_sample(batch, 200, np.random.default_rng(0))])
    assert counts[1] == 10
    assert counts[0] == counts[2] == pytest.approx(95, abs=1)


def test_the_report_tells_a_correction_from_an_erasure():
    X, clean, batch, kind = cells(MIXES["unequal"], 10)
    good = batch_report(X, clean, batch, kind)
    assert good["mixing"] == pytest.approx([0, 1], abs=0.1)
    assert good["structure"] == pytest.approx([1, 1])
    assert good["label_transfer"][1] == 1
    noise = np.random.default_rng(1).normal(size=(len(X), 2))
    bad = batch_report(X, noise, batch, kind)
    assert bad["structure"][1] < 0.12
    assert bad["label_transfer"][1] < 0.3
    assert list(batch_report(X, clean, batch)) == ["stage", "mixing", "structure"]
    with pytest.raises(ValueError, match="two batches"):
        batch_report(X, clean, 0 * batch)


def test_the_display_shows_the_figures_and_the_names_as_text():
    X, _, batch, kind = cells(MIXES["unequal"], 10)
    names = np.array(["$a_1$", "_b"])[batch]
    model = D4DomainShift().fit(X, sample_domain=names)
    display = BatchDisplay.from_estimator(model, X, names, kind)
    display.figure_.canvas.draw()
    legend = [text.get_text() for text in display.ax_.get_legend().get_texts()]
    assert legend == [r"\$a_1\$", "_b"]
    before, after = (scatter.axes.get_title() for scatter in display.scatters_)
    assert "mixing 0.00" in before
    assert "label transfer 1.00" in after


@pytest.mark.slow
def test_cells_of_three_protocols_gain_and_random_batches_lose_nothing(dataset):
    data, rng = dataset("pbmc_3protocols"), np.random.default_rng(0)
    X, y = PCA(30, random_state=0).fit_transform(data["X"]), data["y"]
    found = corrected(X, data["domain"])
    before, after = (
        np.mean(
            [
                adjusted_rand_score(y, KMeans(8, random_state=s).fit_predict(rows))
                for s in range(8)
            ]
        )
        for rows in (X, found)
    )
    assert after > before + 0.02
    assert np.diff(batch_report(X, found, data["domain"], y)["mixing"]) > 0.3
    uneven = rng.random(len(y)) < np.where(y % 2, 0.15, 0.85)
    assert_array_equal(corrected(X, uneven), X)
