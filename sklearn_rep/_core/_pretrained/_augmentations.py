"""Common changes of texts and sounds that keep their labels."""

from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
from scipy.signal import resample_poly

from .._data._chunks import as_float64
from ._inputs import as_texts

_CASES = str.lower, str.upper, str.title
# Speeds are multiples of one over this.
_SPEED_STEPS = 50


def typos(texts: Sequence[str], rng: Any = None, rate: float = 0.1) -> list[str]:
    """Drop, double, replace or swap some letters.

    Parameters
    ----------
    texts : sequence of str
        The texts.
    rng : numpy.random.Generator, int or None, default=None
        The source of the random draws.
    rate : float, default=0.1
        The chance that a letter has a typo. Digits and punctuation are kept.

    Returns
    -------
    changed : list of str
        A text for each text.

    Examples
    --------
    >>> from sklearn_rep.augmentations import typos
    >>> typos(["Where is my new card?"], 0)
    ['Whree is my nwe card?']
    """
    rng = np.random.default_rng(rng)
    return [_with_typos(text, rng, rate) for text in as_texts(texts, "texts")]


def _with_typos(text: str, rng: np.random.Generator, rate: float) -> str:
    cells = list(text)
    # A wrong letter is Latin only in place of a Latin one.
    foreign = [c for c in text if c.isalpha() and not c.isascii()]
    for i in np.flatnonzero(rng.random(len(text)) < rate):
        if not text[i].isalpha():
            continue
        kind = rng.integers(4)
        if kind == 0 and text[i + 1 : i + 2].isalpha():
            cells[i], cells[i + 1] = cells[i + 1], cells[i]
        elif kind == 1:
            letters = ascii_lowercase if text[i].isascii() else foreign
            cells[i] = letters[rng.integers(len(letters))]
        else:
            cells[i] = 2 * cells[i] if kind == 2 else ""
    return "".join(cells)


def change_case(texts: Sequence[str], rng: Any = None) -> list[str]:
    """Put each text in lower, upper or title case. Uncased models ignore this.

    Parameters
    ----------
    texts : sequence of str
        The texts.
    rng : numpy.random.Generator, int or None, default=None
        The source of the random draws.

    Returns
    -------
    changed : list of str
        A text for each text.

    Examples
    --------
    >>> from sklearn_rep.augmentations import change_case
    >>> change_case(["Lost card", "Lost card"], 0)
    ['Lost Card', 'LOST CARD']
    """
    rng = np.random.default_rng(rng)
    return [_CASES[rng.integers(3)](text) for text in as_texts(texts, "texts")]


def add_noise(
    X: Any, rng: Any = None, snr: tuple[float, float] = (10.0, 30.0)
) -> np.ndarray:
    """Add white noise to recordings. Trailing zeros, the padding, are kept.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_values)
        A recording in each row.
    rng : numpy.random.Generator, int or None, default=None
        The source of the random draws.
    snr : tuple of two floats, default=(10.0, 30.0)
        The range of each recording's signal-to-noise ratio, in decibels.

    Returns
    -------
    changed : ndarray of shape (n_samples, n_values)
        The noisy recordings.

    Examples
    --------
    >>> from sklearn_rep.augmentations import add_noise
    >>> add_noise([[100, -100, 0, 0]], 0).round()
    array([[ 99., -95.,   0.,   0.]])
    """
    rng, rows = np.random.default_rng(rng), as_float64(X)
    for row in rows:
        if len(clip := np.trim_zeros(row, "b")):
            size = np.square(clip).mean() ** 0.5 * 10 ** (-rng.uniform(*snr) / 20)
            row[: len(clip)] += rng.normal(0, size, len(clip))
    return rows


def change_speed(X: Any, rng: Any = None, most: float = 0.15) -> np.ndarray:
    """Play recordings faster or slower, which also changes their pitch.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_values)
        A recording in each row.
    rng : numpy.random.Generator, int or None, default=None
        The source of the random draws.
    most : float, default=0.15
        The largest relative change of speed.

    Returns
    -------
    changed : ndarray of shape (n_samples, n_values)
        The recordings, cut or padded with zeros to the width of X.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep.augmentations import change_speed
    >>> int(np.count_nonzero(change_speed(np.ones((1, 100)), 0)))
    97
    """
    rng, rows = np.random.default_rng(rng), as_float64(X)
    for row in rows:
        speed = round(_SPEED_STEPS * rng.uniform(1 - most, 1 + most))
        clip = resample_poly(np.trim_zeros(row, "b"), _SPEED_STEPS, speed)[: len(row)]
        row[:] = np.pad(clip, (0, len(row) - len(clip)))
    return rows


# By the kind of input, and by their names in `D3Augmentation`.
BY_NAME: dict[str, dict[str, Any]] = {
    "text": {"typos": typos, "case": change_case},
    "sound": {"noise": add_noise, "speed": change_speed},
}
