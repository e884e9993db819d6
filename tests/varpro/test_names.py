"""Fixed and tied parameters, against dense fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold

from sklearn_rep import CRVarProClassifier, CRVarProRegressor
from sklearn_rep.varpro import (
    Box,
    Exponentials,
    Function,
    GaussianPeaks,
    Kinetics,
    L2Ball,
    LorentzianPeaks,
    Polynomial,
    Tie,
    Trend,
)

from .dense import assert_same_fit, dense_fit

pytestmark = pytest.mark.filterwarnings("error")
x = np.linspace(0, 10, 120)
NAMES = "center[0]", "center[1]", "width[0]", "width[1]", "coef[0]", "coef[1]"
TRUTH = dict(zip((*NAMES, "intercept"), (4, 5.5, 0.5, 0.5, 1.5, 2, 0.25), strict=True))
NOISE = np.random.default_rng(0).normal(0, 0.02, (120, 3))


def peaks(p, x=x):
    return p["intercept"] + sum(
        p[f"coef[{j}]"]
        * np.exp(-(((x - p[f"center[{j}]"]) / p[f"width[{j}]"]) ** 2) / 2)
        for j in (0, 1)
    )


def own_peaks(X, theta):
    return torch.exp(-(((X - theta["center"]) / theta["width"]) ** 2) / 2)


y = peaks(TRUTH) + NOISE[:, 0]
START = {"center": [3.8, 5.7], "width": [0.6, 0.6]}
DOUBLET = {
    "center[1]": Tie("center[0]", offset=1.5),
    "width": "width[0]",
    "coef[0]": Tie("coef[1]", factor=0.75),
}
# Our arguments, and the same as functions of the other parameters.
CASES = {
    "doublet": (
        {"tied": DOUBLET},
        {
            "center[1]": lambda p: p["center[0]"] + 1.5,
            "width[1]": lambda p: p["width[0]"],
            "coef[0]": lambda p: 0.75 * p["coef[1]"],
        },
    ),
    "fixed": (
        {"fixed": {"center[1]": 5.5, "coef[0]": 1.5, "intercept": 0.25}},
        {
            "center[1]": lambda p: 5.5,
            "coef[0]": lambda p: 1.5,
            "intercept": lambda p: 0.25,
        },
    ),
    "blocks": (
        {"fixed": {"width": 0.5, "coef": [1.5, 2]}},
        dict.fromkeys(NAMES[2:4], lambda p: 0.5)
        | {"coef[0]": lambda p: 1.5, "coef[1]": lambda p: 2.0},
    ),
    "chain": (
        {
            "tied": {
                "intercept": Tie("coef[0]", 0.5, -0.5),
                "coef[0]": Tie("coef[1]", -1, 3.5),
            }
        },
        {
            "coef[0]": lambda p: 3.5 - p["coef[1]"],
            "intercept": lambda p: p["coef[0]"] / 2 - 0.5,
        },
    ),
    "to a fixed one": (
        {"fixed": {"width[0]": 0.5}, "tied": {"intercept": Tie("width[0]", 0.5)}},
        {"width[0]": lambda p: 0.5, "intercept": lambda p: 0.25},
    ),
    "across the blocks": (
        {"tied": {"coef[0]": Tie("width[0]", 3), "width[1]": Tie("coef[1]", 0.25)}},
        {
            "coef[0]": lambda p: 3 * p["width[0]"],
            "width[1]": lambda p: p["coef[1]"] / 4,
        },
    ),
}


def dense_case(case, y=y, **options):
    rules = CASES[case][1]
    free = [name for name in TRUTH if name not in rules]

    def named(values):
        p = dict(zip(free, values, strict=True))
        for name, rule in rules.items():
            p[name] = rule(p)
        return p

    return dense_fit(peaks, named, [TRUTH[name] for name in free], y, **options)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "params",
    [{"basis": GaussianPeaks(2)}, {"basis": own_peaks, "theta0": START}],
    ids=["no start", "function"],
)
def test_values_errors_and_dof_are_those_of_a_dense_fit(
    case, params, each_linear_solve
):
    model = CRVarProRegressor(**params, **CASES[case][0]).fit(x, y)
    assert_same_fit(model, dense_case(case))
    for name, rule in CASES[case][1].items():
        assert model.params_[name] == pytest.approx(rule(model.params_), 1e-15)
    assert_allclose(model.predict(x), peaks(model.params_))
    value = model.propagate(
        lambda theta, coef, intercept: own_peaks(5.0, theta) @ coef + intercept
    )
    assert_allclose(value, np.squeeze(model.predict([5.0], True)), 1e-5)


@pytest.mark.parametrize("case", ["doublet", "across the blocks"])
@pytest.mark.parametrize(
    "params",
    [{"solver": "lbfgs"}, {"positive": True}, {"n_init": 2, "random_state": 0}],
    ids=str,
)
def test_other_settings_reach_the_same_tied_fit(case, params):
    model = CRVarProRegressor(GaussianPeaks(2), **CASES[case][0], **params)
    assert_same_fit(model.fit(x, y), dense_case(case))


def test_ties_hold_for_counts():
    counts = np.random.default_rng(0).poisson(400 * peaks(TRUTH))
    model = CRVarProRegressor(GaussianPeaks(2), tied=DOUBLET, noise="poisson")
    assert_same_fit(model.fit(x, counts), dense_case("doublet", counts, poisson=True))


@pytest.mark.parametrize("case", ["doublet", "fixed", "across the blocks"])
def test_each_curve_of_a_map_gets_its_own_tied_fit(case):
    Y = peaks(TRUTH)[:, None] + NOISE
    model = CRVarProRegressor(GaussianPeaks(2), share_theta=False, **CASES[case][0])
    model.fit(x, Y)
    for name, value in dense_case(case, Y[:, 2]).values.items():
        assert np.resize(model.params_[name], 3)[2] == pytest.approx(value, abs=1e-5)


def test_a_global_fit_ties_each_targets_coefficients():
    Y = peaks(TRUTH)[:, None] * [1, 2, 3] + NOISE

    def named(v):
        theta = dict(zip(NAMES, (v[0], v[0] + 1.5, v[1], v[1]), strict=False))
        return theta | {"coef[0]": 0.75 * v[2:5], "coef[1]": v[2:5], "intercept": v[5:]}

    model = CRVarProRegressor(GaussianPeaks(2), tied=DOUBLET, noise="known")
    dense = dense_fit(
        lambda p: peaks(p, x[:, None]), named, [4, 0.5, *[2] * 6], Y, 0.02
    )
    assert_same_fit(model.fit(x, Y, np.full(120, 0.02**-2)), dense)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_start_finds_interleaved_doublets_with_a_faint_partner(seed):
    rng = np.random.default_rng(seed)
    centers = np.array([2, 6, 3, 7]) + rng.uniform(-0.3, 0.3, 2).repeat(2)
    heights = np.array([0.02, 1, 0.01, 0.5])
    curve = np.exp(-(((x[:, None] - centers) / 0.4) ** 2) / 2) @ heights
    tied = {"width": "width[0]"}
    for j in (0, 2):
        tied[f"center[{j + 1}]"] = Tie(f"center[{j}]", offset=4)
        tied[f"coef[{j}]"] = Tie(f"coef[{j + 1}]", 0.02)
    model = CRVarProRegressor(GaussianPeaks(4), tied=tied).fit(
        x, rng.normal(curve, 0.02)
    )
    assert_allclose(np.sort(model.theta_["center"]), np.sort(centers), atol=0.05)


def test_a_tie_joins_the_parts_of_a_sum():
    curve = np.exp(-((x - 4) ** 2) / 0.5) + 1 / (1 + (x - 4) ** 2) + 0.1 * x
    basis = GaussianPeaks() + LorentzianPeaks() + Polynomial()
    model = CRVarProRegressor(basis, tied={"center_1": "center_0"}).fit(x, curve)
    assert_allclose(np.ravel(list(model.theta_.values())), [4, 0.5, 4, 1], 1e-6)


def test_the_bounds_of_a_tied_entry_bind_its_source():
    box = {"center": Box(0, [10, 5.4])}
    model = CRVarProRegressor(GaussianPeaks(2), constraint=box, tied=DOUBLET).fit(x, y)
    assert_allclose(model.theta_["center"], [3.9, 5.4])
    assert np.isnan(model.theta_stderr_["center"]).all()
    assert model.statistics_["dof"] == 120 - 3


def test_a_fixed_coefficient_goes_with_coef_constraint():
    model = CRVarProRegressor(
        GaussianPeaks(2), coef_constraint=([1, 1], 3.5), fixed={"intercept": 0.25}
    ).fit(x, y)
    assert (model.coef_.sum(), model.intercept_) == (pytest.approx(3.5), 0.25)
    assert model.statistics_["dof"] == 120 - 5


def test_a_modules_parameters_can_be_fixed_and_tied():
    module = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Tanh())
    model = CRVarProRegressor(
        module, fixed={"0.bias": -1}, tied={"0.weight[1, 0]": Tie("0.weight[0, 0]", 2)}
    )
    torch.nn.init.constant_(module[0].weight, 0.2)
    model.fit(x, np.tanh(x[:, None] * [0.3, 0.6] - 1).sum(1))
    assert_allclose(model.theta_["0.weight"], [[0.3], [0.6]], 1e-6)


def test_the_table_and_the_summary_give_each_parameters_role():
    model = CRVarProRegressor(GaussianPeaks(2), tied=DOUBLET, fixed={"intercept": 0.25})
    table = model.fit(x, y).params_frame()
    assert table["value"].to_dict() == model.params_
    assert_array_equal(table["stderr"], list(model.params_stderr_.values()))
    roles = ["free", "tied", "free", "tied", "tied", "free", "fixed"]
    assert list(table["role"]) == roles
    lines = model.summary().splitlines()[4:11]
    assert [(line.split()[3:] or ["free"])[0] for line in lines] == roles
    table = model.fit(x, np.c_[y, y + NOISE[:, 1]]).params_frame()
    assert list(table.loc["coef[1]", "target"]) == [0, 1]
    assert_array_equal(table.loc["coef[1]", "value"], model.coef_[:, 1])
    assert table.loc["intercept", "target"] is pd.NA


@pytest.mark.parametrize(
    ("params", "message"),
    [
        (
            {"fixed": {"centre": 1}},
            r"names are center\[0\], center\[1\], .*, intercept",
        ),
        ({"tied": {"width[2]": "width[0]"}}, r"tied names 'width\[2\]'"),
        ({"tied": {"width[1]": "2 * width[0]"}}, "no parameter of this model"),
        ({"share_theta": ["lifetime"]}, "share_theta names 'lifetime'"),
        ({"fixed": {"intercept": 0}, "fit_intercept": False}, "no parameter"),
        (
            {"tied": {"width[0]": "width[1]", "width[1]": Tie("width[0]", 2)}},
            r"circle: width\[0\] follows width\[1\] follows width\[0\]",
        ),
        ({"tied": {"intercept": "intercept"}}, "circle"),
        ({"fixed": {"width": 1}, "tied": {"width[1]": "width[0]"}}, "twice"),
        ({"fixed": {"center": 11}, "constraint": Box(0, 10)}, "outside its bounds"),
        ({"fixed": {"width[0]": 0}}, r"width\[0\] is fixed at 0, which is outside"),
        ({"fixed": {"coef[0]": -1}, "positive": True}, "outside its bounds"),
        ({"fixed": {"width": np.nan}}, "finite numbers"),
        ({"fixed": {"width": "1"}}, "finite numbers"),
        ({"fixed": {"width": [1, 2, 3]}}, r"shape \(3,\)"),
        ({"fixed": {"width": [1, 2]}}, "unambiguous"),
        ({"tied": {"width[0]": 2.0}}, "a Tie or a Trend"),
        ({"tied": {"width[0]": Tie("width[1]", 0)}}, "other than 0"),
        ({"tied": {"intercept": "width"}}, "cannot make the 1 parameter"),
        ({"tied": {"width": Trend([1, 2, 3])}}, "each of the 2 column"),
        ({"tied": {"width": Trend([1, 2], 2)}}, "integer from 0 to 1"),
        ({"tied": DOUBLET, "constraint": {"center": Box(4, 5)}}, "No values within"),
        (
            {"fixed": {"width": 1}, "constraint": {"width": L2Ball(9)}},
            "only constraint",
        ),
        ({"fixed": {"coef": 1}, "coef_constraint": ([1, 1], 3)}, "No coefficients"),
        ({"share_theta": ["width"], "solver": "lbfgs"}, "cannot take solver"),
        ({"basis": None, "fixed": {"intercept": 0}}, "default basis"),
    ],
)
def test_what_cannot_be_meant_is_refused(params, message):
    model = CRVarProRegressor(GaussianPeaks(2)).set_params(**params)
    with pytest.raises(ValueError, match=message):
        model.fit(x[:, None], np.c_[y, y])


def decay(x, rate):
    return np.exp(-rate * x)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        CRVarProRegressor(
            Function(decay, {"rate": (0.01, 10)}) + GaussianPeaks(),
            tied={"width": Tie("rate", 2), "center": Trend(np.arange(3))},
            fixed={"intercept": np.zeros(3)},
        ),
        CRVarProRegressor(Kinetics(["A ->"]) + GaussianPeaks(), share_theta=["rate"]),
    ],
    ids=["function", "kinetics"],
)
def test_it_clones_and_saves_and_ignores_later_parameters(model):
    Y = decay(x, 0.3)[:, None] + np.exp(-((x[:, None] - [4, 5, 6]) ** 2) / 0.72) + NOISE
    model = clone(model).fit(x, Y)
    expected = model.predict(x, True), model.confidence_interval(x, Y, names="rate")
    saved = skops.io.dumps(model)
    twins = [
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved)),
        model.set_params(
            basis=None, fixed=None, tied=None, share_theta=True, noise="poisson"
        ),
    ]
    for twin in twins:
        assert_array_equal(twin.predict(x, True), expected[0])
        assert twin.confidence_interval(x, Y, names="rate") == expected[1]


def test_a_search_finds_the_right_splitting():
    grid = [DOUBLET | {"center[1]": Tie("center[0]", offset=d)} for d in (1.3, 1.5)]
    model = CRVarProRegressor(GaussianPeaks(2), START)
    search = GridSearchCV(
        model, {"tied": grid}, cv=KFold(2, shuffle=True, random_state=0)
    )
    assert search.fit(x, y).best_params_["tied"]["center[1]"].offset == 1.5


@pytest.mark.parametrize(
    "convert", [np.array, list, tuple, pd.Series, torch.tensor, np.ma.array]
)
def test_x_may_be_a_vector(convert):
    whole, curve = np.arange(30), np.exp(-np.arange(30) / 7) + NOISE[:30, 0]
    expected = CRVarProRegressor(Exponentials()).fit(whole[:, None], curve)
    model = CRVarProRegressor(Exponentials()).fit(vector := convert(whole), curve)
    assert model.params_ == expected.params_
    for method in ("predict", "transform", "predict_interval"):
        assert_array_equal(
            getattr(model, method)(vector), getattr(expected, method)(whole[:, None])
        )
    classifier = CRVarProClassifier(GaussianPeaks()).fit(vector, abs(whole - 12) < 5)
    assert classifier.score(vector, abs(whole - 12) < 5) == 1
