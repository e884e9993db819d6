"""The fit of an estimator whose encoder or basis is `Pretrained`."""

import copy
import inspect
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.preprocessing import scale

from .._data._validation import class_factors, encode_classes
from .._network._design import changed_network
from .._pretrained._backbone import Backbone
from .._pretrained._tuning import Change, Examples, Tuned, tune
from .._random import Random
from .._supervised._probe import sharpness
from .._supervised._task import Task
from .._table._cells import row_keys
from .._table._observations import joined_units
from ._base import Estimator, fitted_state, forget
from ._pretrained import Pretrained

_ABOUT_X = ("n_features_in_", "feature_names_in_")
_COMPARED_ROWS = 2000
_LEAST_PROBABILITY = 1e-30  # of a class that is never predicted


class Labels(NamedTuple):
    """The rows of X that have a target and a weight, and what is known of those."""

    rows: np.ndarray
    y: np.ndarray  # labels, or a column for each numeric target
    weights: np.ndarray
    groups: np.ndarray | None = None
    domains: np.ndarray | None = None

    def take(self, places: np.ndarray) -> "Labels":
        parts: Any = (None if part is None else part[places] for part in self)
        return Labels(*parts)

    def task(self, features: np.ndarray) -> Task:
        """Return what is to be learned. Copies and groups are held out together."""
        units = np.unique(row_keys(features[self.rows]), return_inverse=True)[1]
        if self.groups is not None:
            units = np.unique(joined_units(units, self.groups), return_inverse=True)[1]
        if self.y.ndim == 1:
            classes, values = encode_classes(self.y)
        else:
            classes, values = self.y.T, scale(self.y)
        weights = self.weights / self.weights.mean()
        return Task(values, len(classes), weights, units, self.domains)


class Encoded(NamedTuple):
    """Checked inputs, and the features that a model gives them."""

    backbone: Backbone
    inputs: Any
    features: np.ndarray
    seed: int


class TakesPretrained(Estimator):
    """An estimator that can work on the features of a pretrained model.

    A twin with a built-in encoder is fitted on the features. This estimator takes over
    the twin's fitted state, and `check_predict_input` turns X into features. With
    labels the model is tuned first. If that is kept, the features fit their rows too
    well, so the rows that judged the tuning also calibrate the twin.
    """

    _pretrained_parameter: ClassVar[str]
    pretrained_: Pretrained

    def _run_fit(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = getattr(self, self._pretrained_parameter)
        if not isinstance(given, Pretrained):
            if hasattr(self, "pretrained_"):
                forget(self)
            return super()._run_fit(method, *args, **kwargs)
        arguments = inspect.signature(method).bind(self, *args, **kwargs).arguments
        del arguments["self"]
        X = arguments.pop("X")
        earlier = fitted_state(self) if hasattr(self, "pretrained_") else {}
        model = earlier.get("pretrained_")
        if model and (model.model, model.revision) != (given.model, given.revision):
            raise changed_network()
        model = model or self._own_copy(given).fit(X).set_params(device=given.device)
        inputs, backbone = model._checked(X), model._backbone(self.device)
        random = Random(self.random_state, backbone.device)
        labels = self._labels(inputs.shape[0], arguments)
        change = self._change(backbone, inputs)
        encoded = Encoded(backbone, inputs, backbone.features(inputs), random.seed())

        tuned = None
        if labels is not None and given.tune and not earlier:
            labels = labels.take(np.flatnonzero(labels.weights))
            rows, features = labels.rows, encoded.features
            own = inputs if len(rows) == len(features) else inputs[rows]
            examples = Examples(own, features[rows], labels.task(features), *change)
            is_bounded = given.tune == "auto"
            tuned = self._tune(backbone, examples, is_bounded, arguments, random)
        if tuned is not None:
            model = model._with(tuned.files)
            backbone = model._backbone(self.device)
            encoded = Encoded(backbone, inputs, backbone.features(inputs), encoded.seed)

        twin = self._twin(encoded, earlier)
        getattr(twin, method.__name__)(encoded.features, **arguments)
        if labels is not None and tuned is not None and len(tuned.held_out):
            held_out, features = labels.take(tuned.held_out), encoded.features
            weights = _without(arguments.get("sample_weight"), held_out.rows, features)
            judge: Any = self._twin(encoded, {})
            judge.fit(features, **arguments | {"sample_weight": weights})
            seen = np.setdiff1d(labels.rows, held_out.rows)
            seen = seen[random.subset(len(seen), _COMPARED_ROWS)]
            twin._recalibrate(judge, features, held_out, seen)
        self._adopt(twin, model)
        return self

    def _own_copy(self, given: Pretrained) -> Pretrained:
        """Fill in what a copy leaves open from this estimator's parameters."""
        model = clone(given)
        if model.input_shape is None and getattr(self, "input_shape", None) is not None:
            model.input_shape = self.input_shape
            model.channels_last = model.channels_last or self.channels_last
        if model.device == "auto":
            model.device = self.device
        model.mixed_precision |= getattr(self, "mixed_precision", False)
        if model.verbose == "auto" and self.verbose:
            model.verbose = True
        return model

    def _twin(self, encoded: Encoded, earlier: dict[str, Any]) -> Self:
        """Return an estimator of the features, which goes on from any earlier fit."""
        twin = copy.copy(self)
        forget(twin)
        state = {
            k: v for k, v in earlier.items() if k not in (*_ABOUT_X, "pretrained_")
        }
        twin.__dict__.update(state, **self._on_features(encoded))
        return twin

    def _adopt(self, twin: Self, model: Pretrained) -> None:
        forget(self)
        state = {k: v for k, v in fitted_state(twin).items() if k not in _ABOUT_X}
        state |= {k: v for k, v in vars(model).items() if k in _ABOUT_X}
        self.__dict__.update(state, pretrained_=model)

    def _on_features(self, encoded: Encoded) -> dict[str, Any]:
        """Return the parameters in which the twin differs."""
        raise NotImplementedError

    def _labels(self, n_rows: int, arguments: dict[str, Any]) -> Labels | None:
        """Validate the arguments of `fit`. An unsupervised estimator returns None."""
        return None

    def _change(self, backbone: Backbone, inputs: Any) -> tuple[Change | None, float]:
        """Return a change of the inputs that tuning must resist, and how firmly."""
        return None, 0.0

    def _tune(
        self,
        backbone: Backbone,
        examples: Examples,
        is_bounded: bool,
        arguments: dict[str, Any],
        random: Random,
    ) -> Tuned | None:
        """Tune the model. Any `arguments` of `fit` that this uses up are removed."""
        return tune(backbone, examples, is_bounded, random)

    def _recalibrate(
        self, judge: Any, X: np.ndarray, held_out: Labels, seen: np.ndarray
    ) -> None:
        """Calibrate a `judge` on the rows that it has not seen, and be as sure as it.

        That is measured on rows that both have `seen`.
        """
        if not is_classifier(self):
            return
        classes, weights = judge.classes_, held_out.weights
        codes = classes.searchsorted(held_out.y)
        weights = (
            weights * class_factors(judge.class_weight, classes, codes, weights)[codes]
        )
        factor = sharpness(_logits(judge, X[held_out.rows]), codes, weights)
        judged, own = (
            _logits(model, X[seen]).std(axis=1).mean() for model in (judge, self)
        )
        self._sharpen(factor * judged / own if own else 1.0)

    def _sharpen(self, factor: float) -> None:
        """Multiply a classifier's logits."""
        raise NotImplementedError


def _logits(classifier: Any, X: np.ndarray) -> np.ndarray:
    probabilities = classifier.predict_proba(X.astype(np.float64))
    return np.log(probabilities.clip(min=_LEAST_PROBABILITY))


def _without(sample_weight: Any, rows: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the weights, with 0 for these rows."""
    weights = np.ones(len(X))
    if sample_weight is not None:
        given = np.ma.filled(np.ma.array(sample_weight, dtype=np.float64), 0)
        weights = (weights * given.T).T
    weights[rows] = 0
    return weights
