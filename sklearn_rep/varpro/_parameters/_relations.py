"""How a user makes one parameter depend on another, or on a known number."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from ..._core import Saved, plain


class Tie(Saved):
    """A parameter that is ``factor * other + offset``, as a value of ``tied``.

    Parameters
    ----------
    other : str
        The name of the parameter that it follows, or of a block of the same size.
    factor : float, default=1.0
        The ratio, which cannot be 0.
    offset : float, default=0.0
        The difference.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import GaussianPeaks, Tie
    >>> x = np.linspace(0, 10, 100)
    >>> y = 2 * np.exp(-((x - 3) ** 2)) + np.exp(-((x - 4.5) ** 2))
    >>> tied = {"center[1]": Tie("center[0]", offset=1.5)}
    >>> model = CRVarProRegressor(GaussianPeaks(2), tied=tied).fit(x, y)
    >>> model.theta_["center"].round(3)
    array([3. , 4.5])
    """

    def __init__(self, other: str, factor: float = 1.0, offset: float = 0.0) -> None:
        self.other = other
        self.factor = factor
        self.offset = offset

    def _check(self) -> None:
        numbers = self.factor, self.offset
        are_finite = all(isinstance(a, Real) and np.isfinite(float(a)) for a in numbers)
        if not (are_finite and self.factor):
            raise ValueError(
                f"{self!r} needs a finite number for offset, and one other than 0 for "
                "factor."
            )


class Trend(Saved):
    """A fitted polynomial in a known number, as a value of ``tied``.

    Parameters
    ----------
    values : array-like of shape (n_targets,)
        The number for each column of y, such as its wavelength or temperature.
    degree : int, default=1
        The highest power. With 0 the targets share one value.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import GaussianPeaks, Trend
    >>> x, kelvin = np.linspace(0, 10, 100), np.array([100, 200, 300])
    >>> Y = np.exp(-((x[:, None] - 3 - kelvin / 500) ** 2))
    >>> model = CRVarProRegressor(GaussianPeaks(), tied={"center": Trend(kelvin)})
    >>> model.fit(x, Y).params_["center[0]"].round(3)
    array([3.2, 3.4, 3.6])
    """

    def __init__(self, values: Any, degree: int = 1) -> None:
        self.values = values
        self.degree = degree

    def _terms(self, n_targets: int) -> np.ndarray:
        """Return Legendre's polynomials at the values, with a row for each target."""
        values = finite_numbers(self.values, "The values of a Trend")
        if values.shape != (n_targets,):
            raise ValueError(
                f"A Trend needs a value for each of the {n_targets} column(s) of y; "
                f"got the shape {values.shape}."
            )
        count = len(np.unique(values))
        if not (isinstance(self.degree, Integral) and 0 <= self.degree < count):
            raise ValueError(
                f"The degree of a Trend in {count} distinct value(s) must be an "
                f"integer from 0 to {count - 1}; got {self.degree!r}."
            )
        scaled = 2 * (values - values.min()) / (np.ptp(values) or 1) - 1
        return np.polynomial.legendre.legvander(scaled, self.degree)


def finite_numbers(values: Any, what: str) -> np.ndarray:
    """Return a float64 copy of a user's number or array."""
    try:
        array = np.asarray(plain(values, what))
        is_real = array.dtype.kind in "biufO" and not np.ma.is_masked(values)
        if is_real and np.isfinite(array := array.astype(np.float64)).all():
            return array
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{what} must be finite numbers; got {values!r}.")
