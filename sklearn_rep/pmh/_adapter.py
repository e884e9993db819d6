"""Any classifier or regressor, trained on rows whose nuisance is damped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._core import (
    Estimator,
    HasMethods,
    Random,
    by_chunks,
    check_dense_size,
    check_fit_input,
    check_predict_input,
    encode_classes,
    fitting,
)
from ._data._matrix import labelled_table_matrix, share_one_scale
from ._data._metadata import METADATA, Metadata
from ._data._sample import (
    Sample,
    with_weights,
    without_missing_targets,
    without_weightless,
)
from ._data._targets import Targets, checked_labels, labelled_score, placeholders
from ._sigma._choice import SIGMA_CONSTRAINT, HasSigma, inner_copy
from ._sigma._damping import Learner

# The damped rows are dense, and the estimator may copy them several times. With a
# sparse X, this many cells keep that within 4 GB.
_MAX_DENSIFIED = 2**26


def _inner_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "estimator_", self.estimator), method)


class NuisanceAdapter(MetaEstimatorMixin, HasSigma, Estimator):
    r"""Fit any classifier or regressor on rows whose nuisance is damped.

    .. math:: x \mapsto f\big(x (I + \mathrm{damping} \, \Sigma / v)^{-1/2}\big)

    Damping shrinks X along the nuisance, whose second moment is Sigma. Sigma is
    estimated from all rows, and f is trained only on the labelled ones, which a plain
    Pipeline cannot do. If cross-validation shows a clear gain, an unlabelled row is
    trained on with the target of its partner in `sample_group`.

    Parameters
    ----------
    estimator : estimator
        The classifier or regressor f. It is cloned. Put any scaler before the
        adapter, not inside it, where it would undo the damping.
    sigma : SigmaTaskEstimator, str, array-like or list, default="D4"
        As for :class:`~sklearn_rep.PMHRobustClassifier`. Its `damping` sets how
        strongly the nuisance is damped. Where Sigma is estimated from the rows, "auto"
        tries up to six settings in three folds, each with a fit on at most 2,000 rows.
    device : str, default="auto"
        The device of a `sigma` that has none of its own.
    random_state : int, RandomState instance or None, default=None
        Seeds a `sigma` that has no seed of its own.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator.
    sigma_ : SigmaTaskEstimator
        The fitted estimator of Sigma.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import RidgeClassifier
    >>> from sklearn_rep.pmh import NuisanceAdapter
    >>> X, y = load_digits(return_X_y=True)
    >>> target = X + np.arange(64)
    >>> model = NuisanceAdapter(RidgeClassifier(), "D4").fit(
    ...     np.vstack([X, target]), np.r_[y, 0 * y], np.repeat([0, -1], len(y))
    ... )
    >>> model.score(target, y) > 0.9
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = METADATA
    __metadata_request__score: ClassVar[dict[str, bool]] = METADATA
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"])],
        "sigma": SIGMA_CONSTRAINT,
    }
    _placeholders_: Sequence[Any] = ()

    def __init__(
        self,
        estimator: Any,
        sigma: Any = "D4",
        *,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sigma = sigma
        self.device = device
        self.random_state = random_state

    @fitting
    def fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any = None,
        sample_group: Any = None,
        *,
        sample_weight: Any = None,
    ) -> Self:
        """Estimate Sigma on all rows, then fit the estimator on the labelled ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows, labelled or not.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. Unlabelled rows may hold any placeholder.
        sample_domain : array-like of shape (n_samples,), default=None
            The site, instrument or batch of each row, as an integer or a string, or one
            such column for each factor. A negative integer marks an unlabelled row,
            whose y is not read.
        sample_group : array-like of shape (n_samples,), default=None
            Rows with the same value are repeated measurements of one sample. A negative
            value marks a row without repeats.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights are passed to the estimator's `fit`. A row of weight 0 is left
            out altogether.

        Returns
        -------
        self : object
            The fitted adapter.
        """
        X = check_fit_input(self, X)
        known = Metadata.checked(sample_domain, sample_group, X.shape[0])
        known = with_weights(known, sample_weight)
        labelled = known.require_labelled()
        labels = checked_labels(y, labelled, is_classifier(self), type(self).__name__)
        classes = encode_classes(labels)[0] if is_classifier(self) else None
        self._placeholders_ = placeholders(y, labelled, classes)
        if classes is None:
            X, labels, known = without_missing_targets(X, labels, known)
        X, labels, known = without_weightless(X, labels, known)
        labelled = known.labelled
        check_dense_size(X, len(labelled), "NuisanceAdapter", _MAX_DENSIFIED)
        numbers = None if is_classifier(self) else labels
        X, known = labelled_table_matrix(self, X, known, y=numbers)
        share_one_scale(self)
        targets = Targets.read(
            labelled.spread(labels, labels[0]), labelled, not is_regressor(self)
        )
        sigma = inner_copy(self.sigma, self, Random(self.random_state))
        sigma._warn_of_training_parameters()
        self.sigma_ = sigma._fit_for(self, X, targets, known)
        assert targets is not None
        data = Sample(X, targets, known)
        learner = Learner(self.estimator, labels, labelled.rows(targets.values))
        if sigma._choose_damping(data, learner):
            _, targets, known = data.with_copies()
            labelled = known.labelled
            labels = learner.labels_of(labelled.rows(targets.values))
        weights = None if known.weights is None else labelled.rows(known.weights)
        self.estimator_ = learner.fitted(sigma._damp(labelled.rows(X)), labels, weights)
        return self

    def _applying(self, method: str) -> Callable[[Any], np.ndarray]:
        function = getattr(self.estimator_, method)
        return lambda rows: function(self.sigma_._damp(rows))

    def _call(self, method: str, X: Any) -> np.ndarray:
        X = check_predict_input(self, X)
        return by_chunks(self._applying(method), X, X.shape[1])

    @property
    def classes_(self) -> np.ndarray:
        """The classes of the fitted classifier."""
        check_is_fitted(self)
        return self.estimator_.classes_

    def predict(self, X: Any) -> np.ndarray:
        """Return the estimator's `predict` of the damped rows of X."""
        return self._call("predict", X)

    @available_if(_inner_has("predict_proba"))
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the estimator's `predict_proba` of the damped rows of X."""
        return self._call("predict_proba", X)

    @available_if(_inner_has("decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the estimator's `decision_function` of the damped rows of X."""
        return self._call("decision_function", X)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sample_domain: Any = None,
        sample_group: Any = None,
    ) -> float:
        """Return the accuracy or R^2 on the labelled rows, as a PMH model does."""
        return labelled_score(
            self.predict(X),
            y,
            sample_weight,
            sample_domain,
            is_classifier(self.estimator_),
            self._placeholders_,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.regressor_tags = inner.regressor_tags
        tags.target_tags.required = True
        tags.target_tags.multi_output = is_regressor(self.estimator) and (
            inner.target_tags.multi_output
        )
        if inner.classifier_tags is not None:
            tags.classifier_tags = replace(inner.classifier_tags, multi_label=False)
        return tags
