"""A polynomial background."""

from collections.abc import Iterator
from numbers import Integral

import torch
from torch import Tensor

from ._components import ComponentBasis


class Polynomial(ComponentBasis):
    """The powers 1 to `degree` of x, as a background to add to another basis.

    x is first centred and scaled, so that the training rows run from -1 to 1. The
    constant is the estimator's intercept. There is no theta. With ``positive=True``
    these coefficients keep either sign, as the intercept does.

    Parameters
    ----------
    degree : int, default=1
        The highest power.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import GaussianPeaks, Polynomial
    >>> x = np.linspace(0, 10, 100)
    >>> y = np.exp(-((x - 3) ** 2)) + 0.4 * x
    >>> model = CRVarProRegressor(GaussianPeaks() + Polynomial(1)).fit(x[:, None], y)
    >>> model.theta_["center"].round(3), model.coef_.round(3)
    (array([3.]), array([1., 2.]))
    """

    _names = ()
    _is_signed = True
    _unit = 1.0
    n = 0

    def __init__(self, degree: int = 1) -> None:
        self.degree = degree

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        yield torch.stack([(x / self._unit) ** (k + 1) for k in range(self.degree)])

    def _n_columns(self, count: int) -> int:
        return self.degree

    def _frame(self, x: Tensor, origin: float) -> None:
        self._zero = float(x.min() + x.max()) / 2 - origin
        self._unit = float(x.max() - x.min()) / 2 or 1.0

    def _check(self) -> None:
        if not (isinstance(self.degree, Integral) and self.degree >= 1):
            raise ValueError(f"degree of {self!r} must be a positive integer.")
