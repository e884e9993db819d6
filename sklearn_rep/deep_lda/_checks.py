"""What is refused before training, and what is warned of after it."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._core import History, plain, warn
from ..exceptions import ConvergenceWarning, DataWarning
from ._lda._head import Head

MAX_CLASSES = 2_000  # each step solves systems of this side
# Finite steps make the loss and the quasi-norm drift. More growth is an overshoot.
_LOSS_GROWTH = 1.01
_NORM_GROWTH = 2


def check_classes(classes: np.ndarray, n_rows: int, earlier: np.ndarray) -> None:
    """Refuse classes that cannot be learnt, or that differ from an earlier fit's."""
    if len(classes) == n_rows:
        raise ValueError(
            f"Each of the {n_rows} samples has a class of its own in y. There must be "
            "more samples than classes."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Merge "
            "rare classes, or use NearestCentroid."
        )
    if not np.array_equal(classes, earlier):
        raise ValueError(
            f"warm_start needs the classes of the first fit, {earlier}; got {classes}."
        )


def check_priors(priors: Any, n_classes: int) -> np.ndarray | None:
    """Return the priors that were given, as shares."""
    if priors is None:
        return None
    priors = check_array(
        plain(priors, "priors"), dtype=np.float64, ensure_2d=False, input_name="priors"
    )
    if priors.shape != (n_classes,) or priors.min() < 0 or priors.max() == 0:
        raise ValueError(
            f"priors must be non-negative shares, one for each of the {n_classes} "
            f"classes; got {priors}."
        )
    if not np.isclose(priors.sum(), 1, atol=1e-5):
        warn("The priors do not sum to 1, so they are rescaled.", DataWarning)
    return priors / priors.sum()


def count_directions(
    n_classes: int,
    n_features: int,
    width: int,
    n_groups: int,
    n_selected: int | None,
    n_components: int | None,
    *,
    is_linear: bool,
) -> int:
    """Return how many directions exist in a matrix of this `width`."""
    if n_selected and n_selected > n_groups:
        what = "feature(s)" if n_groups == n_features else "group(s) of features"
        raise ValueError(
            f"n_features_to_select={n_selected} is more than the {n_groups} "
            f"{what} of X."
        )
    limits = {"n_classes - 1": n_classes - 1}
    if is_linear:
        limits["n_features"] = min(n_features, width)
        if n_selected:
            limits["n_features_to_select"] = n_selected
    limit, name = min((int(value), name) for name, value in limits.items())
    if n_components and n_components > limit:
        raise ValueError(
            f"n_components={n_components} cannot be larger than {name}, which is "
            f"{limit}."
        )
    return limit


def check_encoder(
    encoder: Any, n_selected: int | None, learning_rate: float | str
) -> None:
    """Refuse the settings that a linear encoder cannot follow."""
    if encoder == "linear" and n_selected is not None:
        raise ValueError(
            "encoder='linear' uses every feature. For n_features_to_select, "
            "use encoder='gated' or any other."
        )
    if encoder == "gated" and not isinstance(learning_rate, str) and learning_rate >= 1:
        raise ValueError(
            f"learning_rate must be below 1 for encoder='gated'; got {learning_rate}."
        )


def check_same_selection(
    kept: np.ndarray | None, groups: np.ndarray, n_selected: int | None
) -> None:
    """Refuse a warm start that asks for another number of features than it has."""
    n_kept = None if kept is None else len(np.unique(groups[kept]))
    if n_kept != n_selected:
        raise ValueError(
            "warm_start keeps the features of the first fit, so it needs "
            f"n_features_to_select={n_kept}; got {n_selected}."
        )


def warn_if_unstable(history: History, learning_rate: float | str) -> None:
    """Warn if the diagonal network overshot.

    Its loss ignores scale, so a step that is too large mostly shows as a jump in the
    quasi-norm, after which the weights hardly move.
    """
    loss = history["loss"]
    norm = history["quasi_norm"]
    if loss[-1] > _LOSS_GROWTH * loss[0] + 1e-9 or norm[-1] > _NORM_GROWTH * norm[0]:
        message = (
            "The steps were too large to follow the gradient flow: the loss or the "
            f"quasi-norm grew. Lower learning_rate (now {learning_rate!r})."
        )
        warn(message, ConvergenceWarning)


def warn_if_collapsed(head: Head) -> None:
    """Warn if a network's output has no discriminant direction."""
    if not head["directions"].any():
        message = (
            "The network collapsed: its output does not tell the classes apart. Check "
            "that X varies, or lower learning_rate."
        )
        warn(message, ConvergenceWarning)


def or_auto(value: Any, automatic: Any) -> Any:
    """Return a parameter's value, or what stands for "auto"."""
    return automatic if isinstance(value, str) else value
