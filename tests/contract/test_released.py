"""Released programs keep working, and released models keep opening."""

import json
import re
from pathlib import Path

import joblib
import pytest

from sklearn_rep._core._saving import FORMAT

from .cases import DEFAULTS, PACKAGES, assert_same, fit, make_data, outputs
from .record import API, FOLDER, broken_promises, public_api

SAVED = sorted(FOLDER.glob("format_*/*.joblib"))


def test_the_public_api_is_as_recorded():
    promised, api = json.loads(API.read_text()), public_api()
    assert not broken_promises(promised, api)
    assert api == promised, "record additions with `python -m tests.contract.record`"


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        (["a", "b=1", "*c=2", "*d=3"], False),
        (["a", "b=1", "c=2"], False),
        (["a", "*b=1", "*c=2"], True),
        (["a", "b=5", "*c=2"], True),
        (["a", "b=1"], True),
        (["a", "b=1", "*c=2", "*d"], True),
    ],
)
def test_only_additions_keep_a_promise(new, is_broken):
    assert bool(broken_promises({"f": ["a", "b=1", "*c=2"]}, {"f": new})) == is_broken


def test_every_estimator_has_a_model_in_the_current_format():
    assert set(DEFAULTS) <= {
        p.stem for p in SAVED if p.parent.name == f"format_{FORMAT}"
    }


@pytest.mark.parametrize("path", SAVED, ids=lambda p: f"{p.parent.name}-{p.stem}")
def test_a_released_model_opens_whole_and_predicts_the_same(path):
    model, X, expected = joblib.load(path)
    assert_same(outputs(model, X), expected, 1e-4)
    assert vars(model).keys() >= vars(fit(model, *make_data(model))).keys()


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.__name__)
def test_every_public_name_is_in_the_manual_with_an_example(package):
    reference = (Path(__file__).parents[2] / "doc" / "api.rst").read_text()
    for name in package.__all__:
        assert re.search(rf"^ +{name}$", reference, re.MULTILINE), name
        assert ">>>" in getattr(package, name).__doc__, name
