"""Record what a release promises: `python -m tests.contract.record`.

This adds new names and parameters to public_api.json, and saves a model of each case
that has no file in the current format. It replaces nothing.
"""

import inspect
import json
from pathlib import Path

import joblib

from sklearn_rep._core._saving import FORMAT

from .cases import PACKAGES, ROUTES, fit, make_data, outputs

FOLDER = Path(__file__).parent / "released"
API = FOLDER / "public_api.json"


def describe(function):
    """A signature without annotations, as its parameters; "*" marks keyword-only."""
    described = []
    for p in inspect.signature(function).parameters.values():
        default = "" if p.default is p.empty else f"={p.default!r}"
        described.append(f"{'*' * (p.kind is p.KEYWORD_ONLY)}{p.name}{default}")
    return described


def public_api():
    """Each public name and method of ours, with its parameters."""
    api = {}
    for package in PACKAGES:
        for name in package.__all__:
            item, path = getattr(package, name), f"{package.__name__}.{name}"
            api[path] = describe(item)
            for member, value in inspect.getmembers(item, inspect.isfunction):
                is_ours = value.__module__.startswith("sklearn_rep")
                if is_ours and not member.startswith("_"):
                    api[f"{path}.{member}"] = describe(value)
            for member, value in inspect.getmembers(item, inspect.ismethod):
                if member.startswith("from_"):
                    api[f"{path}.{member}"] = describe(value)
    return api


def broken_promises(promised, api):
    """The names that are gone, or whose promised calls would now mean otherwise."""

    def holds(old, new):
        in_order = [p for p in old if not p.startswith("*")]
        by_name = {p.lstrip("*") for p in old} <= {p.lstrip("*") for p in new}
        optional = all("=" in p for p in new if p not in old and f"*{p}" not in old)
        return new[: len(in_order)] == in_order and by_name and optional

    return [n for n, old in promised.items() if n not in api or not holds(old, api[n])]


def main():
    api = public_api()
    if API.exists() and (broken := broken_promises(json.loads(API.read_text()), api)):
        raise SystemExit(f"These released names have changed: {broken}")
    folder = FOLDER / f"format_{FORMAT}"
    folder.mkdir(parents=True, exist_ok=True)
    lines = (f"{json.dumps(name)}: {json.dumps(api[name])}" for name in sorted(api))
    API.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, estimator in ROUTES.items():
        path = folder / f"{name.replace('=', '-')}.joblib"
        if not path.exists():
            X, y = make_data(estimator)
            model = fit(estimator, X, y)
            joblib.dump((model, X[:8], outputs(model, X[:8])), path, compress=9)


if __name__ == "__main__":
    main()
