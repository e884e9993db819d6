"""Every estimator with its defaults beside its peers, as the manual's scoreboard.

Each row is stored as soon as it is measured, and the manual's tables are written from
the stored rows. The options choose which rows are measured again.
"""

import argparse
import warnings
from functools import partial

from .._common import run_each
from . import _page, _results


def _short(name):
    return name.removeprefix("suite/")


def _chosen(plan):
    """Return the keys of the rows that the command line asks for."""
    parser = argparse.ArgumentParser("python -m benchmarks scoreboard", None, __doc__)
    for column, names in zip(_results.KEY, zip(*plan, strict=True), strict=True):
        choices = list(dict.fromkeys(map(_short, names)))
        parser.add_argument(
            f"--{column}",
            nargs="+",
            type=_short,
            choices=choices,
            default=choices,
            metavar="NAME",
            help="; ".join(choices),
        )
    parser.add_argument(
        "--missing", action="store_true", help="measure only rows that are not stored"
    )
    options = vars(parser.parse_args())
    keys = [
        key
        for key in plan
        if all(_short(n) in options[c] for c, n in zip(_results.KEY, key, strict=True))
    ]
    if not keys:
        parser.error("no row has this task, set and model")
    stored = _results.read(_results.FILE) if options["missing"] else {}
    return [key for key in keys if key not in stored]


def _update(key, measure):
    with warnings.catch_warnings(action="ignore"):
        score, seconds = measure()
    _results.store(_results.FILE, key, score, seconds)
    print(f"{', '.join(key)}: {score:.4g} in {seconds:.1f} s", flush=True)


def main():
    plan = _results.planned()
    jobs = {", ".join(key): partial(_update, key, plan[key]) for key in _chosen(plan)}
    try:
        run_each(jobs)
    finally:
        text = _page.render(_results.read(_results.FILE), plan)
        _page.FILE.write_text(text, encoding="utf-8")
        print(f"\nWrote {_page.FILE} from {_results.FILE}.")


if __name__ == "__main__":
    main()
