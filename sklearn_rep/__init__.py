"""Representation learning for scikit-learn, on a torch backend."""

__version__ = "0.1.0"
