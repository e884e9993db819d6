"""Record what a release promises: `python -m tests.contract.record`.

This adds new names and parameters to public_api.json, lists the module of each public
name, and saves each model that has no file in the current format. It replaces nothing.
"""

import inspect
import json
from pathlib import Path
from zipfile import ZIP_DEFLATED

import joblib
import skops.io

from sklearn_rep._core._estimator._saving import FORMAT

from .cases import PACKAGES, outputs
from .saved_cases import ALSO_FOR_SKOPS, fitted_models, training_data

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
    for name, model in fitted_models():
        if not (path := folder / f"{name}.joblib").exists():
            X = training_data(name, model)[0][:8]
            saved = model, X, outputs(model, X)
            joblib.dump(saved, path, compress=9)
            if name in ALSO_FOR_SKOPS:
                skops.io.dump(
                    saved, path.with_suffix(".skops"), compression=ZIP_DEFLATED
                )
    paths = folder / "paths.txt"
    known = set(paths.read_text().split()) if paths.exists() else set()
    known |= {f"{getattr(p, n).__module__}.{n}" for p in PACKAGES for n in p.__all__}
    paths.write_text("\n".join(sorted(known)) + "\n")


if __name__ == "__main__":
    main()
