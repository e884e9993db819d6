"""The PMH regressor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from torch import nn

from .._core import (
    VALIDATION_FRACTION,
    Interval,
    Random,
    Rows,
    StrOptions,
    check_predict_input,
    column_moments,
)
from ._data._matrix import ordinary_rows
from ._data._metadata import Metadata
from ._data._sample import Sample
from ._data._splits import trial_splits
from ._model import BATCH_SIZE, HIDDEN_LAYER_SIZES, WARMUP, PMHModel
from ._sigma._trials import refitted
from ._training import _closed_form
from ._training._nuisance import Nuisance


class PMHRobustRegressor(MultiOutputMixin, RegressorMixin, PMHModel):
    r"""A regressor that keeps its accuracy under a known nuisance.

    .. math:: \frac{1}{2} \mathrm{MSE} + \frac{s}{k} \, \mathrm{mean}_x \,
        \mathrm{tr}(J^T J \Sigma)

    J is the Jacobian of the k standardised targets at x, s is `strength`, and
    :math:`\Sigma` is the second moment of the nuisance: the changes of x that leave the
    targets as they are. For a linear model, s = 1/2 equals training on infinitely many
    rows with the nuisance added, and the solution on centred data is
    :math:`w = (X^T X + 2 s n \Sigma + \alpha I)^{-1} X^T y`.

    Parameters
    ----------
    sigma : SigmaTaskEstimator, str, array-like or list, default="D2"
        What is known of the nuisance: an estimator, which is cloned and fitted inside
        `fit`; one of "D1" to "D7" for that estimator's defaults; Sigma itself, a
        positive semi-definite matrix in the units of X; or a list of estimators and
        names to add up. The default assumes only slight white noise.
    strength : float or "auto", default="auto"
        The weight of the penalty; 0 is plain training. It has no units. If Sigma is
        estimated from the rows, "auto" cross-validates the strength, up to 1, and
        Sigma's rank and shrinkage. For a nuisance that you specify, "auto" is 1, or 10
        for D5, which gives directions but no size. For a D2 of unknown size it is
        0.003, and 0 in closed form.
    encoder : {"mlp", "cnn", "linear"}, torch.nn.Module or Pretrained, default="mlp"
        The network before the linear head. A module is copied. "linear" is solved in
        closed form, for at most 8,192 columns or rows. With `Pretrained`, X holds
        texts, images or sound; see :doc:`/guide/pretrained`.
    penalty_on : {"output", "layers"}, default="output"
        "layers" adds the mean over hidden layers of the same penalty, each relative
        to the layer's mean squared activation.
    control : {"wrong", "signal", "isotropic"}, default=None
        For a control experiment, replace Sigma by a matrix of the same trace: in random
        directions ("wrong"), in those that predict y ("signal"), or in all
        ("isotropic"). See :func:`~sklearn_rep.pmh.compare_arms`.
    warmup : float, default=0.1
        The fraction of the first fit during which the strength rises from zero and
        training cannot stop. If early stopping sets the length, it is a fraction of
        twice the patience.
    cap : float, default=None
        Scale the penalty down to at most this multiple of the task loss.
    alpha : float or "auto", default="auto"
        With ``encoder="linear"``, the penalty of :class:`~sklearn.linear_model.Ridge`.
        "auto" chooses one for each target by leaving out each row, or each
        `sample_group`, in turn. Where the rows are few for the columns and Sigma
        depends on them, it is estimated again in each of ten folds. A number acts on
        the weights in the units of X, and "auto" on those of the scaled columns.
    hidden_layer_sizes : tuple of int or "auto", default=(128, 128)
        The widths of the dense hidden layers of "cnn", and of each network in the "mlp"
        ensemble. "auto" is (128, 128). See :doc:`/guide/networks`.
    input_shape : tuple of (channels, height, width), default=None
        The shape of the image in each row, for "cnn" or a module.
    channels_last : bool, default=False
        Whether a row is laid out as (height, width, channels).
    input_scaling : "auto", "shared", "columns", None or (mean, std), default="auto"
        "columns" divides each column by its own robust scale, and "shared" uses one
        scale for all. "auto" is "shared" for pixels, spectra and embeddings, and
        "columns" for a table. None leaves a network's input unscaled. For a trained
        module, give the mean and standard deviation that it expects, in the units of X,
        as numbers or for each channel.
    missing_values : "auto", number or list, default="auto"
        The codes for a missing value, besides NaN and None. "auto" recognises codes
        such as 999 or -9999 that lie far from the rest of their column. See
        :doc:`/guide/tables`.
    max_epochs : int or "auto", default="auto"
        The maximum number of passes over the labelled rows. "auto" allows more steps
        for more rows, and twice as many for an adaptive D3.
    batch_size : int, default=128
        The number of rows in a training step.
    learning_rate : float or "auto", default="auto"
        The peak rate of AdamW. "auto" falls with the square root of the number of
        columns.
    early_stopping : "auto" or bool, default="auto"
        Whether validation rows stop the training, and blend an "mlp" with a linear
        model. "auto" is True, except that a warm start does not stop early.
    validation_fraction : float or int, default=0.125
        The fraction or number of rows that each network holds out for validation.
    warm_start : bool, default=False
        Whether `fit` continues from the fitted weights. Sigma is estimated anew.
    callbacks : list of skorch callbacks, default=None
        They are copied, and can monitor "train_loss" or "valid_loss".
    device : str, default="auto"
        "auto", "cpu", "cuda:N" or "mps".
    mixed_precision : bool, default=False
        Whether a "cnn", a module or a pretrained model trains in bfloat16 on a GPU.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the batches, the directions, and a `sigma` with no seed.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    alpha_ : ndarray of shape (n_targets,)
        With ``encoder="linear"``, the ridge penalty of each target. Under "auto" it is
        that of the scaled columns, where they have scales of their own.
    sigma_ : SigmaTaskEstimator
        The fitted estimator of Sigma, also under a `control`.
    strength_ : float
        The strength used.
    shrinkage_ : float
        The fraction by which Sigma was shrunk towards white noise.
    rank_ : int
        The number of Sigma's directions in the penalty.
    history_ : dict of str to ndarray
        By epoch, "loss" and its two terms, "task" and "penalty". Early stopping adds
        "validation_loss".
    n_iter_ : int
        The number of epochs that were run.
    pretrained_ : Pretrained
        With a pretrained model, the transformer that gives its features.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if X had names that are all strings.

    References
    ----------
    The penalty and the estimators of Sigma are from [Rajput2026]_.

    Examples
    --------
    Column 1 follows y in training, but is known to be nuisance.

    >>> from sklearn_rep import D5Compositional, PMHRobustRegressor
    >>> X, y = [[0, 0], [1, 1], [2, 2], [3, 3]], [0, 2, 4, 6]
    >>> model = PMHRobustRegressor(D5Compositional([1]), encoder="linear").fit(X, y)
    >>> model.coef_.round(3)
    array([2., 0.])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PMHModel._parameter_constraints,
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left")],
    }
    _y_mean_: np.ndarray
    _y_scale_: np.ndarray

    def __init__(
        self,
        sigma: Any = "D2",
        *,
        strength: float | str = "auto",
        encoder: Any = "mlp",
        penalty_on: str = "output",
        control: str | None = None,
        warmup: float = WARMUP,
        cap: float | None = None,
        alpha: float | str = "auto",
        hidden_layer_sizes: Any = HIDDEN_LAYER_SIZES,
        input_shape: Any = None,
        channels_last: bool = False,
        input_scaling: Any = "auto",
        missing_values: Any = "auto",
        max_epochs: int | str = "auto",
        batch_size: int = BATCH_SIZE,
        learning_rate: float | str = "auto",
        early_stopping: bool | str = "auto",
        validation_fraction: float = VALIDATION_FRACTION,
        warm_start: bool = False,
        callbacks: Any = None,
        device: str = "auto",
        mixed_precision: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            sigma,
            strength=strength,
            encoder=encoder,
            penalty_on=penalty_on,
            control=control,
            warmup=warmup,
            cap=cap,
            hidden_layer_sizes=hidden_layer_sizes,
            input_shape=input_shape,
            channels_last=channels_last,
            input_scaling=input_scaling,
            missing_values=missing_values,
            max_epochs=max_epochs,
            batch_size=batch_size,
            learning_rate=learning_rate,
            early_stopping=early_stopping,
            validation_fraction=validation_fraction,
            warm_start=warm_start,
            callbacks=callbacks,
            device=device,
            mixed_precision=mixed_precision,
            random_state=random_state,
            verbose=verbose,
        )
        self.alpha = alpha

    score = PMHModel.score

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        yield from super()._unused()
        if self.encoder != "linear":
            yield "unless encoder='linear'", ["alpha"]
            return
        steps = ["max_epochs", "batch_size", "learning_rate", "warm_start", "callbacks"]
        steps += ["early_stopping", "validation_fraction"]
        ramp = ["warmup", "cap"] if self.strength != 0 else []  # or named already
        yield "with encoder='linear', which is solved in closed form", steps + ramp

    def _read(self, X: Any, y: Any, known: Metadata) -> tuple[Sample, Sample, Any]:
        data, training, factors = super()._read(X, y, known)
        if self.encoder == "linear":
            _closed_form.check_size(*training.X.shape)
        return data, training, factors

    def _fit_targets(
        self, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, None]:
        columns = y.reshape(len(y), -1)
        mean, variance = column_moments(columns[weights > 0], weights[weights > 0])
        scale = np.sqrt(variance)
        if self._continuing:
            if columns.shape[1] != len(self._y_mean_):
                raise ValueError("warm_start cannot change the number of targets in y.")
            # A target that has been constant so far has no units to keep.
            has_units = self._y_scale_ > 0
            mean = np.where(has_units, self._y_mean_, mean)
            scale = np.where(has_units, self._y_scale_, scale)
        self._y_mean_ = mean
        self._y_scale_ = scale
        self._y_ndim_ = y.ndim
        # A constant target keeps a scale of 0, and so is predicted exactly.
        return (columns - mean) / np.where(scale, scale, 1), None

    @property
    def _n_outputs(self) -> int:
        return len(self._y_mean_)

    def _matched(self, sigma: Any, data: Sample, noise: Random) -> Nuisance:
        nuisance = super()._matched(sigma, data, noise)
        is_closed = self.encoder == "linear"
        if is_closed and sigma._is_guess_:  # White noise is a part of alpha.
            return replace(nuisance, strength=0.0)
        if is_closed and np.any(nuisance.epsilon):  # No training to adapt to.
            return sigma._fixed()
        return nuisance.without_changes() if is_closed else nuisance

    def _minimise(
        self,
        rows: Rows,
        encoder: nn.Sequential,
        training: Sample,
        data: Sample,
        nuisance: Nuisance,
        random: Random,
        noise: Random,
    ) -> None:
        if self.encoder == "linear":
            self._solve(rows, training, data, nuisance, noise)
        else:
            super()._minimise(rows, encoder, training, data, nuisance, random, noise)

    def _solve(
        self,
        rows: Rows,
        training: Sample,
        data: Sample,
        nuisance: Nuisance,
        noise: Random,
    ) -> None:
        for term in self.sigma_._with_terms():
            adaptive = {"adaptive"}.intersection(term._training_parameters)
            term._warn_of_unused("inside the closed-form regressor", adaptive)
        alpha = None if isinstance(self.alpha, str) else self.alpha
        folds: Iterable[_closed_form.Fold] = ()
        if self.strength_ and self.sigma_._ties_rows(data.X, data.known):
            folds = self._folds(data, noise)
        y, known = training.targets.values, training.known
        coef, self.alpha_, self.history_ = _closed_form.fit_linear(
            _closed_form.Problem(rows, y, nuisance, self.strength_, known.row_weights),
            alpha,
            _judged(training),
            np.asarray(known.units),
            folds,
        )
        self._heads_ = {"head.weight": coef, "head.bias": np.zeros(len(coef))}

    def _folds(self, data: Sample, noise: Random) -> Iterator[_closed_form.Fold]:
        """Yield problems that lack some rows, in Sigma too, each with those rows."""
        judged, weights = _judged(data), data.known.row_weights
        for train, test in trial_splits(data.known):
            part = data.of_rows(train)
            if (sigma := refitted(self.sigma_, part)) is None:
                continue
            X, targets, _ = part.labelled()
            matched = self._matched(sigma, part, noise).leading(self.rank_)
            nuisance = self._of_arm(sigma, matched, X, targets, noise)
            own = part.known.labelled.rows(weights[train])
            offset, centre = (column_moments(a, own)[0] for a in (X, targets.values))
            rows = Rows(X, replace(self._preprocessor, offset=offset), noise.device)
            y = targets.values - centre
            problem = _closed_form.Problem(rows, y, nuisance, self.strength_, own)
            yield problem, data.X[test], judged[test] - centre, weights[test]

    @property
    def _continuing(self) -> bool:
        # The closed form has nothing to go on from.
        return super()._continuing and self.encoder != "linear"

    def _head(self) -> tuple[np.ndarray, np.ndarray]:
        weight, bias = super()._head()
        return weight * self._y_scale_[:, None], bias * self._y_scale_ + self._y_mean_

    @property
    def _linear_weight(self) -> np.ndarray | None:
        weight = super()._linear_weight
        return None if weight is None else weight * self._y_scale_[:, None]

    @property
    def coef_(self) -> np.ndarray:
        """With ``encoder="linear"``, the weights in the units of X and y."""
        weights = self._linear_model()[0]
        coef = self._table.weights(weights)
        return coef[0] if self._y_ndim_ == 1 else coef

    @property
    def intercept_(self) -> np.ndarray:
        """With ``encoder="linear"``, the intercept of each target."""
        intercept = self._linear_model()[1]
        return intercept[0] if self._y_ndim_ == 1 else intercept

    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in float64.
        """
        return self._predictions(check_predict_input(self, X))

    def _predictions(self, X: Any) -> np.ndarray:
        predicted = self._outputs(X)
        return predicted[:, 0] if self._y_ndim_ == 1 else predicted


def _judged(data: Sample) -> np.ndarray:
    """Return the targets, with NaN in the rows that have a far cell.

    Such a row cannot be predicted from the others, and alone would choose alpha.
    """
    if (ordinary := ordinary_rows(data.known)) is None:
        return data.targets.values
    judged = np.full_like(data.targets.values, np.nan)
    judged[ordinary] = data.targets.values[ordinary]
    return judged
