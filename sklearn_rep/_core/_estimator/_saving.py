"""The saved form of an object: its attributes without tensors, and a format number."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

from .._network._frozen import Frozen, tensors_in

FORMAT = 3

Attributes = dict[str, Any]


class AddedLater:
    """A fitted attribute that earlier releases did not store, and could not derive."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(
            f"This {owner.__name__} has no {self.name}. It is not fitted, its settings "
            "give none, or it was saved by an earlier release and must be fitted again."
        )


class Saved(BaseEstimator):
    """An object that later releases must be able to load.

    A parameter that an old file lacks gets its default. If that would change what the
    object does, the class gives the value to use in `_earlier_defaults`.

    Any other change of the state needs a new `FORMAT`, and a step in `_migrations`
    under the number of the format that it leaves. A step changes the attributes in
    place, of fitted and unfitted objects alike. Those of base classes run first.
    """

    _earlier_defaults: ClassVar[Mapping[str, Any]] = {}
    _migrations: ClassVar[Mapping[int, Callable[[Attributes], None]]] = {}

    def __getstate__(self) -> Attributes:
        attributes = super().__getstate__()
        frozen = {
            name: Frozen.of(value)
            for name, value in attributes.items()
            if next(tensors_in(value), None) is not None
        }
        plain = {name: v for name, v in attributes.items() if name not in frozen}
        return {**plain, "_format": FORMAT, "_frozen": frozen}

    def __setstate__(self, state: Attributes) -> None:
        attributes = dict(state)
        # In format 1, bases and constraint sets had no number.
        found = attributes.pop("_format", 1)
        if found not in range(1, FORMAT + 1):
            raise ValueError(
                f"This {type(self).__name__} was saved in format {found!r}, but this "
                f"version of sklearn-rep reads only formats 1 to {FORMAT}. Upgrade "
                "sklearn-rep to load it."
            )
        if found == 1:
            modules = attributes.pop("_modules", {})
            frozen = {name: Frozen(**parts) for name, parts in modules.items()}
        else:
            frozen = attributes.pop("_frozen")
        attributes |= {name: value.thaw() for name, value in frozen.items()}

        classes: list[Any] = [
            cls for cls in type(self).__mro__[::-1] if issubclass(cls, Saved)
        ]
        for name, value in _values_of_absent_parameters(*classes).items():
            if not hasattr(type(self), name):
                attributes.setdefault(name, value)
        for number in range(found, FORMAT):
            for cls in classes:
                if step := vars(cls).get("_migrations", {}).get(number):
                    step(attributes)
        super().__setstate__(attributes)


@cache
def _values_of_absent_parameters(*classes: type) -> Attributes:
    """Collect them from each class, as a user's subclass may hide some parameters."""
    defaults: Attributes = {}
    earlier: Attributes = {}
    for cls in classes:
        if "__init__" in vars(cls):
            parameters = inspect.signature(vars(cls)["__init__"]).parameters.values()
            defaults |= {
                p.name: p.default for p in parameters if p.default is not p.empty
            }
        earlier |= vars(cls).get("_earlier_defaults", {})
    return defaults | earlier
