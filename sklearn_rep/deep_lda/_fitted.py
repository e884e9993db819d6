"""What a fitted DeepLDATransformer does: predict, transform and export."""

from __future__ import annotations

import copy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted
from torch import Tensor, nn

from .._core import (
    AddedLater,
    Attributes,
    FloatTransformerMixin,
    Preprocessor,
    SupervisedEstimator,
    as_array,
    beside_linear,
    by_chunks,
    check_predict_input,
    check_weights,
    linear_with,
    on_device,
    output_dtype,
    plain,
    stored_width,
)
from ._lda._head import Head, project
from ._networks._objectives import simplex
from ._unlabelled._marker import find_labelled

LINEAR_ENCODERS = ("gated", "diagonal", "linear")
# Stands for minus infinity, at a prior of 0, in an exported network.
_LEAST_LOGIT = -1e30
# The attributes that have an entry for each column of X, and along which axis.
_BY_COLUMN = {
    "feature_names_in_": 0,
    "feature_importances_": 0,
    "mean_": 0,
    "scalings_": 0,
    "markers_": 1,
}


class SelectingLayer(nn.Module):
    """Some columns, as the start of an exported network. Saved networks name this."""

    columns: Tensor

    def __init__(self, columns: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(columns, device="cpu"))

    def forward(self, x: Tensor) -> Tensor:
        return x.index_select(1, self.columns)


def _has_support(estimator: FittedDiscriminant) -> bool:
    """Ask the fitted model if there is one: parameters may have been set since."""
    is_fitted = hasattr(estimator, "_head_")
    return (
        hasattr(estimator, "feature_importances_") if is_fitted else estimator._selects
    )


def _store_support(attributes: Attributes) -> None:
    """Leave format 2, in which the columns of the matrix were those of X."""
    if "feature_importances_" in attributes:
        kept = attributes.get("_columns_")
        attributes["_support_"] = (
            attributes["_head_"]["features"] if kept is None else kept
        )


class FittedDiscriminant(
    ClassNamePrefixFeaturesOutMixin,
    ClassifierMixin,
    FloatTransformerMixin,
    SupervisedEstimator,
):
    """The half of `DeepLDATransformer` that reads a fit."""

    _migrations: ClassVar = {2: _store_support}
    n_features_to_select: int | None
    feature_groups: Any
    n_features_in_: int
    classes_: np.ndarray
    scalings_: np.ndarray
    mean_: np.ndarray
    _n_components_: int
    _head_: Head
    _unlabeled_: float | str | None = None  # as in models saved before `unlabeled`
    _columns_: np.ndarray | None = None  # those that a gate has chosen for a network
    _support_: np.ndarray  # the columns of X that were selected
    markers_: Any = AddedLater()
    priors_: Any = AddedLater()
    explained_variance_ratio_: Any = AddedLater()

    @property
    def _is_linear(self) -> bool:
        return isinstance(self.encoder, str) and self.encoder in LINEAR_ENCODERS

    @property
    def _selects(self) -> bool:
        return self._is_linear or self.n_features_to_select is not None

    @property
    def _linear_weight(self) -> np.ndarray | None:
        """The weights of the linear model that is added to the network, if any."""
        if not (blend := self._blend_) or (weight := blend["weight"]) is None:
            return None
        return simplex(len(weight)) @ weight / blend["gain"]

    def _features(self, X: Any) -> np.ndarray:
        """Return what the head of a network reads."""
        columns, weight = self._columns_, self._linear_weight

        def features(rows: Any) -> np.ndarray:
            outputs = self._encode(rows)
            if weight is not None:
                outputs += self._linear_part(rows, weight)
            return outputs

        if columns is None:
            return features(X)
        width = max(len(columns), stored_width(X))
        return by_chunks(lambda rows: features(rows[:, columns]), X, width)

    def _project(self, X: Any) -> np.ndarray:
        is_network = hasattr(self, "_encoder_")
        return project(self._head_, self._features(X) if is_network else X)

    def _logits(self, X: Any) -> np.ndarray:
        return self._project(X) @ self._head_["slopes"] + self._head_["bias"]

    def transform(self, X: Any) -> np.ndarray:
        """Project rows on the directions that best separate the classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            The most discriminant direction comes first.
        """
        X = check_predict_input(self, X)
        return self._project(X)[:, : self._n_components_].astype(output_dtype(X))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Values from ``classes_``.
        """
        logits = self._logits(check_predict_input(self, X))
        return self.classes_[logits.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return class probabilities, calibrated in ``fit`` on held-out rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        X = check_predict_input(self, X)
        return softmax(self._logits(X), axis=1).astype(output_dtype(X), copy=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The weighted fraction of correct predictions.
        """
        if self._unlabeled_ is None:
            weights = plain(sample_weight, "sample_weight")
            return super().score(X, plain(y, "y"), weights)
        labelled = find_labelled(y, self._unlabeled_)
        X = check_predict_input(self, X)
        check_consistent_length(X, np.zeros(labelled.n_rows))
        weights = check_weights(sample_weight, X)[labelled.index]
        predicted = self.classes_[self._logits(labelled.rows(X)).argmax(axis=1)]
        return accuracy_score(labelled.labels(y), predicted, sample_weight=weights)

    @available_if(_has_support)
    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return the features that a linear encoder, or the gate of a network, kept.

        Parameters
        ----------
        indices : bool, default=False
            Whether to return column indices in place of a mask.

        Returns
        -------
        support : ndarray
            A boolean mask of shape (n_features,), or indices in rising order.
        """
        check_is_fitted(self, "feature_importances_")
        mask = np.zeros(self._table.n_features, dtype=bool)
        mask[self._support_] = True
        return np.flatnonzero(mask) if indices else mask

    @available_if(_has_support)
    def get_panel(self) -> Self:
        """Return a fitted copy that takes only the selected columns.

        Returns
        -------
        panel : DeepLDATransformer
            It gives the same results from the columns of :meth:`get_support`, in
            their order in X, as this model does from all. It has no ``path_``.
        """
        if hasattr(self, "pretrained_"):
            raise ValueError(
                "With Pretrained, the selected features are the model's and not "
                "columns of X, so get_panel has no panel to return."
            )
        return self._panel()

    def _panel(self) -> Self:
        kept = self.get_support(indices=True)
        state = dict(vars(self))
        state.pop("path_", None)
        for name in _BY_COLUMN.keys() & state.keys():
            state[name] = state[name].take(kept, axis=_BY_COLUMN[name])
        table = self._table
        state["_table_"], state["_support_"] = (
            table.within(kept).state,
            np.arange(len(kept)),
        )
        columns = np.arange(np.isin(table.owners, kept).sum())
        if self._columns_ is None:
            state["_head_"] = {**self._head_, "features": columns}
        else:
            state["_columns_"] = columns
        if np.shape(self.feature_groups) == (table.n_features,):
            groups = as_array(self.feature_groups, "feature_groups")
            state["feature_groups"] = groups[kept].tolist()
        state["n_features_in_"] = len(kept)
        panel = object.__new__(type(self))
        panel.__dict__ = copy.deepcopy(state)
        return panel

    @on_device
    def get_encoder(self) -> nn.Sequential:
        """Return :meth:`transform` as a torch module.

        Returns
        -------
        encoder : torch.nn.Module
            A copy on the CPU, in evaluation mode. It takes a tensor of shape
            (n_samples, n_features), in the units of X.
        """
        check_is_fitted(self)
        weight = self._head_["directions"][:, : self._n_components_]
        return self._exported(weight, np.zeros(self._n_components_))

    @on_device
    def get_network(self) -> nn.Sequential:
        """Return the whole trained model: preprocessing, encoder and discriminant.

        Returns
        -------
        network : torch.nn.Module
            A copy on the CPU, in evaluation mode. It maps rows in the units of X to
            logits, whose softmax is :meth:`predict_proba`.
        """
        check_is_fitted(self)
        head = self._head_
        bias = head["bias"].clip(min=_LEAST_LOGIT)
        return self._exported(head["directions"] @ head["slopes"], bias)

    def _exported(self, weight: np.ndarray, bias: np.ndarray) -> nn.Sequential:
        """Return the encoder, with a last layer on the head's centred features."""
        head = self._head_
        if self._columns_ is not None and len(self._support_) < self._table.n_features:
            panel = self._panel()._exported(weight, bias)
            return nn.Sequential(SelectingLayer(self._support_), *panel).eval()
        if hasattr(self, "_encoder_"):
            layers = beside_linear(super().get_encoder(), self._linear_weight)
            bias = bias - head["center"] @ weight
        else:
            width = self._table.width
            centre, whole = np.zeros(width), np.zeros((width, len(bias)))
            centre[head["features"]], whole[head["features"]] = head["center"], weight
            layers = nn.Sequential(self._input_layer(Preprocessor(centre)))
            weight = whole
        return layers.append(linear_with(weight.T, bias)).eval()

    @property
    def _n_features_out(self) -> int:
        return self._n_components_
