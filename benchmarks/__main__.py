"""Run the benchmarks of sklearn-rep. Without a name, list them."""

import argparse
import os
import runpy
import sys
import textwrap
import traceback
import warnings
from pathlib import Path
from unittest.mock import patch

from ._catalogue import catalogue, select
from .data import FOLDER, MissingData


def _parser():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        "%(prog)s [NAME [CASE ...]] [--data FOLDER]",
        __doc__,
        add_help=False,  # After a name, --help is that benchmark's.
        allow_abbrev=False,
    )
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help='a benchmark, a folder such as "ddcl", or "all"',
    )
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="read the data sets from this folder, and fetch none",
    )
    return parser


def _list(benchmarks):
    for name, (summary, cases) in benchmarks.items():
        print(f"\n{name}")
        for text in filter(None, (summary, cases and "Cases: " + " ".join(cases))):
            print(textwrap.indent(textwrap.fill(text, 84), "    "))


def _run(name, arguments):
    """Run a benchmark as a script. Return why it did not finish, or None."""
    try:
        with patch.object(sys, "argv", [name, *arguments]), warnings.catch_warnings():
            runpy.run_module(f"{__package__}.{name}", None, "__main__", alter_sys=True)
    except SystemExit as stop:
        if isinstance(stop.code, str):
            return stop.code
        return f"Stopped with status {stop.code}." if stop.code else None
    except (MissingData, ModuleNotFoundError) as reason:
        return f"Not run, for lack of data or a package: {reason}"
    except Exception as error:  # The other benchmarks can still run.
        traceback.print_exc()
        return f"Failed with {error!r}."
    return None


def main(arguments=None):
    parser, benchmarks = _parser(), catalogue()
    options, rest = parser.parse_known_args(arguments)
    if options.name is None:
        parser.print_help()
        _list(benchmarks)
        return
    names = select(options.name, benchmarks)
    if not names:
        parser.error(f"there is no {options.name!r}; give no name to list them")
    if rest and len(names) > 1:
        parser.error(f"{' '.join(rest)!r} needs one benchmark: {', '.join(names)}")
    if options.data:
        if not options.data.is_dir():
            parser.error(f"{options.data} is not a folder")
        os.environ[FOLDER] = str(options.data.resolve())
    unfinished = []
    for name in names:
        print(f"# {name}\n", flush=True)
        if reason := _run(name, rest):
            unfinished.append(f"{name}: {reason}")
    if unfinished:
        raise SystemExit("\n".join(unfinished))


if __name__ == "__main__":
    main()
