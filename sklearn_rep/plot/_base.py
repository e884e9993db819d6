"""What the Display classes share."""

from typing import TYPE_CHECKING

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


def literal(text: object) -> str:
    """Escape a user's text, so that matplotlib does not read it as mathematics.

    A legend drops labels that start with an underscore unless they are passed to
    `legend` together with their handles.
    """
    return str(text).replace("$", r"\$")
