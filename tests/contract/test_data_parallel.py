"""One fit, shared among gloo processes on this machine."""

import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from numpy.testing import assert_allclose

from sklearn_rep import data_parallel

from .cases import assert_same
from .ranks import CASES, HELD_OUT, trained, validated


def run_ranks(size, folder, module="tests.contract.ranks", *more):
    command = [sys.executable, "-m", module]
    root = Path(__file__).parents[2]
    processes = [
        subprocess.Popen([*command, str(rank), str(size), folder, *more], cwd=root)
        for rank in range(size)
    ]
    try:
        assert [process.wait(timeout=300) for process in processes] == [0] * size
    finally:
        for process in processes:
            process.kill()
    return [joblib.load(folder / f"{rank}.joblib") for rank in range(size)]


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.slow
def test_ranks_take_the_steps_of_one_process_and_fail_together(
    size, tmp_path, subtests
):
    ranks = run_ranks(size, tmp_path)
    for name, estimator in CASES.items():
        with subtests.test(f"the gradient of {name}"):
            gradient, _, history = trained(estimator)
            for rank in ranks:
                assert_allclose(
                    rank[name][0], gradient, atol=2e-4 * abs(gradient).max()
                )
                assert_allclose(rank[name][2]["loss"][0], history["loss"][0], rtol=1e-3)
    for name in [*CASES, "paced", "unseeded"]:
        with subtests.test(f"the ranks end equal for {name}"):
            for rank in ranks[1:]:
                assert_same(rank[name][1], ranks[0][name][1], tolerance=0)
    for name, estimator in HELD_OUT.items():
        with subtests.test(f"the best state of {name}"):
            expected, history = validated(estimator)
            for rank in ranks:
                assert_same(rank[name][0], ranks[0][name][0], tolerance=0)
                assert_same(rank[name][0], expected, 1e-3)
                assert_same(rank[name][1], history, 1e-3)
    with subtests.test("errors"):
        for number, rank in enumerate(ranks):
            errors, lost = rank["errors"], "has lost another rank"
            assert ("disk is full" if number == 1 else lost) in errors["in a step"]
            assert ("infinity" if number == 1 else lost) in errors["before training"]
            assert "differ in X" in errors["other rows"]
            assert "differ in their loss" in errors["other labels"]
            assert "differ in random_state" in errors["other seeds"]
            assert errors["none"] == "None"


def test_a_process_group_is_asked_for():
    with pytest.raises(RuntimeError, match="torchrun"), data_parallel():
        pass
