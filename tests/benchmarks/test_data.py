"""Fetching, reading and checking the benchmarks' data, on files made here."""

import hashlib
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from benchmarks import data
from benchmarks.data import _checksums, _origins
from benchmarks.data._recipes.tables import encoded
from benchmarks.data._sources import SOURCES, TRIED, UNTRIED
from benchmarks.data.kinds import KIND_OF
from benchmarks.data.suite import SUITE, WIDE, Problem

XPS = "xps_au4f", "examples/clean_Au_4f.csv"


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_a_set_is_fetched_once_and_compared_with_the_measured_copy(publish, capsys):
    published = publish(*XPS, b"# energy, counts\n1,10\n2,20\n")
    assert_array_equal(data.arrays("xps_au4f")["counts"], [10, 20])
    said = capsys.readouterr().err
    assert "untried" in said
    assert "not the copy that the manual measured" in said
    published.unlink()
    assert_array_equal(data.arrays("xps_au4f")["energy"], [1, 2])


@pytest.mark.parametrize("is_gone", [True, False])
def test_a_failed_fetch_names_the_set_and_stores_nothing(publish, is_gone):
    published = publish(*XPS, b"<html>moved</html>")
    if is_gone:
        published.unlink()
    with pytest.raises(data.MissingData, match="xps_au4f, from a local site"):
        data.arrays("xps_au4f")
    assert not list(_origins.home().rglob("*xps*"))


def test_a_named_folder_is_only_read(publish, tmp_path, monkeypatch):
    publish(*XPS, b"1,10\n2,20\n")
    monkeypatch.setenv(data.FOLDER, str(tmp_path))
    np.savez(tmp_path / "usps.npz", X=np.eye(2, dtype=np.uint8), y=[3, 7])
    X, y = data.labelled("usps")
    assert (X.dtype, y.tolist()) == (np.float64, [0, 1])
    with pytest.raises(data.MissingData, match="xps_au4f: there is no file"):
        data.arrays("xps_au4f")


def test_a_wheel_is_read_only_with_its_checksum():
    content = zipped("toy/data/a.txt", "hello")
    wheel = _origins.Wheel("toy", "1", "toy/data", hashlib.sha256(content).hexdigest())
    file = _origins.home() / "wheels" / "toy-1" / "toy-1-py3-none-any.whl"
    _origins.write(file, content)
    assert wheel.read("a.txt") == b"hello"
    _origins.write(file, zipped("toy/data/a.txt", "other"))
    with pytest.raises(OSError, match="checksum"):
        wheel.read("a.txt")
    assert not file.exists()


def test_an_archive_is_read_below_its_top_folder(tmp_path):
    (file := tmp_path / "a.zip").write_bytes(zipped("toy-abc/b/c.txt", "hello"))
    assert _origins.Archive("toy", file.as_uri()).read("b/c.txt") == b"hello"


def test_checksums_see_values_and_shapes_but_not_dtypes(tmp_path):
    X = np.arange(6).reshape(2, 3)
    np.savez(file := tmp_path / "a.npz", a=X, b=X * 1.0, c=X.reshape(3, 2), d=X + 1)
    a, b, c, d = _checksums.checksums(file).values()
    assert a == b
    assert len({a, c, d}) == 3


def test_a_table_is_filled_and_one_hot_without_constant_columns():
    columns = {"a": [1, None, 5], "b": list("xyz"), "c": list("nny"), "d": 7}
    table = pd.DataFrame(columns | {"site": list("qpq"), "y": list("bab")})
    found = encoded(table, "y", classes=True, domain="site")
    assert_array_equal(found["X"], [[1, 1, 0, 0, 0], [3, 0, 1, 0, 0], [5, 0, 0, 1, 1]])
    assert found["y"].tolist() == found["domain"].tolist() == [1, 0, 1]


def test_the_rows_of_a_group_stay_on_one_side(tmp_path, monkeypatch):
    monkeypatch.setenv(data.FOLDER, str(tmp_path))
    (tmp_path / "suite").mkdir()
    group = np.arange(40) // 4
    np.savez(tmp_path / "suite/vowel.npz", X=group[:, None], y=group % 2, group=group)
    splits = list(Problem("suite/vowel", "tables", "classes").splits())
    assert [len(split.y_test) for split in splits] == [12] * 3
    assert not any(np.isin(split.X, split.X_test).any() for split in splits)


def test_every_set_has_one_source_and_checksums():
    assert not TRIED.keys() & UNTRIED.keys()
    checksums = json.loads(_checksums.FILE.read_text())
    assert {name for name, parts in checksums.items() if parts} == set(SOURCES)
    used = {*KIND_OF, *(problem.name for problem in SUITE + WIDE)}
    elsewhere = {name.partition(":")[0] for name in used} - set(SOURCES)
    assert elsewhere == {"breast_cancer", "digits", "iris", "wine"}
