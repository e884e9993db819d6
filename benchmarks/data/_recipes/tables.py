"""Tables: as published for the raw ones, and otherwise as a matrix of numbers."""

import io

import numpy as np
import pandas as pd
from scipy.io import loadmat
from sklearn.datasets import load_svmlight_file

from .shared import codes, r_objects, rdataset, sample

MAX_ROWS = 4000
MAX_LEVELS = 20


def _columns(values):
    """Return a column of numbers with its gaps filled, or one column for each level."""
    if pd.api.types.is_numeric_dtype(values):
        return values.fillna(values.median()).to_frame()
    values = values.astype(object).fillna("(missing)").astype(str)
    if values.nunique() > MAX_LEVELS:
        common = values.value_counts().index[: MAX_LEVELS - 1]
        values = values.where(values.isin(common), "(other)")
    return pd.get_dummies(values, drop_first=values.nunique() == 2)


def encoded(table, target, drop=(), *, classes=False, size=None, **marks):
    """Return X without constant columns, y, and the codes of the columns in `marks`."""
    if size:
        table = table.iloc[sample(len(table), size)]
    columns = table.drop(columns=[target, *drop, *marks.values()])
    X = np.hstack([_columns(c).to_numpy(np.float32) for _, c in columns.items()])
    y = codes(table[target]) if classes else table[target].to_numpy(float)
    found = {"X": X[:, np.ptp(X, axis=0) > 0], "y": y}
    return found | {name: codes(table[column]) for name, column in marks.items()}


def from_r(name, target, drop=(), **options):
    return lambda origin: encoded(rdataset(origin, name), target, drop, **options)


def _text(origin, path, **options):
    """Read a table without a header. KEEL's lines of metadata start with "@"."""
    options = {"header": None, "comment": "@", "na_values": "?"} | options
    return pd.read_csv(origin.open(path), skipinitialspace=True, **options)


def from_text(path, drop=(), sep=",", **options):
    """Return the recipe of a file whose last column is the target."""

    def recipe(origin):
        table = _text(origin, path, sep=sep)
        return encoded(table, table.columns[-1], drop, **options)

    return recipe


def from_excel(path, drop=(), **options):
    def recipe(origin):
        table = pd.read_excel(origin.open(path))
        return encoded(table, table.columns[-1], drop, **options)

    return recipe


def raw(name, target, drop=()):
    def recipe(origin):
        return rdataset(origin, name).dropna(subset=target).drop(columns=list(drop))

    return recipe


def star_math(origin):
    columns = (
        "gender ethnicity birth stark star1 readk mathk lunchk lunch1 schoolk school1 "
        "degree1 ladder1 experience1 tethnicity1 math1"
    )
    table = rdataset(origin, "AER/STAR")[columns.split()].dropna(subset="math1")
    return table.sample(MAX_ROWS, random_state=0).sort_index()


def crash_years(origin):
    """Whether the first occupant of a vehicle was severely injured or killed."""
    table = rdataset(origin, "DAAG/nassCDS").query("injSeverity <= 4")
    table = table.drop_duplicates(["caseid", "yearacc"])
    table = table.assign(severe=table.injSeverity >= 3)
    drop = "weight", "dead", "injSeverity", "caseid"
    return encoded(table, "severe", drop, classes=True, size=MAX_ROWS, domain="yearacc")


def wine_colour(origin):
    """Whether a wine is rated 6 or more, for 1,300 of each colour."""
    parts = []
    for colour in ("red", "white"):
        path = f"regression/winequality_{colour}/winequality-{colour}.csv"
        table = pd.read_csv(origin.open(path), sep=";").assign(colour=colour)
        parts.append(table.drop_duplicates().sample(1300, random_state=0))
    table = pd.concat(parts).assign(quality=lambda both: both.quality >= 6)
    return encoded(table, "quality", classes=True, domain="colour")


def orange_juice(origin):
    table = rdataset(origin, "ISLR/OJ").astype({"StoreID": str})
    return encoded(table, "Purchase", ["Store7", "STORE"], classes=True)


def leaf_flavia(origin):
    """The features of the images, without the columns that describe the shape."""
    table = rdataset(origin, "modeldata/leaf_id_flavia")
    described = table.select_dtypes(exclude="number").columns.drop("species")
    return encoded(table, "species", described, classes=True)


def marketing(origin):
    table = _text(origin, "marketing.dat")
    table = table.astype(dict.fromkeys([1, 4, 9, 10, 11, 12], str))
    return encoded(table, 13, classes=True, size=MAX_ROWS)


def skillcraft(origin):
    table = _text(origin, "regression/skillcraft1/SkillCraft1_Dataset.csv", header=0)
    return encoded(table, "LeagueIndex", ["GameID"])


def soybean(origin):
    """The diseases with at least ten plants."""
    table = r_objects(origin, "data/Soybean.rda")["Soybean"]
    table = table[table.groupby("Class").Class.transform("size") >= 10]
    return encoded(table.astype({"Class": str}), "Class", classes=True)


def satimage(origin):
    files = (f"classification/satimage/sat.{part}.txt" for part in ("trn", "tst"))
    rows = np.vstack([np.loadtxt(origin.open(file), np.uint8) for file in files])
    return {"X": rows[:, :-1], "y": codes(rows[:, -1])}


def concrete(origin):
    rows = pd.read_excel(origin.open("regression/concrete/Concrete_Data.xls")).values
    return {"X": rows[:, :-1], "y": rows[:, -1]}


def california(origin):
    rows = pd.read_csv(origin.open("datasets/housing/housing.csv")).dropna().iloc
    return {"X": rows[:, :8].to_numpy(float), "y": rows[:, 8].to_numpy(int)}


def gas_drift(origin):
    """Each line is "gas;concentration", and then the readings in svmlight's format."""
    parts = []
    for batch in (1, 2, 3, 4, 5, 6, 8, 9):
        lines = origin.read(f"data/batch{batch}.dat").splitlines()
        heads, _, readings = zip(*(line.partition(b" ") for line in lines), strict=True)
        gases = (head.partition(b";")[0] for head in heads)
        text = b"\n".join(map(b" ".join, zip(gases, readings, strict=True)))
        X, y = load_svmlight_file(io.BytesIO(text), n_features=128, zero_based=False)
        parts.append((X.toarray(), y, np.full(len(y), batch)))
    X, y, domain = map(np.concatenate, zip(*parts, strict=True))
    return {"X": X, "y": codes(y), "domain": domain}


def from_skfeature(name):
    def recipe(origin):
        found = loadmat(origin.open(f"skfeature/data/{name}.mat"))
        return {"X": found["X"].astype(np.float32), "y": codes(found["Y"])}

    return recipe
