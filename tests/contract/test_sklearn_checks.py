"""scikit-learn's own checks, with no expected failure and no tag that skips one."""

import pytest
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from .cases import ANY_WIDTH, DEFAULTS, EVERY_MODE, over, quick

LEFT_OUT_FOR_TRANSFORMERS = [
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
]


def shortened(estimator):
    """Enough training for the checks that ask for a good fit, and no more."""
    enough = {"max_epochs": 30, "learning_rate": 0.02, "max_iter": 15}
    own = estimator.get_params(deep=False)
    if getattr(estimator, "encoder", None) in ("gated", "diagonal", "linear"):
        enough = {name: own[name] for name in enough if name in own}
    return quick(estimator, **{k: v for k, v in enough.items() if k in own})


@pytest.mark.slow
@parametrize_with_checks(list(DEFAULTS.values()))
def test_defaults(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([shortened(mode) for mode in ANY_WIDTH.values()])
def test_modes(estimator, check):
    is_sparse_check = "check_estimator_sparse" in str(check)
    if is_sparse_check and getattr(estimator, "n_clusters", None) == "auto":
        pytest.skip("these checks expect four columns from any predict_proba")
    if "equivalence" in str(check) and getattr(estimator, "sigma", None) == "D6":
        pytest.skip("this check shuffles the rows, whose order D6 reads as time")
    check(estimator)


@over(EVERY_MODE)
def test_no_tag_switches_a_check_off(estimator):
    tags = get_tags(estimator)
    assert not (tags.non_deterministic or tags.no_validation or tags._skip_test)
    assert tags.requires_fit
    for task in (tags.classifier_tags, tags.regressor_tags):
        assert task is None or not task.poor_score


@over(DEFAULTS)
@pytest.mark.parametrize(
    "check", ["check_dataframe_column_names_consistency", "check_param_validation"]
)
def test_checks_left_out(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, quick(estimator))


@over(DEFAULTS, lambda estimator: hasattr(estimator, "transform"))
@pytest.mark.parametrize("check", LEFT_OUT_FOR_TRANSFORMERS)
def test_transformer_checks_left_out(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, quick(estimator))
