"""The classifier."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from .._core import (
    Labels,
    StrOptions,
    check_fit_input,
    class_factors,
    encode_classes,
    fitting,
    output_dtype,
)
from ._base import SeparableEstimator
from ._pretrained import labels_of
from ._problem._data import Data, cell_weights, split_mask
from ._result._score import masked_score
from ._uncertainty._calibration import Calibration, calibrate


class CRVarProClassifier(ClassifierMixin, SeparableEstimator):
    """A learned kernel or learned features, with an exact ridge classifier on top.

    With T holding 1 for a row's class and -1 for the others, it minimises over theta in
    its constraint and over W::

        |basis(X, theta) W + intercept - T|^2 / 2 + alpha |W|^2 / 2

    The default basis learns a kernel from the leave-one-out loss of that fit, and needs
    no tuning. Read more in :doc:`/methods/varpro`.

    Parameters
    ----------
    basis : callable, torch.nn.Module, Pretrained or None, default=None
        A module, whose trainable parameters are theta, or a function ``basis(X,
        theta)`` of float64 tensors. None is a learned kernel for tables, spectra and
        word counts, blended with the linear model. With `Pretrained`, X holds texts,
        images or sound; see :doc:`/guide/pretrained`.
    theta0 : array-like, dict of array-like or None, default=None
        The starting values of theta, the nonlinear parameters. Only a plain function
        needs them.
    constraint : ConstraintSet, dict of ConstraintSet or None, default=None
        One constraint set for all of theta, or one for each block, which is a named
        array in theta. Other blocks are unconstrained.
    alpha : float, default=None
        The ridge penalty. None is 0 for a given basis; the default basis chooses it by
        held-out error.
    n_hidden : int, default=None
        Makes the default basis a hidden layer of this many tanh units, with a linear
        term.
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows. "balanced" gives every class the
        same total weight.
    input_scaling : {"auto", "shared", "columns"}, default="auto"
        For the default basis, "columns" divides each column by its own robust scale,
        and "shared" uses one scale for all. "auto" is "shared" for pixels, spectra and
        embeddings, and "columns" for a table.
    missing_values : "auto", number or list, default="auto"
        The codes for a missing value, besides NaN and None. "auto" recognises codes
        such as 999 or -9999 that lie far from the rest of their column. See
        :doc:`/guide/tables`.
    solver : {"auto", "gauss-newton", "lbfgs", "frank-wolfe"}, default="auto"
        As in :class:`CRVarProRegressor`.
    n_init : int, default=1
        The number of starts. All but the first are random, and the fit with the lowest
        loss is kept.
    max_iter : int, default=None
        The maximum number of steps from each start; 0 keeps theta fixed.
    tol : float, default=None
        As in :class:`CRVarProRegressor`.
    device : str or torch.device, default="auto"
        "cpu", "cuda:N", or "auto", which takes a GPU for large data.
    random_state : int, RandomState or None, default=None
        Seeds the default basis and the restarts.
    verbose : int, default=0
        Shows a progress bar if not 0.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    theta_ : ndarray or dict of ndarray
        The nonlinear parameters.
    coef_ : ndarray of shape (n_classes, n_basis), or (1, n_basis) for two classes
        The coefficients of the columns that `transform` returns. The learned kernel has
        none. With `n_hidden`, the hidden units come first, so do not read it as the
        importances of X's columns.
    dual_coef_ : ndarray of shape (n_classes, n_basis), or (1, n_basis) for two classes
        With the learned kernel, the coefficients of those columns. They give the scores
        before calibration.
    feature_importances_ : ndarray of shape (n_features,)
        With the learned kernel, how far the scores move with each column of X. They
        sum to 1.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The constant terms.
    alpha_ : float
        The penalty used.
    solver_ : str
        The solver used.
    n_iter_ : int
        The number of steps from the best start.
    history_ : dict of ndarray of shape (`n_iter_` + 1,)
        The "loss", "penalty" and "gap" at the start and after each step.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    The bilevel problem and the Frank-Wolfe solver are from [Zangrando2026]_.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_rep import CRVarProClassifier
    >>> X, y = make_circles(noise=0.05, factor=0.5, random_state=0)
    >>> CRVarProClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SeparableEstimator._parameter_constraints,
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
    }
    _calibration_: dict[str, np.ndarray] | None = None

    def __init__(
        self,
        basis: Any = None,
        theta0: Any = None,
        *,
        constraint: Any = None,
        alpha: float | None = None,
        n_hidden: int | None = None,
        class_weight: Any = None,
        input_scaling: str = "auto",
        missing_values: Any = "auto",
        solver: str = "auto",
        n_init: int = 1,
        max_iter: int | None = None,
        tol: float | None = None,
        device: str | torch.device = "auto",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.basis = basis
        self.theta0 = theta0
        self.constraint = constraint
        self.alpha = alpha
        self.n_hidden = n_hidden
        self.class_weight = class_weight
        self.input_scaling = input_scaling
        self.missing_values = missing_values
        self.solver = solver
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, validation_mask: Any = None
    ) -> Self:
        """Fit theta and the coefficients.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The labels. Rows with a masked label or weight are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row's squared error.
        validation_mask : array-like of bool of shape (n_samples,), default=None
            Makes the fit bilevel: the coefficients come from the unmarked rows (the
            support set), and theta minimises the error on the marked ones (the query
            set).

        Returns
        -------
        self : CRVarProClassifier
            The fitted estimator.
        """
        y, seen = split_mask(y)
        X, y = check_fit_input(self, self._fit_rows(X), y)
        self.classes_, codes = encode_classes(y)
        scored = (
            np.arange(len(self.classes_)) if len(self.classes_) > 2 else np.array([1])
        )
        signs = np.where(codes[:, None] == scored, 1.0, -1.0)
        weights = cell_weights(codes[:, None], seen, sample_weight)
        given = np.ones(len(y)) if weights is None else weights[:, 0].astype(np.float64)
        if self.class_weight is not None:
            factors = class_factors(self.class_weight, self.classes_, codes, given)
            weights = (given * factors[codes])[:, None]
        data = Data.checked(X, signs, weights, validation_mask)
        pipeline, result, _ = self._fit(data._replace(frequencies=given))
        predicted, observed, weights, _ = pipeline.held_out(result)
        keeps_order = self._members_ is None
        self._calibration_ = calibrate(
            predicted[None], observed, weights[:, 0], keeps_order
        )[1]._asdict()
        return self

    def _labels(self, n_rows: int, arguments: dict[str, Any]) -> Labels:
        return labels_of(n_rows, arguments, are_classes=True)

    def _sharpen(self, factor: float) -> None:
        parts = self._calibration_ or {}
        self._calibration_ = {name: factor * part for name, part in parts.items()}

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy, without the masked cells of y.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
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
        return masked_score(accuracy_score, y, self.predict(X), sample_weight)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return each class's score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, the score of ``classes_[1]``. The learned kernel gives the
            logits of `predict_proba`, and any other basis its fit to targets of 1 and
            -1.
        """
        X = self._predict_rows(X)
        if self._members_ is None:
            scores = self._scores(X, output_dtype(X))
            return scores[:, 0] if len(self.classes_) == 2 else scores
        logits = self._logits(X)
        scores = logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits
        return scores.astype(output_dtype(X), copy=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's probability, as calibrated on held-out scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            They are those of the weighted rows, so `class_weight` shifts them.
        """
        X = self._predict_rows(X)
        return softmax(self._logits(X), axis=1).astype(output_dtype(X), copy=False)

    def _logits(self, X: Any) -> np.ndarray:
        if self._calibration_ is None:
            raise ValueError(
                "This model was saved by a release that had no probabilities. Fit it "
                "again."
            )
        return Calibration(**self._calibration_).logits(self._scores(X, np.float64))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the highest score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels.
        """
        scores = self.decision_function(X)
        return self.classes_[
            (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        ]
