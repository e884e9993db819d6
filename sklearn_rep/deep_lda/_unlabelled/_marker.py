"""Finding the rows that y marks as having no label."""

import math
from typing import Any

import numpy as np

from ..._core import Labelled, as_array, warn
from ...exceptions import DataWarning


def _spellings(marker: float | str) -> list[str]:
    if isinstance(marker, str):
        return [marker]
    number = float(marker)
    if math.isnan(number):
        return ["nan", "<NA>"]
    return [str(number), str(number).removesuffix(".0")]


def find_labelled(y: Any, marker: Any) -> Labelled:
    """Return the rows whose entry in the user's y is not `marker`."""
    values = as_array(y, "y")
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(f"y should be a 1d array of labels; got shape {values.shape}.")
    # By their text: numpy turns -1 among strings into "-1", and NaN equals nothing.
    texts = values.ravel().astype(str)
    is_marked = np.isin(texts, _spellings(marker))
    if str(marker) == "nan" and values.dtype == object:
        is_marked |= [value is None for value in values.flat]
    if is_marked.all():
        raise ValueError(f"y has no label: each of its rows is unlabeled={marker!r}.")
    return Labelled(~is_marked)


def warn_of_minus_one(classes: np.ndarray, labels: np.ndarray) -> None:
    """Warn if -1 looks like scikit-learn's mark of a row without a label."""
    is_mark = np.isin(classes.astype(str), _spellings(-1))
    if len(classes) > 2 and (share := is_mark[labels].mean()) > 0.5:
        warn(
            f"{share:.0%} of y is -1, which is learned and predicted as a class. If it "
            "marks rows without a label, set unlabeled=-1.",
            DataWarning,
        )
