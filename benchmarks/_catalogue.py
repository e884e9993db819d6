"""The benchmarks, read from their source so that listing them needs no peer."""

import ast
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent


class Benchmark(NamedTuple):
    summary: str
    cases: list


def _read(file):
    """Return the docstring's first line, and the functions that are given to `main`."""
    tree = ast.parse(file.read_text(encoding="utf-8"))
    cases = [
        argument.id
        for node in ast.walk(tree.body[-1])
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "main"
        for argument in node.args
        if isinstance(argument, ast.Name)
    ]
    return Benchmark(ast.get_docstring(tree).partition("\n")[0], cases)


def catalogue():
    """Return by name each script, and each folder that is run as a whole."""
    whole = {file.parent: file for file in ROOT.glob("*/__main__.py")}
    scripts = {
        file.with_suffix(""): file
        for file in [*ROOT.glob("[!_]*.py"), *ROOT.glob("*/[!_]*.py")]
        if file.parent not in whole
    }
    return {
        ".".join(path.relative_to(ROOT).parts): _read(file)
        for path, file in sorted((whole | scripts).items())
    }


def select(name, names):
    """Return the names that "all", a folder or a benchmark's own name stands for."""
    if name == "all":
        return [other for other in names if other != "data"]
    return [other for other in names if name in (other, other.partition(".")[0])]
