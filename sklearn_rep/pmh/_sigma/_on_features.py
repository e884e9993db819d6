"""Sigma behind a pretrained model: D3 changes the inputs, and all see the features."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._core import (
    BY_NAME,
    Backbone,
    Change,
    ChangedFeatures,
    Encoded,
    RowsToImages,
    by_one_of,
    column_moments,
    in_turn,
)
from ._augmentation import PIXEL_NAMES, D3Augmentation, on_pixels
from ._base import SigmaTaskEstimator
from ._choice import SigmaSum, as_estimator

_TRIED_ROWS = 16


def change_of(sigma: Any, backbone: Backbone, inputs: Any) -> Change | None:
    """Return what the D3 terms of a `sigma` do to inputs, one after the other."""
    changes = [_change(term, backbone, inputs) for term in _d3_terms(_spelled(sigma))]
    # A function that fails does so before the model has run.
    in_turn(changes, inputs[:_TRIED_ROWS], np.random.default_rng(0))
    return partial(in_turn, changes) if changes else None


def of_features(sigma: Any, encoded: Encoded) -> SigmaTaskEstimator:
    """Return a copy whose D3 terms move features as theirs move inputs."""
    sigma = _spelled(sigma)
    for term in _d3_terms(sigma):
        change = _change(term, encoded.backbone, encoded.inputs)
        term.augmentations = ChangedFeatures(change, *encoded)
        term.input_shape, term.channels_last = None, False
    return sigma


def with_augmentations_of(sigma: Any, fitted: SigmaTaskEstimator) -> None:
    """Give a fitted copy the user's augmentations back. Its own hold the rows."""
    sigma = _spelled(sigma)
    if isinstance(sigma, D3Augmentation):
        fitted.set_params(augmentations=sigma.augmentations)
    elif isinstance(sigma, SigmaSum) and isinstance(fitted, SigmaSum):
        fitted.first, fitted.second = sigma.first, sigma.second
        for given, term in zip((sigma.first, sigma.second), fitted.terms_, strict=True):
            with_augmentations_of(given, term)


def _spelled(sigma: Any) -> SigmaTaskEstimator:
    """Copy a `sigma`, with an estimator for each term however it was given."""
    sigma = clone(as_estimator(sigma))
    if isinstance(sigma, SigmaSum):
        sigma.first, sigma.second = _spelled(sigma.first), _spelled(sigma.second)
    return sigma


def _d3_terms(sigma: SigmaTaskEstimator) -> Iterator[D3Augmentation]:
    return (term for term in sigma._with_terms() if isinstance(term, D3Augmentation))


def _change(term: D3Augmentation, backbone: Backbone, inputs: Any) -> Change:
    term._validate_params()
    layout = backbone.layout
    named: dict[str, Callable[..., Any]] = BY_NAME.get(layout.kind, {})
    if layout.input_shape is not None:
        to_images = RowsToImages(layout.input_shape, layout.channels_last)
        scale = float(column_moments(inputs)[1].mean()) ** 0.5
        named = {name: on_pixels(name, to_images, scale) for name in PIXEL_NAMES}
    items = term._items()
    if not items or not all(callable(a) or a in [*named] for a in items):
        raise ValueError(
            f"For a model of {layout.kind}s, augmentations must be callables or among "
            f"{list(named)}; got {term.augmentations!r}."
        )
    return partial(by_one_of, [a if callable(a) else named[a] for a in items])
