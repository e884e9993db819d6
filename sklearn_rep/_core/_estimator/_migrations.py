"""The steps that bring an estimator's saved state up to date."""

from dataclasses import replace

import numpy as np

from .._network._building import freeze_module
from .._table._numbers import Numbers
from .._table._table import Table
from ._saving import Attributes


def add_table(attributes: Attributes) -> None:
    """Leave format 2, which took complete numbers, and read a cell beyond its column's
    fence as the median.
    """
    if "n_features_in_" not in attributes:
        return
    table = Table.plain(width := attributes["n_features_in_"])
    if fences := attributes.pop("_fences_", None):
        centre, reach = np.zeros(width), np.full(width, np.inf)
        centre[fences["columns"]] = fences["centre"]
        reach[fences["columns"]] = fences["reach"]
        bounds = np.array([centre - reach, centre + reach])
        table = replace(table, numbers=Numbers(centre, None, bounds), had_missing=True)
    attributes["_table_"] = table.state


def rename_identity_encoder(attributes: Attributes) -> None:
    """Leave format 2, in which DDCL and Deep LDA called "linear" "identity"."""
    if attributes.get("encoder") == "identity":
        attributes["encoder"] = "linear"


def describe_whole_encoder(attributes: Attributes) -> None:
    """Leave format 1, which took the convolutions from the source, and the module from
    the `encoder` parameter.
    """
    if "_encoder_" not in attributes:
        return
    state = attributes["_encoder_"]
    architecture = state["architecture"] | {"convolutions": [], "module_width": None}
    weights = state["weights"]
    module = None
    if architecture["kind"] == "cnn":
        in_order = sorted(weights, key=lambda name: int(name.partition(".")[0]))
        architecture["convolutions"] = [
            {"out_channels": len(w), "kernel_size": 3, "stride": 2, "padding": 1}
            for w in map(weights.get, in_order)
            if w.ndim == 4
        ]
    elif architecture["kind"] == "module":
        module = freeze_module(attributes["encoder"])
        # The layers were: perhaps a reshape, the module, a flatten, perhaps a linear.
        last = weights.get(f"{2 + (architecture['input_shape'] is not None)}.weight")
        width = architecture["n_outputs"] if last is None else last.shape[1]
        architecture["module_width"] = width
    attributes["_encoder_"] = state | {"architecture": architecture, "module": module}
