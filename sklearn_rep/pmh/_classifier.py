"""The PMH classifier."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from .._core import (
    VALIDATION_FRACTION,
    StrOptions,
    check_predict_input,
    class_factors,
    encode_classes,
    output_dtype,
)
from ._model import BATCH_SIZE, HIDDEN_LAYER_SIZES, WARMUP, PMHModel


class PMHRobustClassifier(ClassifierMixin, PMHModel):
    r"""A neural classifier that keeps its accuracy under a known nuisance.

    .. math:: \mathrm{cross\ entropy} + \frac{s}{k} \, \mathrm{mean}_x \,
        \mathrm{tr}(J^T J \Sigma)

    J is the Jacobian of the k centred logits at x, s is `strength`, and :math:`\Sigma`
    is the second moment of the nuisance: the changes of x that leave the label as it
    is. Shifts that change the label are out of scope.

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
        for D5, which gives directions but no size.
    encoder : {"mlp", "cnn", "linear"}, torch.nn.Module or Pretrained, default="mlp"
        The network before the linear head. A module is copied. With `Pretrained`, X
        holds texts, images or sound; see :doc:`/guide/pretrained`.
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
    class_weight : dict, "balanced" or None, default=None
        A factor on the weight of each class's rows. "balanced" gives every class the
        same total weight.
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
    classes_ : ndarray of shape (n_classes,)
        The classes of the labelled rows.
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
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import D3Augmentation, PMHRobustClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = PMHRobustClassifier(D3Augmentation("offset"), random_state=0).fit(X, y)
    >>> model.score(X + 2, y) > 0.9
    True
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **PMHModel._parameter_constraints,
        "class_weight": [Mapping, StrOptions({"balanced"}), None],
    }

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
        class_weight: Any = None,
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
        self.class_weight = class_weight

    score = PMHModel.score

    def _fit_targets(
        self, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        classes, codes = encode_classes(y)
        if not self._continuing:
            self.classes_ = classes
        elif set(classes.tolist()) <= set(self.classes_.tolist()):
            codes = np.searchsorted(self.classes_, classes)[codes]
        else:
            raise ValueError(
                f"warm_start cannot add classes: y has {classes}, and the first fit "
                f"had {self.classes_}."
            )
        return codes, class_factors(self.class_weight, self.classes_, codes, weights)

    @property
    def _n_outputs(self) -> int:
        return len(self.classes_)

    def _sharpen(self, factor: float) -> None:
        blend: Any = self._blend_
        parts = (
            k for k in ("baseline", "gain", "weight", "bias") if blend[k] is not None
        )
        self._blend_ = blend | {name: factor * blend[name] for name in parts}

    def _decision_model(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the linear model, of two classes as the second's log odds."""
        weight, bias = self._linear_model()
        if len(bias) > 2:
            return weight, bias
        return np.diff(weight, axis=0), np.diff(bias)

    @property
    def coef_(self) -> np.ndarray:
        """With ``encoder="linear"``, each logit's weights in the units of X.

        Two classes have one row, for the log odds of the second.
        """
        weights = self._decision_model()[0]
        return self._table.weights(weights)

    @property
    def intercept_(self) -> np.ndarray:
        """With ``encoder="linear"``, the intercept of each row of `coef_`."""
        return self._decision_model()[1]

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Their classes.
        """
        return self._predictions(check_predict_input(self, X))

    def _predictions(self, X: Any) -> np.ndarray:
        return self.classes_[self._outputs(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class.

        With early stopping they are calibrated on the held-out rows. They are those of
        the weighted rows, so `class_weight` shifts them.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = check_predict_input(self, X)
        return softmax(self._outputs(X), axis=1).astype(output_dtype(X), copy=False)
