"""Warnings that point at the user's line."""

import inspect
import warnings

# Frames of these packages lie between the user's call and ours: in a Pipeline, a
# search, a decorator or a module's call.
_BETWEEN = {"sklearn_rep", "sklearn", "skorch", "torch", "joblib", "contextlib"}


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the innermost line that is the user's own."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _BETWEEN:
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
