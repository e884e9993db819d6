"""A user's augmentations of texts, images or sounds, as changes of their features."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._data._chunks import as_float64, row_slices
from .._data._views import augmented, changes_images
from .._random import Random
from ._backbone import Backbone
from ._inputs import as_texts

# Each row gets changed copies until there are so many in all, but at most so many.
_COPIES, _MOST_COPIES = 4096, 4


def changed(function: Callable[..., Any], X: Any, rng: np.random.Generator) -> Any:
    """Apply an augmentation to checked inputs."""
    if X.ndim == 2:
        return augmented(function, as_float64(X), rng)
    name = getattr(function, "__name__", function)
    found = _with_rng(function)(X.tolist(), rng)
    texts = as_texts(found, f"the result of the augmentation {name}")
    if len(texts) != len(X):
        raise ValueError(
            f"The augmentation {name} must return a text for each text, but it turned "
            f"{len(X)} into {len(texts)}."
        )
    return texts


def _with_rng(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make ``f(texts)`` a function ``f(texts, rng)``."""
    signature = inspect.signature(function)
    if "rng" in signature.parameters:
        return lambda X, rng: function(X, rng=rng)
    try:
        signature.bind(None)
    except TypeError:
        return function
    return lambda X, rng: function(X)


def by_one_of(
    functions: Sequence[Callable[..., Any]], X: Any, rng: np.random.Generator
) -> Any:
    """Change each row by one of the augmentations."""
    result = np.empty(X.shape, object if X.ndim == 1 else np.float64)
    parts = np.array_split(rng.permutation(X.shape[0]), len(functions))
    for position, rows in zip(rng.permutation(len(functions)), parts, strict=True):
        if len(rows):
            result[rows] = changed(functions[position], X[rows], rng)
    return result


def in_turn(
    functions: Sequence[Callable[..., Any]], X: Any, rng: np.random.Generator
) -> Any:
    """Apply changes of checked inputs, one after the other."""
    for function in functions:
        X = function(X, rng)
    return X


class ChangedFeatures:
    """An augmentation of features, which draws from copies that are encoded once."""

    def __init__(
        self,
        change: Callable[[Any, np.random.Generator], Any],
        backbone: Backbone,
        inputs: Any,
        features: np.ndarray,
        seed: int,
    ) -> None:
        self.change, self.backbone, self.inputs = change, backbone, inputs
        self.features, self.seed = features, seed
        self.places = {row.tobytes(): place for place, row in enumerate(features)}

    @cached_property
    def shifts(self) -> np.ndarray:
        """How far each copy is from its row: (n_copies, n_rows, n_features)."""
        rng, (n_rows, *width) = Random(self.seed).numpy, self.inputs.shape
        copies = [
            self.backbone.features(self.change(self.inputs[rows], rng))
            for _ in range(np.clip(_COPIES // n_rows, 1, _MOST_COPIES))
            for rows in row_slices(n_rows, width[0] if width else 1)
        ]
        return np.vstack(copies).reshape(-1, *self.features.shape) - self.features

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A row that is not known, as after another change, moves as a random one."""
        n_copies, n_rows = self.shifts.shape[:2]
        others = rng.integers(n_rows, size=len(rows))
        keys = (row.tobytes() for row in rows.astype(np.float32))
        places = np.array(list(map(self.places.get, keys, others)))
        return rows + self.shifts[rng.integers(n_copies, size=len(rows)), places]

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        return self


def views_of_features(augmentation: Any, *encoded: Any) -> Any:
    """Return an `augmentation` with one function of features for those of inputs."""
    is_list = isinstance(augmentation, list | tuple)
    items = list(augmentation) if is_list else [augmentation]
    if changes_images(items):
        raise ValueError(
            "With Pretrained, the augmentations 'image' and 'flip' are not available, "
            "as the model is not trained on them. Pass a function f(X, rng), or use "
            "'auto'."
        )
    if not (functions := [partial(changed, a) for a in items if callable(a)]):
        return augmentation
    names = [item for item in items if not callable(item)]
    return [*names, ChangedFeatures(partial(in_turn, functions), *encoded)]
