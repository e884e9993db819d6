import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_rep import (
    D1Subspace,
    D2Isotropic,
    D4DomainShift,
    D6Temporal,
    D7Adversarial,
    PMHRobustClassifier,
    PMHRobustRegressor,
)
from sklearn_rep.pmh import NuisanceAdapter, domain_splits

QUICK = {"max_epochs": 3, "hidden_layer_sizes": (8,), "random_state": 0}
DOMAIN, GROUP = np.repeat([0, 1, -1], 20), np.tile(np.arange(20), 3)
X = np.random.default_rng(0).normal(size=(20, 20))[GROUP]
Y = (X[:, 0] > 0).astype(int)
X = X + np.outer(3 * DOMAIN, np.eye(20)[1])


def output(model):
    return model.transform(X) if hasattr(model, "transform") else model.predict(X)


@pytest.mark.filterwarnings("ignore:.*not identified")
@pytest.mark.parametrize(
    "model",
    [
        *(PMHRobustClassifier(s, **QUICK) for s in ("D1", "D4", "D6")),
        PMHRobustClassifier("D4", control="signal", **QUICK),
        PMHRobustRegressor("D6", **QUICK),
        PMHRobustRegressor("D1", encoder="linear"),
        NuisanceAdapter(LogisticRegression(), "D1"),
        NuisanceAdapter(Ridge(), "D4"),
        D1Subspace(),
        D4DomainShift(),
        D6Temporal(),
    ],
)
def test_labels_of_unlabelled_rows_are_never_read(model):
    expected = output(clone(model).fit(X, Y, sample_domain=DOMAIN))
    for y in [
        np.r_[Y[:40], 1 - Y[40:]],
        np.r_[Y[:40], [np.nan] * 20],
        pd.Series([*Y[:40], *[None] * 20], dtype="Int64"),
        [*Y[:40], *["?", None] * 10],
    ]:
        assert_array_equal(output(clone(model).fit(X, y, DOMAIN)), expected)


def test_the_adversary_does_not_read_them_either():
    sigma = D7Adversarial(random_state=0)
    fits = [clone(sigma).fit(X, y, DOMAIN) for y in (Y, [*Y[:40], *[None] * 20])]
    assert_array_equal(*(fit.get_covariance() for fit in fits))


def test_unlabelled_rows_do_not_change_plain_training_or_the_score():
    model, y = PMHRobustClassifier(strength=0, **QUICK), [*(Y[:40] - 1), *"?" * 20]
    alone = clone(model).fit(X[:40], y[:40], DOMAIN[:40])
    assert_array_equal(model.fit(X, y, DOMAIN).transform(X), alone.transform(X))
    assert model.classes_.tolist() == [-1, 0]
    assert model.score(X, y, sample_domain=DOMAIN) == alone.score(X[:40], y[:40])


def test_a_missing_label_of_a_labelled_row_is_refused():
    y = pd.Series(np.where(Y, "yes", "no"), dtype=object).where(DOMAIN >= 0)
    model = PMHRobustClassifier("D4", **QUICK)
    assert model.fit(X, y, DOMAIN).classes_.tolist() == ["no", "yes"]
    assert 0 < model.score(X, y, sample_domain=DOMAIN) <= 1
    with pytest.raises(ValueError, match="missing labels"):
        model.fit(X, y.where(np.arange(60) != 5), DOMAIN)


def test_names_of_domains_and_groups_do_not_matter():
    expected = PMHRobustClassifier("D4", **QUICK).fit(X, Y, DOMAIN, GROUP)
    domain = ["z"] * 20 + ["a"] * 20 + [-1] * 20
    group = pd.Series(GROUP, index=np.arange(60)[::-1]).astype(str).astype("category")
    actual = clone(expected).fit(X, Y, domain, group)
    assert_array_equal(actual.transform(X), expected.transform(X))


def test_a_minus_one_that_has_wrapped_around_warns():
    with pytest.warns(UserWarning, match="stands for -1"):
        D4DomainShift().fit(X, Y, DOMAIN.astype(np.uint8))


@pytest.mark.parametrize(
    "domain",
    [
        np.array(["a"] * 20 + ["b"] * 20 + [-1] * 20),
        DOMAIN.astype(bytes),
        DOMAIN.astype(float).astype(str),
        pd.Series(DOMAIN).astype(str).astype("category"),
        pd.DataFrame({"lab": ["x"] * 60, "site": DOMAIN}),
        np.c_[["x"] * 60, DOMAIN],
    ],
)
def test_minus_one_marks_unlabelled_rows_among_strings(domain):
    model, y = PMHRobustRegressor("D4", encoder="linear"), np.where(DOMAIN < 0, 99, Y)
    assert_array_equal(*(clone(model).fit(X, y, d).coef_ for d in (domain, DOMAIN)))


@pytest.mark.parametrize(
    "model",
    [D1Subspace(), D4DomainShift(), PMHRobustClassifier(), NuisanceAdapter(Ridge())],
)
def test_a_domain_for_each_row_is_refused(model):
    ids = [f"cell{i}" for i in range(60)]
    with pytest.raises(
        ValueError, match=r"^sample_domain has a different value for 60"
    ):
        model.fit(X, Y, ids)
    with pytest.raises(ValueError, match="Column 'barcode' of sample_domain"):
        model.fit(X, Y, pd.DataFrame({"site": DOMAIN, "barcode": ids}))


def test_ids_are_refused_in_transform_after_a_fit_without_domains():
    model = D4DomainShift().fit(X, sample_group=np.arange(60) // 2)
    with pytest.raises(ValueError, match="a different value for 60"):
        model.transform(X, sample_domain=np.arange(60))


CLASSIFIER = PMHRobustClassifier("D4", encoder="linear", random_state=0)
REGRESSOR = PMHRobustRegressor("D4", encoder="linear")


@pytest.mark.parametrize(
    ("model", "y", "routing"),
    [
        (CLASSIFIER, np.where(DOMAIN < 0, -1, Y), False),
        (NuisanceAdapter(LogisticRegression()), np.where(DOMAIN < 0, "?", Y), False),
        (NuisanceAdapter(LogisticRegression()), np.where(DOMAIN < 0, 0, Y), True),
        (REGRESSOR, np.where(DOMAIN < 0, np.nan, X[:, 0]), False),
        (REGRESSOR, np.where(DOMAIN < 0, 50, X[:, 0]), True),
    ],
)
def test_cross_validation_does_not_score_placeholders(model, y, routing):
    # Each tested row has a partner to train on, so that the real rows are easy.
    tested = np.r_[:10, 30:40, 45:55]
    split = [(np.setdiff1d(np.arange(60), tested), tested)]
    with config_context(enable_metadata_routing=routing):
        known = {"sample_domain": DOMAIN}
        score = cross_val_score(
            model, X, y, cv=split, params=known, error_score="raise"
        )
    assert score[0] > 0.94


def test_true_labels_that_were_hidden_are_no_placeholder():
    y = np.where(DOMAIN < 0, Y + 1, Y)  # The class 2 occurs only there.
    model = NuisanceAdapter(LogisticRegression()).fit(X, y, DOMAIN)
    assert model.score(X, y) == np.mean(model.predict(X) == y)


def test_a_tested_domain_may_be_a_combination():
    sources = pd.DataFrame({"site": DOMAIN, "half": np.where(GROUP < 10, "a", "b")})
    splits = domain_splits(sources, n_splits=2, test_domain=(1, "b"))
    assert_array_equal(np.sort(np.concatenate([s[1] for s in splits])), np.r_[30:40])


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"sample_domain": DOMAIN[1:]}, "sample_domain must hold one value for each"),
        ({"sample_group": GROUP[1:]}, "sample_group must hold one value for each"),
        ({"sample_domain": DOMAIN / 2}, "integer or a string"),
        ({"sample_domain": [None] * 60}, "integer or a string"),
        ({"sample_group": np.full(60, np.nan)}, "integer or a string"),
        ({"sample_domain": [-1] * 60}, "none has a label"),
        (
            {"sample_domain": DOMAIN, "sample_group": DOMAIN},
            "partner in another domain",
        ),
    ],
)
def test_bad_metadata_is_named(metadata, message):
    with pytest.raises(ValueError, match=message):
        PMHRobustClassifier("D4", **QUICK).fit(X, Y, **metadata)


@pytest.mark.parametrize("group", [np.arange(60), np.full(60, -1)])
@pytest.mark.parametrize(
    "kind", [D1Subspace, D2Isotropic, D4DomainShift, D6Temporal, D7Adversarial]
)
def test_pairs_with_no_partner_are_refused(kind, group):
    with pytest.raises(ValueError, match="No row has a partner"):
        kind().fit(X, Y, sample_group=group)


@pytest.mark.parametrize("test_domain", [None, 1])
def test_splits_test_each_labelled_row_once_and_keep_groups_whole(test_domain):
    group = np.where(GROUP < 10, GROUP, -1)
    splits = domain_splits(DOMAIN, group, n_splits=4, test_domain=test_domain)
    tested = np.sort(np.concatenate([test for _, test in splits]))
    assert_array_equal(tested, np.arange(20 if test_domain else 0, 40))
    for train, test in splits:
        assert set(group[train]) & set(group[test]) <= {-1}
        assert not set(train) & set(test)
        assert set(range(50, 60)) <= set(train)


@pytest.mark.parametrize("y", [np.arange(100) % 5, np.arange(100) // 20])
def test_splits_do_not_follow_sorted_or_cycling_labels(y):
    assert all(len(set(y[test])) >= 4 for _, test in domain_splits(np.zeros(100, int)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test_domain": -1}, "labelled domains"), ({"n_splits": 41}, "exceeds the 40")],
)
def test_impossible_splits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        domain_splits(DOMAIN, **options)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        PMHRobustClassifier("D4", **QUICK),
        PMHRobustRegressor("D4", encoder="linear"),
        NuisanceAdapter(LogisticRegression(), "D4"),
    ],
)
def test_metadata_goes_through_a_pipeline_in_a_search(model, routing):
    y, prefix = np.where(DOMAIN < 0, -1, Y), "" if routing else "model__"
    pipeline = Pipeline([("scale", StandardScaler()), ("model", model)])
    splits = domain_splits(DOMAIN, GROUP, n_splits=2, test_domain=1)
    grid = {"model__sigma__n_components": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=splits, error_score="raise")
    with config_context(enable_metadata_routing=routing):
        search.fit(
            X, y, **{f"{prefix}sample_domain": DOMAIN, f"{prefix}sample_group": GROUP}
        )
    assert_allclose(
        search.best_estimator_[-1].sigma_.components_, np.eye(20)[[1]], atol=1e-9
    )

    train, test = splits[0]
    Z = StandardScaler().fit(X[train]).transform(X)
    by_hand = clone(model).fit(Z[train], y[train], DOMAIN[train], GROUP[train])
    assert_allclose(
        search.cv_results_["split0_test_score"], by_hand.score(Z[test], y[test])
    )
    assert model.sigma == "D4"


@pytest.mark.parametrize("routing", [False, True])
def test_metadata_reaches_a_sigma_that_is_a_step(routing):
    pipeline = Pipeline([("damp", D4DomainShift()), ("model", LogisticRegression())])
    prefix = "" if routing else "damp__"
    with config_context(enable_metadata_routing=routing):
        pipeline.fit(X[:40], Y[:40], **{f"{prefix}sample_group": GROUP[:40]})
    assert_allclose(
        pipeline.decision_function(X[40:]), pipeline.decision_function(X[:20])
    )


def test_adapter_trains_on_the_damped_labelled_rows():
    adapter = NuisanceAdapter(LogisticRegression(), "D4").fit(X, Y, DOMAIN, GROUP)
    Z = D4DomainShift().fit_transform(X, Y, sample_domain=DOMAIN, sample_group=GROUP)
    by_hand = LogisticRegression().fit(Z[:40], Y[:40])
    assert_allclose(adapter.predict_proba(X), by_hand.predict_proba(Z))
    assert not hasattr(NuisanceAdapter(Ridge()), "predict_proba")
