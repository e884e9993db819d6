"""Held-out rows choose how Sigma is used, and no penalty is a candidate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_rep import (
    D3Augmentation,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.pmh import NuisanceAdapter
from sklearn_rep.pmh._data._metadata import Metadata
from sklearn_rep.pmh._data._sample import Sample
from sklearn_rep.pmh._data._targets import Targets
from sklearn_rep.pmh._sigma._trials import preferred, trials

pytestmark = pytest.mark.filterwarnings("ignore:.*not identified")

N, RNG = 60, np.random.default_rng(0)
Y = np.arange(1000) % 4
X = RNG.normal(size=(1000, 80)) + 3 * np.eye(80)[Y]
GROUP = np.tile(np.arange(N), 2)
DIRECTIONS = RNG.normal(size=(3, 80))


def halved(X, rng):
    return X / 2 + rng.normal(0, 0.3, X.shape)


def moved(X, rng):
    return X + rng.normal(0, 2, (len(X), 3)) @ DIRECTIONS


def pairs(change):
    """Return the rows and labels of a few pairs, and changed test rows."""
    changed = change(X, np.random.default_rng(1))
    return np.r_[X[:N], changed[:N]], Y[GROUP], changed[N:]


def plain_score(tested):
    return LogisticRegression().fit(X[:N], Y[:N]).score(tested, Y[N:])


@pytest.mark.parametrize("sigma", ["D6", "D7"])
def test_few_noisy_pairs_do_a_network_no_harm(sigma):
    rows, y, tested = pairs(halved)
    model = PMHRobustClassifier(sigma, random_state=0).fit(rows, y, sample_group=GROUP)
    assert model.score(tested, Y[N:]) > plain_score(tested) - 0.03
    assert model.shrinkage_ > 0.5 or model.strength_ < 0.1


def test_white_noise_is_not_assumed_of_repeats_that_differ_in_few_directions():
    found = [
        PMHRobustClassifier("D2", max_epochs=1, random_state=0)
        .fit(*pairs(change)[:2], sample_group=GROUP)
        .strength_
        for change in (moved, lambda X, rng: X + rng.normal(size=X.shape))
    ]
    assert found == [0, 1]


def test_a_given_strength_takes_sigma_as_it_is():
    rows, y, _ = pairs(halved)
    model = PMHRobustClassifier("D7", strength=1, max_epochs=1, random_state=0)
    model.fit(rows, y, sample_group=GROUP)
    assert (model.strength_, model.shrinkage_, model.rank_) == (1, 0, N)


def test_a_change_by_row_is_followed_where_no_sigma_describes_it():
    def turned(X, rng):
        points = (X @ [1, 1j]) * np.exp(2j * np.pi * rng.random(len(X)))
        return np.c_[points.real, points.imag]

    rng, y = np.random.default_rng(0), np.arange(200) % 2
    rows = np.c_[1 + 3 * y, 0 * y] + rng.normal(0, 0.1, (200, 2))
    model = PMHRobustClassifier(D3Augmentation(turned), max_epochs=60, random_state=0)
    assert model.fit(rows, y).score(turned(rows, rng), y) > 0.95


def test_nor_does_an_augmentation_that_shrinks_the_signal():
    tested = pairs(halved)[2]
    for model in (
        PMHRobustClassifier(D3Augmentation(halved), random_state=0),
        NuisanceAdapter(LogisticRegression(), D3Augmentation(halved), random_state=0),
    ):
        assert model.fit(X[:N], Y[:N]).score(tested, Y[N:]) > plain_score(tested) - 0.03


@pytest.mark.parametrize(("change", "gain"), [(halved, 0), (moved, 0.01)])
def test_a_damping_is_kept_only_where_it_gains(change, gain):
    rows, y, tested = pairs(change)
    adapter = NuisanceAdapter(LogisticRegression(), "D7")
    pipeline = make_pipeline(D7Adversarial(), LogisticRegression())
    adapter.fit(rows, y, sample_group=GROUP)
    undamped = LogisticRegression().fit(rows, y).score(tested, Y[N:])
    pipeline.fit(rows, y, d7adversarial__sample_group=GROUP)
    for model, sigma in ((adapter, adapter.sigma_), (pipeline, pipeline[0])):
        assert model.score(tested, Y[N:]) >= undamped + gain
        assert (sigma.damping_ > 0) == (gain > 0)


def test_a_clean_nuisance_is_penalised_in_full():
    rows, y, tested = pairs(moved)
    model = PMHRobustClassifier("D4", random_state=0)
    model.fit(rows, y, np.repeat([0, -1], N), GROUP)
    assert (model.strength_, model.shrinkage_, model.rank_) == (1, 0, 3)
    assert model.score(tested, Y[N:]) > plain_score(tested) + 0.2


@pytest.mark.parametrize(
    "model",
    [
        PMHRobustClassifier("D4", max_epochs=30, random_state=0),
        NuisanceAdapter(LogisticRegression(), "D4"),
    ],
)
def test_unlabelled_copies_are_learned_where_no_penalty_can_describe_them(model):
    rng = np.random.default_rng(0)
    y = np.arange(400) % 2
    rows = rng.normal(size=(400, 6)) + 3 * np.outer(2 * y - 1, np.eye(6)[0])
    swapped = rows[:, [1, 0, 2, 3, 4, 5]] * [1, -1, 1, 1, 1, 1]
    known = np.repeat([0, -1], 200), np.tile(np.arange(200), 2)
    model.fit(np.r_[rows[:200], swapped[:200]], np.r_[y[:200], [7] * 200], *known)
    assert model.classes_.tolist() == [0, 1]
    assert model.score(swapped[200:], y[200:]) > 0.95


def test_many_targets_are_judged_like_few():
    rows, weights = pairs(moved)[0], RNG.normal(size=(4, 200))
    y = np.r_[X[:N, :4], X[:N, :4]] @ weights
    model = PMHRobustRegressor("D4", encoder="linear")
    assert model.fit(rows, y, np.repeat([0, -1], N), GROUP).strength_ == 1


def test_a_shift_that_costs_nothing_leaves_the_plain_model():
    rng = np.random.default_rng(0)
    rows, domain = rng.normal(size=(900, 6)), np.repeat([0, -1], 450)
    y = rows[:, 0] + rng.normal(size=900) > 0
    rows[450:, 5] += 0.6
    ours, plain = (
        PMHRobustClassifier("D4", strength=s, max_epochs=2, random_state=0).fit(
            rows, y, domain
        )
        for s in ("auto", 0)
    )
    assert ours.sigma_.n_components_ > 0
    assert ours.strength_ == 0
    assert_allclose(ours.predict_proba(rows), plain.predict_proba(rows))


@pytest.mark.parametrize("has_pairs", [False, True])
def test_a_trial_holds_out_whole_groups_or_else_whole_domains(has_pairs):
    domain, group = np.arange(120) % 4, np.arange(120) // 2 if has_pairs else None
    rows, y = X[:120] + 3 * np.eye(80)[10 + domain], X[:120, :1]
    model = PMHRobustRegressor("D4", strength=1, alpha=1, encoder="linear")
    sigma = model.fit(rows, y, domain, group).sigma_
    data = Sample(rows, Targets(y, False), Metadata.checked(domain, group, 120))
    found = list(trials(sigma, data, 4, 1000, np.random.default_rng(0)))
    assert sum(len(trial.test.X) for trial in found) == 120
    for train, own, test, _ in found:
        name = "group" if has_pairs else "domain"
        assert not np.isin(getattr(test.known, name), getattr(train.known, name)).any()
        assert not np.allclose(own.get_covariance(), sigma.get_covariance())


def test_the_first_candidate_wins_unless_it_is_clearly_worse():
    rng = np.random.default_rng(0)
    known = Metadata.checked(None, None, 400)._replace(units=np.arange(400))
    tests, loss, noise = (
        [Sample(None, None, known)],
        rng.random(400),
        rng.normal(size=400),
    )
    noise -= noise.mean()
    assert preferred(np.array([loss, loss + noise - 0.08]), tests, False) == 0
    assert preferred(np.array([loss, loss + noise - 0.12]), tests, False) == 1
    assert preferred(np.array([loss, loss - 0.01]), tests, False) == 1
    assert preferred(np.array([loss, loss - 0.01]), tests, True) == 0


def test_the_adapters_trials_fit_with_the_weights():
    seen = []

    class Recording(LogisticRegression):
        def fit(self, X, y, sample_weight=None):
            seen.append(np.array_equal(sample_weight, 1 + y))
            return super().fit(X, y, sample_weight)

    adapter = NuisanceAdapter(Recording(), D3Augmentation([halved]), random_state=0)
    adapter.fit(X[:N], Y[:N], sample_weight=1 + Y[:N])
    assert len(seen) > 1
    assert all(seen)
