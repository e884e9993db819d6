import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import fractional_matrix_power, subspace_angles

from sklearn_rep import (
    D1Subspace,
    D2Isotropic,
    D3Augmentation,
    D4DomainShift,
    D5Compositional,
    D6Temporal,
    D7Adversarial,
    PMHRobustRegressor,
    SigmaTaskEstimator,
)
from sklearn_rep.pmh import GivenSigma
from sklearn_rep.pmh._sigma import _spectrum

from ..ignored import shares_settings

D = 12
BASIS = np.linalg.qr(np.random.default_rng(0).normal(size=(D, D)))[0].T
FACTOR = np.array([[2.0], [1.0]]) * BASIS[:2]
PLANTED = FACTOR.T @ FACTOR


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def nuisance(rng, n):
    return rng.normal(size=(n, 2)) @ FACTOR


def assert_planted(sigma, tolerance=0.1):
    error = np.linalg.norm(sigma.get_covariance() - PLANTED)
    assert error < tolerance * np.linalg.norm(PLANTED)
    assert sigma.n_components_ == 2
    assert sigma.eigengap_ > 10


class Rows(SigmaTaskEstimator):
    """An eighth estimator, whose displacements are X itself."""

    def displacements(self, X, y, sample_domain, sample_group, rng):
        return X


@pytest.mark.parametrize("continuous", [False, True])
def test_d1_finds_the_planted_subspace_despite_label_shift(rng, continuous):
    domain = np.repeat(np.arange(4), 500)
    y = rng.normal(domain) if continuous else rng.binomial(2, 0.2 + 0.2 * domain)
    offsets = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ FACTOR
    X = np.outer(5 * y, BASIS[5]) + offsets[domain] + rng.normal(0, 0.3, (2000, D))
    sigma = D1Subspace().fit(X, y, sample_domain=domain)
    assert sigma.n_components_ == 2
    assert subspace_angles(sigma.components_.T, FACTOR.T).max() < 0.1
    assert sigma.signal_share_ < 0.01
    along = X + np.outer(5 * y, BASIS[0])
    share = D1Subspace().fit(along, y, sample_domain=domain).signal_share_
    assert share == pytest.approx(0.5, abs=0.05)
    projector = sigma.get_covariance() / sigma.explained_variance_[0]
    assert_allclose(projector @ projector, projector, atol=1e-12)


def test_d2_finds_the_noise_of_one_measurement(rng):
    group = np.repeat(np.arange(300), 3)
    X = rng.normal(0, 5, (300, D))[group] + rng.normal(0, 0.5, (900, D))
    sigma = D2Isotropic().fit(X, sample_group=group)
    assert sigma.components_ is None
    assert sigma.explained_variance_ == pytest.approx(0.25, rel=0.05)
    assert_allclose(sigma.get_covariance(), sigma.explained_variance_ * np.eye(D))


def test_d3_finds_the_planted_sigma_under_a_floor_of_noise(rng):
    def augment(X, rng):
        X += nuisance(rng, len(X)) + rng.normal(0, 0.1, X.shape)
        return X

    X = rng.normal(size=(3000, D))
    before = X.copy()
    assert_planted(D3Augmentation([augment], random_state=0).fit(X))
    assert_array_equal(X, before)


def test_d3_averages_uncentred_moments():
    shifts = [lambda X, rng: X + FACTOR[0], lambda X, rng: X + FACTOR[1]]
    assert_allclose(D3Augmentation(shifts).fit(np.eye(D)).get_covariance(), PLANTED / 2)


@pytest.mark.parametrize(
    ("name", "rank"), [("offset", 1), ("baseline", 3), ("lighting", 9), ("noise", 32)]
)
@shares_settings
def test_built_in_augmentations_have_their_rank(rng, name, rank):
    sigma = D3Augmentation(name, input_shape=(2, 4, 4), random_state=0)
    assert sigma.fit(rng.normal(size=(50, 32))).n_components_ == rank


@pytest.mark.parametrize("name", ["lighting", "shift"])
def test_image_augmentations_follow_the_channel_order(rng, name):
    X = rng.normal(size=(20, 24))
    order = np.arange(24).reshape(2, 3, 4).transpose(1, 2, 0).ravel()
    first = D3Augmentation(name, input_shape=(2, 3, 4), random_state=0)
    expected = first.fit(X).get_covariance()[np.ix_(order, order)]
    last = first.set_params(channels_last=True).fit(X[:, order])
    assert_allclose(last.get_covariance(), expected, atol=1e-10)
    assert np.trace(expected) > 1


def test_d4_finds_the_planted_sigma_from_shuffled_pairs(rng):
    source, order = rng.normal(0, 5, (2000, D)), rng.permutation(4000)
    X = np.vstack([source, source + nuisance(rng, 2000)])[order]
    domain, group = np.repeat([0, -1], 2000)[order], np.tile(np.arange(2000), 2)[order]
    sigma = D4DomainShift().fit(X, sample_domain=domain, sample_group=group)
    assert_planted(sigma)
    assert sigma.eigengap_ == np.inf


@pytest.mark.parametrize("y", [None, np.linspace(0, 1, 60)])
def test_d4_as_published_takes_the_shift_of_the_mean(rng, y):
    X = rng.normal(size=(60, D))
    X[30:] += 5 * BASIS[0]
    sigma = D4DomainShift(match_groups=False)
    sigma.fit(X, y, sample_domain=np.repeat([3, -1], 30))
    shift = X[30:].mean(axis=0) - X[:30].mean(axis=0)
    assert_allclose(sigma.get_covariance(), np.outer(shift, shift))


def test_d4_with_labels_takes_the_shifts_of_the_class_means(rng):
    X, y, site = rng.normal(size=(60, D)), np.arange(60) % 2, np.repeat(["a", "b"], 30)
    X[30:] += 5 * BASIS[y[30:]]
    shifts = np.array([X[30 + c :: 2].mean(0) - X[c:30:2].mean(0) for c in (0, 1)])
    sigma = D4DomainShift().fit(X, y, sample_domain=site)
    assert_allclose(sigma.get_covariance(), shifts.T @ shifts / 2)


@pytest.mark.parametrize(
    "columns", [[1, 3], [-9, 1], ["b", "d"], slice(1, 4, 2), np.isin(range(D), [1, 3])]
)
def test_d5_is_the_covariance_of_its_columns(rng, columns):
    X = rng.normal(7, 1, (40, D)) @ BASIS
    expected = np.zeros((D, D))
    expected[np.ix_([1, 3], [1, 3])] = np.cov(X[:, [1, 3]].T, bias=True)
    sigma = D5Compositional(columns).fit(pd.DataFrame(X, columns=list("abcdefghijkl")))
    assert_allclose(sigma.get_covariance(), expected, atol=1e-12)


@pytest.mark.parametrize("continuous", [False, True])
def test_d6_finds_the_step_of_interleaved_walks_whose_label_changes(rng, continuous):
    walks = nuisance(rng, 4000).reshape(40, 100, D).cumsum(axis=0)
    y = rng.normal(size=4000) if continuous else np.repeat([0, 1], 2000)
    X = (walks + rng.normal(0, 9, (100, D))).reshape(-1, D) + np.outer(9 * y, BASIS[5])
    sigma = D6Temporal(random_state=0).fit(X, y, sample_group=np.tile(range(100), 40))
    assert_allclose(sigma.get_covariance(), PLANTED, atol=0.1)
    # Two of T steps of a random walk are (T + 1) / 3 steps apart on average.
    apart = (41 if continuous else 21) / 3
    assert_allclose(sigma.accumulated_variance_[:2], [4 * apart, apart], rtol=0.3)


def test_d7_finds_the_worst_direction_of_a_linear_task(rng):
    signs = rng.choice([-1.0, 1.0], D)
    X = rng.normal(size=(300, D))
    sigma = D7Adversarial(0.1, random_state=0).fit(X, X @ signs > 0)
    assert_allclose(sigma.get_covariance(), 0.01 * np.outer(signs, signs), atol=0.002)


def test_d7_finds_the_planted_sigma_from_rewrites(rng):
    texts = rng.normal(size=(2000, D))
    X, group = np.vstack([texts, texts + nuisance(rng, 2000)]), np.tile(range(2000), 2)
    assert_planted(D7Adversarial().fit(X, sample_group=group))


def test_one_method_makes_a_new_estimator(rng):
    X = rng.integers(0, 200, (4, D)).astype(np.uint8)
    expected = X.T.astype(float) @ X / 4
    assert_allclose(Rows().fit(sparse.csr_array(X)).get_covariance(), expected)
    model = PMHRobustRegressor(Rows(), encoder="linear").fit(X, X[:, 0])
    assert_allclose(model.sigma_.get_covariance(), expected)


def test_a_subclass_may_have_a_constructor_of_its_own():
    class Constant(SigmaTaskEstimator):
        def __init__(self, size=1.0):
            self.size = size

        def displacements(self, X, y, sample_domain, sample_group, rng):
            return self.size * FACTOR * np.sqrt(2)

    model = PMHRobustRegressor(Constant(), encoder="linear").fit(np.eye(D), range(D))
    assert_planted(model.sigma_, 1e-9)


def test_sigmas_add(rng):
    X = rng.normal(size=(30, D))
    terms = [GivenSigma(PLANTED), D5Compositional([0, 1]), D2Isotropic(0.5)]
    expected = sum(term.fit(X).get_covariance() for term in terms)
    assert_allclose((terms[0] + terms[1] + terms[2]).fit(X).get_covariance(), expected)
    model = PMHRobustRegressor(terms, encoder="linear").fit(X, X[:, 0])
    assert_allclose(model.sigma_.get_covariance(), expected)


@pytest.mark.parametrize("floor", [0.0, 0.5])
def test_transform_and_sample_follow_sigma(rng, floor):
    X = rng.normal(3, 2, (30, D))
    sigma = (GivenSigma(PLANTED) + D2Isotropic(floor)).set_params(damping=3.0).fit(X)
    matrix = sigma.get_covariance()
    root = fractional_matrix_power(np.eye(D) + 3 * matrix / X.var(axis=0).mean(), -0.5)
    assert_allclose(sigma.transform(X), X @ root.real)
    draws = sigma.sample(20_000, random_state=0)
    assert_allclose(draws.T @ draws / 20_000, matrix, atol=0.05)


def test_infinite_damping_projects_the_nuisance_out(rng):
    X = rng.normal(size=(30, D))
    sigma = GivenSigma(PLANTED, damping=np.inf).fit(X)
    assert_allclose(sigma.transform(X + nuisance(rng, 30)), X @ BASIS[2:].T @ BASIS[2:])


def test_eigengap_is_of_the_untruncated_spectrum_and_warns_near_one():
    matrix, X = np.diag([9.0, 3.0, 2.9]), np.eye(3)
    assert GivenSigma(matrix, n_components=1).fit(X).eigengap_ == pytest.approx(3)
    assert GivenSigma(matrix).fit(X).eigengap_ == np.inf
    with pytest.warns(UserWarning, match="not identified.* 1.03"):
        GivenSigma(matrix, n_components=2).fit(X)


def test_a_floor_of_noise_is_kept_as_one_number(rng):
    X = nuisance(rng, 5000) + rng.normal(0, 0.3, (5000, D))
    sigma = Rows(damping=np.inf).fit(X)
    assert sigma.n_components_ == 2
    assert sigma.isotropic_variance_ == pytest.approx(0.09, rel=0.05)
    assert_allclose(sigma.get_covariance(), X.T @ X / 5000, atol=0.01)
    assert_allclose(sigma.transform(BASIS[2:]), BASIS[2:], atol=0.02)


def test_automatic_rank_keeps_a_spectrum_that_has_no_floor():
    assert Rows().fit(np.diag(0.3 ** np.arange(D))).n_components_ == D


def test_a_sketch_finds_a_low_rank_and_keeps_the_trace_of_a_high_one(rng, monkeypatch):
    monkeypatch.setattr(_spectrum, "EXACT_SIZE", 8)
    monkeypatch.setattr(_spectrum, "SKETCH_RANK", 8)
    noise = rng.normal(0, 0.1, (2000, D))
    assert_planted(Rows(random_state=0).fit(nuisance(rng, 2000) + noise))
    sigma = Rows(random_state=0).fit(noise)
    assert sigma.n_components_ == 8
    assert np.trace(sigma.get_covariance()) == pytest.approx(
        (noise**2).sum() / 2000, rel=0.02
    )


def test_very_wide_data_needs_no_square_matrix(rng):
    X = rng.standard_normal((8, 100_000), dtype=np.float32)
    X[4:] = X[:4] + 1
    sigma = D4DomainShift().fit(X, sample_group=[0, 1, 2, 3] * 2)
    damped = sigma.transform(X)
    assert_allclose(damped[4:], damped[:4], atol=1e-4)
    with pytest.raises(ValueError, match="components_"):
        sigma.get_covariance()


@pytest.mark.parametrize(
    ("sigma", "remedy"),
    [
        (D1Subspace(), "sample_domain"),
        (D4DomainShift(), "sample_domain"),
        (D5Compositional(), "columns"),
    ],
)
def test_without_knowledge_it_is_the_identity_and_warns(rng, sigma, remedy):
    X = rng.normal(size=(10, D))
    with pytest.warns(UserWarning, match=remedy):
        assert_array_equal(sigma.fit_transform(X, np.arange(10) % 2), X)


@pytest.mark.parametrize(
    ("sigma", "message"),
    [
        (GivenSigma(np.diag([1, -1, 1])), "positive semi-definite"),
        (GivenSigma(np.triu(np.ones((3, 3)))), "symmetric"),
        (GivenSigma(np.eye(2)), r"shape \(3, 3\)"),
        (GivenSigma(np.full((3, 3), np.nan)), "NaN"),
        (D3Augmentation(lambda X, rng: X[:, 1:]), "keep the shape"),
        (D3Augmentation(lambda X, rng: X * np.nan), "NaN"),
        (D3Augmentation("blur"), "among"),
        (D3Augmentation([]), "empty"),
        (D3Augmentation("lighting"), "input_shape"),
        (D4DomainShift(n_components=4), "n_features=3"),
        (D5Compositional([3]), "positions"),
        (D5Compositional(["a"]), "column names"),
        (D7Adversarial(), "requires y"),
    ],
)
def test_bad_parameters_are_named(sigma, message):
    with pytest.raises(ValueError, match=message):
        sigma.fit(np.eye(3))
