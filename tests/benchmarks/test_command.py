"""`python -m benchmarks`, and the scoreboard's stored rows."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks._catalogue import catalogue, select
from benchmarks.data._sources import TRIED, UNTRIED
from benchmarks.scoreboard import _page, _results

ROOT = Path(__file__).parents[2]
BENCHMARKS = catalogue()


@pytest.fixture(autouse=True)
def _read_once(monkeypatch):
    monkeypatch.setattr(command, "catalogue", lambda: BENCHMARKS)


def test_without_a_name_it_lists_benchmarks_and_cases(capsys):
    command.main([])
    listed = capsys.readouterr().out
    assert {"data", "gpu", "scoreboard", "varpro.fits"} <= set(listed.splitlines())
    assert "Cases: nist many_targets coverage" in listed


def test_a_name_stands_for_a_benchmark_a_folder_or_all():
    names = ["data", "pmh.a", "pmh.b", "speed"]
    assert select("pmh.a", names) == ["pmh.a"]
    assert select("pmh", names) == ["pmh.a", "pmh.b"]
    assert select("all", names) == names[1:]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ddlc", "there is no 'ddlc'"),
        ("ddcl accuracy", "needs one benchmark"),
        ("speed --data nowhere", "nowhere is not a folder"),
        ("varpro.fits nits", "unknown cases"),
        ("data mnist", "unknown sets"),
    ],
)
def test_a_wrong_command_says_why(arguments, message, capsys):
    with pytest.raises(SystemExit) as stop:
        command.main(arguments.split())
    assert stop.value.code
    assert message in capsys.readouterr().err


def test_every_case_that_lacks_data_is_named(tmp_path):
    with pytest.raises(SystemExit, match=r"tcspc: tcspc_atto550.*\n.*raman_fitspy"):
        command.main(["varpro.spectra", "tcspc", "raman", "--data", str(tmp_path)])


def test_a_folder_is_checked(tmp_path, capsys):
    np.savez(tmp_path / "usps.npz", X=np.eye(2), y=[0, 1])
    with pytest.raises(SystemExit, match=r"Could not get 1 set\(s\):\n  colon"):
        command.main(["data", "colon", "usps", "--data", str(tmp_path)])
    assert "usps: differs in X, y" in capsys.readouterr().out


def test_one_row_of_the_scoreboard_is_measured_again(tmp_path, monkeypatch):
    key, before = ("clusters", "iris", "k-means"), _results.read(_results.FILE)
    (file := tmp_path / "results.csv").write_bytes(_results.FILE.read_bytes())
    monkeypatch.setattr(_results, "FILE", file)
    monkeypatch.setattr(_page, "FILE", tmp_path / "page.inc")
    _results.store(file, key, 0.0, 0.0)
    command.main(["scoreboard", "--set", "iris", "--model", "k-means"])
    after = _results.read(file)
    assert float(after.pop(key)["score"]) > 0.7
    assert after == {other: row for other, row in before.items() if other != key}
    assert "k-means" in _page.FILE.read_text()


def test_the_manual_shows_the_stored_rows():
    stored, plan = _results.read(_results.FILE), _results.planned()
    assert stored.keys() == plan.keys()
    assert _page.render(stored, plan) == _page.FILE.read_text(encoding="utf-8")


def test_the_manual_marks_each_untried_source():
    tried, untried = (
        (ROOT / "doc/benchmarks.rst").read_text().split("Untried sources\n")
    )
    for sources, text in ((TRIED, tried), (UNTRIED, untried)):
        names = {re.sub("^suite/|(?<=nist)/.*", "", name) for name in sources}
        assert names <= set(re.findall(r"`(\w+)`", text))
