"""Sphinx settings."""

from docutils.utils import get_source_line

import sklearn_rep

project = "sklearn-rep"
release = sklearn_rep.__version__
copyright = "2026, the sklearn-rep developers"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx-mathjax-offline",  # so that formulas show without a network
    "myst_parser",  # for the changelog
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"
html_theme = "furo"
html_title = "sklearn-rep"
html_static_path = ["_static"]
html_css_files = ["tables.css"]

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"demo\.py",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}


def unlink(app, env, node, content):
    """Show as plain text what inherited docstrings link to in scikit-learn's manual."""
    source = get_source_line(node)[0] or ""
    return content if "docstring of sklearn." in source else None


def setup(app):
    app.connect("missing-reference", unlink)
