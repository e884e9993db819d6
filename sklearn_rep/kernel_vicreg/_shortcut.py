"""How much the inputs that the default encoder passes on weigh among its features."""

import numpy as np

from .. import _core

_NEIGHBORS = 8
# The inputs' share of the features' variance where neighbours are equal, its rise with
# the noise, and its bound. An encoder forgets what its views do not share.
_LEAST_SHARE = 0.3
_SHARE_PER_NOISE = 0.6
_MOST_SHARE = 0.7
# At this noise, weak axes hold so little else that they are no longer lifted.
_LIFTING_NOISE = 0.4
_FLOOR = 0.05  # of the largest difference between neighbours, added to all


def input_gains(
    inputs: np.ndarray, learned_variance: float, is_table: bool, random: _core.Random
) -> np.ndarray | None:
    """Return a factor for each input, or None if inputs or features are constant.

    The noise is the share of the inputs' variance that neighbours do not share. Where
    it is low, as in spectra, weak axes are signal, so each axis is divided by how much
    neighbours differ on it. Where it is high, as in text, the inputs count for more.
    A table's columns have their scales already, and lifting would favour discrete ones.
    """
    rows = _core.Rows(inputs, _core.Preprocessor(inputs.mean(axis=0)))
    graph = _core.NeighborGraph.among(rows, np.arange(len(inputs)), _NEIGHBORS, random)
    if not graph.nearest.size or not learned_variance:
        return None
    points = graph.points.astype(np.float64)
    steps = [np.square(points[near] - points).mean(axis=0) for near in graph.nearest.T]
    local, variances = np.mean(steps, axis=0) / 2, inputs.var(axis=0)
    noise = local.sum() / points.var(axis=0).sum()
    spread = np.sqrt(local) + _FLOOR * np.sqrt(local.max())
    gains = spread ** -(0 if is_table else max(1 - noise / _LIFTING_NOISE, 0))
    share = min(_LEAST_SHARE + _SHARE_PER_NOISE * noise, _MOST_SHARE)
    wanted = share / (1 - share) * learned_variance
    return gains * np.sqrt(wanted / (variances @ np.square(gains)))


def give_each_input_a_gain(attributes: _core.Attributes) -> None:
    """Leave format 2, in which the inputs that are passed on had one gain."""
    state = attributes.get("_encoder_")
    if state and state["architecture"].get("shortcut"):
        weights = state["weights"]
        gains = np.full(state["architecture"]["n_inputs"], weights["0.gain"])
        attributes["_encoder_"] = state | {"weights": weights | {"0.gain": gains}}
