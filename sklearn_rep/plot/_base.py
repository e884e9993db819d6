"""What the Display classes share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new figure. matplotlib is first needed here."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "sklearn_rep.plot needs matplotlib. Install it with "
            "`pip install matplotlib`."
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def column_names(estimator: Any, names: Sequence[str] | None) -> list[str]:
    """Return the names given, or those that the estimator saw, or x0, x1, ..."""
    n_features = estimator.n_features_in_
    if names is None:
        numbered = [f"x{column}" for column in range(n_features)]
        return list(getattr(estimator, "feature_names_in_", numbered))
    if len(names) != n_features:
        raise ValueError(f"feature_names has {len(names)} names; X has {n_features}.")
    return list(names)


def literal(text: object) -> str:
    """Escape a user's text, so that matplotlib does not read it as mathematics.

    A legend drops labels that start with an underscore unless they are passed to
    `legend` together with their handles.
    """
    return str(text).replace("$", r"\$")
