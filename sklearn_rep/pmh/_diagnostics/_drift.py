"""How far a fitted model moves under a nuisance."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import torch
from scipy.linalg import orth
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..._core import (
    Interval,
    Random,
    StrOptions,
    as_float64,
    beside_linear,
    check_predict_input,
    flat_layers,
    row_slices,
    to_tensor,
    validate_params,
)
from .._data._columns import Columns, Sizes
from .._data._metadata import Metadata
from .._model import PMHModel
from .._sigma._base import SigmaTaskEstimator
from .._sigma._given import GivenSigma
from .._sigma._spectrum import max_displacements
from .._sigma._structure import DEFAULT_NOISE
from .._training._nuisance import Nuisance
from .._training._penalty import (
    centred,
    hidden_positions,
    jacobian_trace,
    relative_energy,
)

_MAX_ROWS = 2048  # enough for a mean, and each output costs a backward pass on them
# How many times larger than a row its activations and gradients are taken to be.
_GROWTH = 8
_MODEL = {"estimator": [PMHModel]}
_ON = {"on": [StrOptions({"output", "features"})]}


class _Probe:
    """A fitted model as a function of its matrix, with the rows to look at it on."""

    def __init__(self, estimator: Any, X: Any, on: str, random_state: Any) -> None:
        X = check_predict_input(estimator, X)
        self.estimator = estimator
        self.columns = Columns(estimator._table)
        self.random = Random(random_state)
        rows = self.random.subset(
            X.shape[0], min(_MAX_ROWS, max_displacements(X.shape[1]))
        )
        self.x = _tensor(as_float64(X[rows]))
        # A user's module may refuse float64.
        is_module = estimator._kind == "module"
        dtype = torch.float32 if is_module else torch.float64
        self.layers = estimator._network(dtype)
        on_output = on == "output" or estimator._is_linear
        self.network = self.layers[:-1]
        if on_output:
            self.network = beside_linear(self.layers, estimator._linear_weight, dtype)
        self.center = on_output and is_classifier(estimator)

    def __call__(self, x: Tensor) -> Tensor:
        output = self.network(x).double()
        return centred(output) if self.center else output

    def sigma(self, sigma: Any) -> Nuisance:
        """Return the Sigma that a diagnostic's argument stands for, on the matrix."""
        if sigma is None or sigma is self.estimator.sigma_:
            return own_sigma(self.estimator.sigma_)
        if not isinstance(sigma, SigmaTaskEstimator):
            known = Metadata.checked(None, None, len(self.x))
            given = GivenSigma(sigma)
            return own_sigma(
                given._fit_for(self.estimator, self.x.numpy(), None, known)
            )
        check_is_fitted(sigma)
        if sigma.n_features_in_ != (width := self.columns.table.n_features):
            raise ValueError(
                f"sigma was fitted on {sigma.n_features_in_} columns, and the model "
                f"on {width}."
            )
        other, columns = sigma._in_user_units(), self.columns
        white = np.broadcast_to(other.white, sigma.n_features_in_)
        valued, padded = columns.table.valued, columns.padded
        return Nuisance(padded(other.factor[:, valued]), padded(white[valued]))

    def traces(self, factor: np.ndarray, white: Sizes) -> tuple[float, float]:
        """Return the exact means of |J factor^T|^2, and of tr(J^T J diag(white))."""
        weights = _tensor(np.atleast_1d(white))
        along = total = 0.0
        with torch.enable_grad():
            for rows in row_slices(len(self.x), _GROWTH * self.x.shape[1]):
                x = self.x[rows]
                each, whole = jacobian_trace(self, x, _tensor(factor), weights)
                along += float(each.sum()) * len(x) / len(self.x)
                total += float(whole) * len(x) / len(self.x)
        return along, total


def own_sigma(sigma: SigmaTaskEstimator) -> Nuisance:
    """Return a Sigma on the matrix that it was fitted on."""
    return sigma._fixed().times(1 / sigma._columns.gains)


def _tensor(array: np.ndarray) -> Tensor:
    return to_tensor(array, dtype=torch.float64)


@validate_params(
    _MODEL | _ON | {"linearized": ["boolean"]}, prefer_skip_nested_validation=False
)
def drift(
    estimator: Any,
    X: Any,
    sigma: Any = None,
    *,
    linearized: bool = False,
    on: str = "output",
    random_state: Any = None,
) -> float:
    r"""Measure how much a nuisance changes a model's output.

    .. math:: E \, |\phi(x + n) - \phi(x)|^2
        \approx \mathrm{mean}_x \, \mathrm{tr}(J^T J \Sigma)

    Parameters
    ----------
    estimator : PMHRobustClassifier or PMHRobustRegressor
        A fitted model.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows to measure on. At most 2,048 of them are used.
    sigma : fitted SigmaTaskEstimator or matrix, default=None
        The nuisance; by default, the model's own.
    linearized : bool, default=False
        Whether to return the exact trace, in place of the mean over one Gaussian
        displacement a row.
    on : {"output", "features"}, default="output"
        What :math:`\phi` is: the centred logits or the predictions, or the result of
        `transform`.
    random_state : int, RandomState instance or None, default=None
        Seeds the displacements and the sample of rows.

    Returns
    -------
    drift : float
        In the squared units of :math:`\phi`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import PMHRobustRegressor
    >>> from sklearn_rep.pmh import drift
    >>> X, y = [[0], [1], [2]], [0, 3, 6]
    >>> model = PMHRobustRegressor(strength=0, encoder="linear").fit(X, y)
    >>> round(drift(model, X, np.eye(1), linearized=True), 3)
    9.0
    """
    phi = _Probe(estimator, X, on, random_state)
    sigma = phi.sigma(sigma)
    if linearized:
        return sum(phi.traces(sigma.factor, sigma.white))
    moved = phi.x + _tensor(sigma.draw(len(phi.x), Random(phi.random.seed()).numpy))
    with torch.no_grad():
        return float((phi(moved) - phi(phi.x)).square().sum(dim=1).mean())


@validate_params(_MODEL | _ON, prefer_skip_nested_validation=False)
def directional_drift(
    estimator: Any,
    X: Any,
    sigma: Any = None,
    *,
    on: str = "output",
    random_state: Any = None,
) -> tuple[float, float]:
    """Compare a model's drift along the nuisance with its drift across it.

    Both are linearised, for noise whose total variance is Sigma's trace. Along the
    nuisance, that noise is distributed as Sigma. Across it, the noise is spread evenly
    over the directions orthogonal to `components_`, in the numeric columns and units of
    X.

    Parameters
    ----------
    estimator : PMHRobustClassifier or PMHRobustRegressor
        A fitted model.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows to measure on. At most 2,048 of them are used.
    sigma : fitted SigmaTaskEstimator or matrix, default=None
        The nuisance; by default, the model's own.
    on : {"output", "features"}, default="output"
        As for :func:`drift`.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample of rows.

    Returns
    -------
    along : float
        The drift along the nuisance.
    across : float
        The drift across it; NaN if Sigma is isotropic or has full rank.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import PMHRobustRegressor
    >>> from sklearn_rep.pmh import directional_drift
    >>> X, y = [[0, 0], [1, 1], [2, 2]], [0, 3, 6]
    >>> model = PMHRobustRegressor(np.diag([0, 1]), encoder="linear").fit(X, y)
    >>> np.round(directional_drift(model, X), 3)
    array([0., 9.])
    """
    phi = _Probe(estimator, X, on, random_state)
    sigma = phi.sigma(sigma)
    along = sum(phi.traces(sigma.factor, sigma.white))
    width, padded = phi.columns.n_numbers, phi.columns.padded
    factor = sigma.factor[:, :width]
    axes = orth(factor.T).T if factor.size else factor[:0]
    if len(axes) in (0, width):
        return along, np.nan
    inside, total = phi.traces(padded(axes), padded(np.ones(width)))
    white = np.broadcast_to(sigma.white, phi.x.shape[1])[:width]
    power = float(np.square(factor).sum() + white.sum())
    return along, max(total - inside, 0.0) * power / (width - len(axes))


@validate_params(
    _MODEL | {"noise_std": [Interval(Real, 0, None, closed="neither"), None]},
    prefer_skip_nested_validation=False,
)
def tdi(
    estimator: Any, X: Any, *, noise_std: float | None = None, random_state: Any = None
) -> float:
    r"""Measure a model's sensitivity to white noise, layer by layer (TDI).

    .. math:: \mathrm{mean}_l \,
        \frac{E |\phi_l(x + e) - \phi_l(x)|^2}{E |\phi_l(x)|^2}

    over the hidden layers, or for a linear model the output. It needs no labels and
    no Sigma, and it can disagree with accuracy: report both.

    Parameters
    ----------
    estimator : PMHRobustClassifier or PMHRobustRegressor
        A fitted model.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Rows to measure on. At most 2,048 of them are used.
    noise_std : float, default=None
        The deviation of e, in the units of X. By default, a tenth of the root mean
        variance of the training columns, or of each column's own scale if it has one.
    random_state : int, RandomState instance or None, default=None
        Seeds the noise and the sample of rows.

    Returns
    -------
    tdi : float
        Lower values mean less sensitivity.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_rep import PMHRobustClassifier
    >>> from sklearn_rep.pmh import tdi
    >>> X, y = load_iris(return_X_y=True)
    >>> model = PMHRobustClassifier(max_epochs=20).fit(X, y)
    >>> tdi(model, X, noise_std=0.1) < tdi(model, X, noise_std=1)
    True
    """
    phi = _Probe(estimator, X, "output", random_state)
    std = DEFAULT_NOISE * estimator._preprocessor.scale
    std = phi.columns.size_from_user(noise_std) if noise_std else std
    std = _tensor(np.atleast_1d(std / phi.columns.gains))
    clean = phi.x
    noisy = clean + std * phi.random.normal(*clean.shape, dtype=torch.float64)
    scaling = phi.layers[0]
    layers = list(flat_layers(phi.layers[1:]))
    hidden = hidden_positions(layers) or [len(layers) - 1]
    ratios = []
    with torch.no_grad():
        clean = scaling(clean)
        noisy = scaling(noisy)
        for position, layer in enumerate(layers):
            clean = layer(clean)
            noisy = layer(noisy)
            if position in hidden:
                ratios.append(float(relative_energy(noisy - clean, clean)))
    return float(np.mean(ratios))
