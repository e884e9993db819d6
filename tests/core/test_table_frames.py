"""Text, categories and dates."""

import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_rep._core import Target, Treatment
from sklearn_rep._core._table._fitting import fit_table
from sklearn_rep._core._table._frame import read_frame

N = 400
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N)
WARDS = RNG.choice(["north", "south", "east"], N)
DAYS = np.datetime64("2020-01-01") + RNG.integers(0, 900, N).astype("m8[D]")
GAPS = np.where(np.arange(N) % 9 == 0, np.nan, RNG.integers(1, 60, N))


def frame(column, kind=pd.DataFrame):
    return read_frame(kind({"c": column, "x": NOISE[: len(column)]}))


def fit(column, y=None, kind=pd.DataFrame, **treatment):
    target = None if y is None else Target.of(y, y.dtype.kind == "i")
    return fit_table(frame(column, kind), Treatment(**treatment), target)


def as_text(values, blank):
    return [blank if np.isnan(v) else f"{v:g}" for v in values]


SAME = {
    "text": (
        WARDS,
        [
            pd.Categorical(WARDS, ["south", "unused", "north", "east"]),
            WARDS.astype(object),
            np.char.add(WARDS, " "),
        ],
        [
            WARDS,
            pl.Series(WARDS, dtype=pl.Categorical),
            pl.Series(WARDS, dtype=pl.Enum(sorted(set(WARDS)))),
        ],
    ),
    "numbers": (
        GAPS,
        [
            as_text(GAPS, " "),
            as_text(GAPS, None),
            pd.array(GAPS, "Int64"),
            [None if np.isnan(v) else Decimal(v) for v in GAPS],
        ],
        [as_text(GAPS, ""), pl.Series(GAPS, nan_to_null=True).cast(pl.UInt8)],
    ),
    "booleans": (
        np.where(np.isnan(GAPS), np.nan, GAPS > 30),
        [
            pd.array(np.where(np.isnan(GAPS), None, GAPS > 30), "boolean"),
            np.where(np.isnan(GAPS), None, GAPS > 30),
        ],
        [pl.Series(GAPS, nan_to_null=True) > 30],
    ),
    "dates": (
        DAYS,
        [
            DAYS.astype("M8[ns]"),
            DAYS.astype(str),
            DAYS.tolist(),
            pd.DatetimeIndex(DAYS, tz="UTC").tz_convert("Asia/Tokyo"),
            pd.DatetimeIndex(DAYS).to_period("D"),
        ],
        [DAYS, pl.Series(DAYS).cast(pl.Datetime("ms", "UTC")), DAYS.astype(str)],
    ),
    "durations": (
        (np.nan_to_num(GAPS) * 60).astype("m8[s]"),
        [[datetime.time(0, int(v)) for v in np.nan_to_num(GAPS)]],
        [
            (np.nan_to_num(GAPS) * 60_000).astype("m8[ms]"),
            [datetime.time(0, int(v)) for v in np.nan_to_num(GAPS)],
        ],
    ),
}


@pytest.mark.parametrize(("clean", "pandas", "polars"), SAME.values(), ids=list(SAME))
def test_every_form_of_a_column_gives_one_matrix(clean, pandas, polars):
    table, matrix = fit(clean)
    assert np.isfinite(matrix).all()
    assert matrix[:, table.owners == 0].std(axis=0).min() > 0
    for kind, forms in (pd.DataFrame, pandas), (pl.DataFrame, polars):
        for form in forms:
            assert_array_equal(fit(form, kind=kind)[1], matrix)
            assert_array_equal(table(frame(form, kind)), matrix)


def test_levels_are_one_hot_and_a_new_one_is_none_of_them():
    table, matrix = fit(np.where(np.isnan(GAPS), None, WARDS))
    assert_array_equal(matrix[:, 1:].sum(axis=1), 1)
    assert_array_equal(matrix[:, 1], np.isnan(GAPS))
    assert_array_equal(
        table(frame(["west", "east", " "]))[:, 1:3], [[0, 0], [0, 1], [1, 0]]
    )
    assert table(frame([np.nan]))[0, 1] == 1


def test_a_category_of_numbers_is_levels_in_any_dtype():
    codes = np.arange(N) % 3
    table, matrix = fit(pd.Categorical(codes))
    assert_array_equal(matrix[:, 1:], np.eye(3)[codes])
    for form in codes, codes * 1.0, codes.astype(str):
        assert_array_equal(table(frame(form)), matrix)


def test_levels_that_look_like_numbers_or_booleans_may_come_as_such():
    table, matrix = fit(np.array(["1", "A", "B"])[np.arange(N) % 3])
    assert_array_equal(table(frame([1])), matrix[:1])
    table, matrix = fit(pd.Categorical(NOISE > 0))
    assert_array_equal(table(frame(NOISE > 0)), matrix)


def test_postcodes_with_a_leading_zero_are_levels():
    assert fit(RNG.choice(["02139", "01002", "04401"], N))[0].width == 4


def test_a_word_among_numbers_is_a_level_beside_their_values():
    table, matrix = fit(as_text(GAPS, "<1"))
    assert_array_equal(matrix[:, 0][GAPS > 0], GAPS[GAPS > 0])
    assert_array_equal(matrix[:, -1], np.isnan(GAPS))
    assert np.isfinite(table(frame(["other"]))).all()


def test_a_named_word_is_missing():
    assert_array_equal(fit(as_text(GAPS, "?"), missing_values=["?"])[1], fit(GAPS)[1])


def test_a_duration_of_999_seconds_is_no_code():
    seconds = np.append(999, np.arange(N - 1) % 9)
    table, _ = fit(seconds.astype("m8[s]"))
    assert not table.had_missing


def test_a_date_shows_its_weekday_and_its_season_to_a_linear_model():
    table, matrix = fit(DAYS)
    design = np.c_[np.ones(N), matrix[:, 2:]]
    season = np.cos(2 * np.pi * pd.DatetimeIndex(DAYS).day_of_year / 365)
    for y in ~np.is_busday(DAYS), season:
        fitted = design @ np.linalg.lstsq(design, y * 1.0, rcond=None)[0]
        assert np.corrcoef(fitted, y)[0, 1] > 0.8
    assert np.isfinite(table(frame(np.array(["NaT"], "M8[s]")))).all()


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (WARDS, GAPS),
        (GAPS, WARDS),
        (GAPS, DAYS),
        (DAYS, GAPS),
        (WARDS, DAYS),
        (DAYS, WARDS),
    ],
)
def test_a_column_of_another_kind_is_named(fitted, given):
    with pytest.raises(ValueError, match=r"Column 'c' of X held .* in fit, but now"):
        fit(fitted)[0](frame(given))


# Many levels


SHOPS = RNG.integers(100, size=N)
NAMES = np.char.add("shop ", SHOPS.astype(str))


def test_rare_levels_are_coded_by_y_from_other_rows():
    effects = RNG.normal(size=100)
    y = effects[SHOPS] + RNG.normal(0, 0.5, N)
    table, matrix = fit(NAMES, y)
    assert table.width < 15
    new = table(frame(NAMES))[:, -1]
    assert np.corrcoef(new, effects[SHOPS])[0, 1] > 0.8
    own_noise = y - effects[SHOPS]
    leaks = [np.corrcoef(code, own_noise)[0, 1] for code in (matrix[:, -1], new)]
    assert abs(leaks[0]) < 0.1 < leaks[1]


@pytest.mark.parametrize("y", [None, RNG.normal(size=N), RNG.integers(12, size=N)])
def test_rare_levels_that_say_nothing_of_y_are_not_kept(y):
    assert fit(NAMES, y)[0].encodings[0].rare == []


def test_copies_of_a_row_do_not_make_its_id_a_predictor():
    rows = np.arange(N) // 4
    X = pd.DataFrame({"id": np.char.add("id", rows.astype(str)), "x": NOISE[rows]})
    target = Target.of(RNG.integers(2, size=N)[rows], are_classes=True)
    assert fit_table(read_frame(X), Treatment(), target)[0].width == 1


def test_no_level_of_a_single_row_is_saved():
    column = np.where(np.arange(N) % 4, NAMES, [f"secret{i}" for i in range(N)])
    table, _ = fit(column, SHOPS % 2)
    assert table.encodings[0].rare
    assert b"secret" not in pickle.dumps(table.state)


def test_free_text_and_an_empty_column_are_left_out():
    for column in [f"note number {i}" for i in range(N)], [None] * N:
        table, matrix = fit(column)
        assert_allclose(matrix, NOISE[:, None])
        assert_allclose(table(frame(["anything"])), NOISE[:1, None])


def test_a_table_of_nothing_but_ids_is_refused():
    X = pd.read_csv(io.StringIO("id\na\nb\nc\n"))
    with pytest.raises(ValueError, match="no column to learn from"):
        fit_table(read_frame(X), Treatment())
