"""Imports point one way, also those inside functions."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_rep

METHODS = {"ddcl", "deep_lda", "kernel_vicreg", "pmh", "varpro"}


def import_graph(root):
    """Map each module under a package's folder to those of them that it imports."""
    files = {}
    for path in root.rglob("*.py"):
        parts = path.relative_to(root.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = path, ".".join(parts[:-1])
    graph = {}
    for module, (path, package) in files.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                names = (f"{source}.{alias.name}" for alias in node.names)
                found |= {name if name in files else source for name in names}
        graph[module] = found & files.keys()
    return graph


def by_folder(graph, depth):
    """Merge the modules that share the first `depth` parts of their names."""
    merged = {}
    for module, imported in graph.items():
        own, *others = (".".join(m.split(".")[:depth]) for m in (module, *imported))
        merged.setdefault(own, set()).update(set(others) - {own})
    return merged


GRAPH = import_graph(Path(sklearn_rep.__file__).parent)


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(GRAPH) > 100


def test_a_circle_hidden_in_a_function_would_be_found(tmp_path):
    (tmp_path / "a.py").write_text("from . import b")
    (tmp_path / "b.py").write_text("def f():\n    from .a import b")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path)).prepare()


def test_no_folders_import_each_other_in_a_circle():
    TopologicalSorter(by_folder(GRAPH, 3)).prepare()


def test_methods_import_only_the_core_and_the_core_nothing():
    packages = by_folder(GRAPH, 2)
    assert packages["sklearn_rep._core"] == {"sklearn_rep.exceptions"}
    assert packages["sklearn_rep.exceptions"] == set()
    for method in METHODS:
        imported = packages[f"sklearn_rep.{method}"] - {"sklearn_rep.exceptions"}
        assert imported == {"sklearn_rep._core"}
