"""Fetch the data sets, or check a folder of them, and name those that are missing."""

import argparse

from tabulate import tabulate

from ._checksums import differences
from ._sources import SOURCES, UNTRIED
from ._store import MissingData, path


def _origins():
    """Return a table with a row for each origin."""
    sets = {}
    for name, source in SOURCES.items():
        key = source.origin.label, "untried" if name in UNTRIED else "tried"
        sets.setdefault(key, []).append(f"{name}: {source.credit}".removesuffix(": "))
    rows = [(*key, "\n".join(names)) for key, names in sets.items()]
    return tabulate(rows, ["origin", "download", "sets"])


def main():
    parser = argparse.ArgumentParser("python -m benchmarks data", description=__doc__)
    parser.add_argument("sets", nargs="*", help="all of them by default")
    parser.add_argument("--list", action="store_true", help="only list their origins")
    options = parser.parse_args()
    if options.list:
        print(_origins())
        return
    if unknown := set(options.sets) - set(SOURCES):
        parser.error(f"unknown sets {sorted(unknown)}; --list shows them all")
    missing = []
    for name in options.sets or SOURCES:
        try:
            other = ", ".join(differences(name, path(name)))
        except MissingData as reason:
            missing.append(f"  {reason}")
        else:
            print(f"{name}:", f"differs in {other}" if other else "as measured")
    if missing:
        raise SystemExit("\n".join([f"Could not get {len(missing)} set(s):", *missing]))


if __name__ == "__main__":
    main()
