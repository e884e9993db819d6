"""Voigt peaks, from the Faddeeva function."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ._components import positive
from ._faddeeva import faddeeva
from ._peaks import Peaks

# From here on the recurrence for the derivatives cancels, and their series is exact.
_FAR = 30
# The least of either width, as a share of the step of x: too little to be seen.
_FLOOR = 1e-4
# Olivero and Longbothum's (1977) full width, good to 0.02%.
_FULL_WIDTH = 0.5346, 0.2166


class VoigtPeaks(Peaks):
    """Gaussians convolved with Lorentzians, from left to right.

    theta is a dict of ``"center"``, the Gaussian's deviation ``"sigma"``, and the
    Lorentzian's half width ``"gamma"``. A column is `scipy.special.voigt_profile`, so
    **the coefficients are the areas**. A width that the data do not need stops at a
    ten-thousandth of the step of x, and has no error.

    Parameters
    ----------
    n : int, default=1
        The number of peaks.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.special import voigt_profile
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import VoigtPeaks
    >>> x = np.linspace(0, 10, 100)
    >>> y = 7 * voigt_profile(x - 3, 0.5, 0.2)
    >>> model = CRVarProRegressor(VoigtPeaks()).fit(x[:, None], y)
    >>> model.theta_["gamma"].round(3), model.coef_.round(3)
    (array([0.2]), array([7.]))
    """

    _names = ("center", "sigma", "gamma")
    _scales = ()
    _sizes = ()
    _squares = ("sigma",)
    _width_shares = (0.7, 0.5)

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        center, sigma, gamma = parameters
        unit = (math.sqrt(2) * positive(sigma)).reciprocal()
        real = (x - center) * unit
        gamma = torch.where(gamma >= 0, gamma, torch.nan)
        z = torch.complex(real, (gamma * unit).expand_as(real))
        w = faddeeva(z)
        height = unit / math.sqrt(math.pi)
        yield w.real * height
        first, second = _derivatives(z, w)
        yield first.real * (-unit * height)
        yield second.real * (sigma * unit.square() * height)  # by the heat equation
        yield first.imag * (-unit * height)

    @property
    def _positive(self) -> tuple[str, ...]:
        return ("sigma",)

    def _bounds(self) -> dict[str, tuple[float, float]]:
        return {"gamma": (0.0, np.inf)}

    def _floors(self, x: np.ndarray) -> dict[str, float]:
        step = np.median(np.diff(np.unique(x))) if np.ptp(x) else 0.0
        return dict.fromkeys(self._names[1:], _FLOOR * float(step))

    def _derived(self, own: Any, coef: Any, origin: float) -> dict[str, np.ndarray]:
        _, sigma, gamma = own.swapaxes(0, 1)
        a, b = _FULL_WIDTH
        root = np.sqrt(b * (2 * gamma) ** 2 + 8 * math.log(2) * sigma**2)
        return {"area": coef, "fwhm": 2 * a * gamma + root}


def _derivatives(z: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    """Return the first two derivatives of the Faddeeva function w at z."""
    unit = 1j / math.sqrt(math.pi)
    first = 2 * (unit - z * w)
    second = -2 * (w + z * first)
    inverse = z.reciprocal()
    q = inverse * inverse
    far_first = -unit * q * (1 + q * (3 / 2 + q * (15 / 4 + q * 105 / 8)))
    far_second = unit * q * inverse * (2 + q * (6 + q * (45 / 2 + q * 105)))
    is_far = z.real.abs() + z.imag > _FAR
    return torch.where(is_far, far_first, first), torch.where(
        is_far, far_second, second
    )
