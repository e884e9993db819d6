"""How a later release reads what this one saved."""

import pytest

import sklearn_rep as rep
from sklearn_rep import varpro
from sklearn_rep._core._estimator import _saving


def reopened(saved, cls):
    loaded = object.__new__(cls)
    loaded.__setstate__(saved.__getstate__())
    return loaded


class LaterBall(varpro.L1Ball):
    _earlier_defaults = {"adaptive": False}  # noqa: RUF012

    def __init__(self, radius=1.0, *, shift=0.5, adaptive="auto"):
        super().__init__(radius)
        self.shift = shift
        self.adaptive = adaptive


def test_an_absent_parameter_gets_the_value_that_keeps_the_behaviour():
    loaded = reopened(varpro.L1Ball(3.0), LaterBall)
    assert loaded.get_params() == {"radius": 3.0, "shift": 0.5, "adaptive": False}
    assert reopened(LaterBall(), LaterBall).adaptive == "auto"


def test_a_subclass_gets_the_absent_parameters_that_it_hides():
    class Tens(rep.DDCLClusterer):
        def __init__(self):
            super().__init__(10)

    saved = Tens()
    del saved.n_init
    assert vars(reopened(saved, Tens)) == vars(Tens())


@pytest.mark.parametrize(("age", "expected"), [(0, ""), (1, "cd"), (2, "abcd")])
def test_steps_run_by_format_and_base_classes_first(age, expected, monkeypatch):
    def step(mark):
        return lambda attributes: attributes.update(log=attributes["log"] + mark)

    now = _saving.FORMAT

    class Parent(_saving.Saved):
        _migrations = {now: step("a"), now + 1: step("c")}  # noqa: RUF012

    class Child(Parent):
        _migrations = {now: step("b"), now + 1: step("d")}  # noqa: RUF012

    class Heir(Child):
        log = ""

    saved = Heir()
    saved.log = ""
    state = saved.__getstate__() | {"_format": now + 2 - age}
    monkeypatch.setattr(_saving, "FORMAT", now + 2)
    saved.__setstate__(state)
    assert saved.log == expected
