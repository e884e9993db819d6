"""The manual's tables, made from the stored rows."""

from pathlib import Path

import pandas as pd
from tabulate import tabulate

from .._scores import geometric_mean
from ..data.kinds import KIND_OF, KINDS, SET_ASIDE
from ..data.suite import SUITE, WIDE
from ._supervised import OURS

FILE = Path(__file__).parents[2] / "doc" / "benchmarks" / "scoreboard.inc"
FAR_BEHIND = 0.05


def _table(title, rows):
    text = tabulate(rows, "keys", "rst", disable_numparse=True)
    return f".. rubric:: {title}\n\n{text}"


def _seconds(values):
    median = values.median()
    return "" if pd.isna(median) else "<0.1" if median < 0.05 else f"{median:.1f}"


def _ratios(ratios):
    """Format the geometric mean, with the worst of several sets in brackets."""
    if ratios.isna().any():
        return ""
    return f"{geometric_mean(ratios):.2f}" + f" ({ratios.max():.2f})" * (
        len(ratios) > 1
    )


def _errors(task, problems, errors, seconds):
    """Return a row for each model: its error over the best peer's, by kind of data."""
    kinds = {p.name: p.kind for p in problems if p.task == task}
    errors = errors.reindex(list(kinds)).dropna(axis=1, how="all")
    best = errors.drop(columns=list(OURS[task]), errors="ignore").min(axis=1)
    groups = errors.div(best, axis=0).groupby(kinds, sort=False)
    rows = []
    for model in errors:
        row = {"model": model}
        for kind, ratios in groups:
            row[f"{kind} ({len(ratios)})".removesuffix(" (1)")] = _ratios(ratios[model])
        rows.append(row | {"seconds": _seconds(seconds[model][list(kinds)])})
    return rows


def _accuracies(scores, seconds):
    """Return the mean accuracies by kind of data, and a last row of seconds."""
    rows = []
    for part, is_aside in (("tuning", False), ("set aside", True)):
        for kind, names in KINDS.items():
            own = [name for name in names.split() if (name in SET_ASIDE) == is_aside]
            means = scores.loc[own].mean(skipna=False).map("{:.2f}".format)
            rows.append({"data": kind, "sets": f"{len(own)}, {part}", **means})
    means = scores.mean(skipna=False).map("{:.2f}".format)
    rows.append({"data": "all", "sets": len(KIND_OF), **means})
    return [*rows, {"data": "seconds", **seconds.apply(_seconds)}]


def _far_behind(scores):
    ours, peers = scores.iloc[:, 0], scores.iloc[:, 1:]
    names = scores.index[peers.max(axis=1) > ours + FAR_BEHIND]
    sets = [
        f"{name.removeprefix('suite/')} ({ours[name]:.2f} against "
        f"{peers.loc[name].max():.2f} for {peers.loc[name].idxmax()})"
        for name in names
    ]
    start = f"A peer is more than {FAR_BEHIND} ahead of {ours.name} on"
    start += f" {len(sets) or 'none'} of the {len(scores)} sets"
    return start + (":\n" + ",\n".join(sets) + "." if sets else ".")


def render(stored, keys):
    """Return the page for the rows with these keys. One not stored leaves a gap."""
    rows = pd.DataFrame(
        [stored.get(key, {}) for key in keys],
        pd.MultiIndex.from_tuples(list(keys)),
        ["score", "seconds", "machine"],
    )

    def by_set_and_model(task):
        own = rows.loc[task]
        models = own.index.unique(1)
        return [own[c].astype(float).unstack()[models] for c in ("score", "seconds")]

    parts = [".. Written by `python -m benchmarks scoreboard`."]
    for title, task, problems in (
        ("Classes: error over the best peer's", "classes", SUITE),
        ("Numbers: error over the best peer's", "numbers", SUITE),
        ("Classes of wide data: error over the best peer's", "classes", WIDE),
    ):
        parts.append(_table(title, _errors(task, problems, *by_set_and_model(task))))
    for title, task in (
        ("Clusters: accuracy", "clusters"),
        ("Features: accuracy with ten labels a class", "ten labels"),
    ):
        scores, seconds = by_set_and_model(task)
        parts += [_table(title, _accuracies(scores, seconds)), _far_behind(scores)]
    parts.append(f"Measured on: {'; '.join(sorted(rows.machine.dropna().unique()))}.")
    return "\n\n".join(parts) + "\n"
