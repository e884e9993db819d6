"""The amounts of the species in a first-order scheme."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._linear import host
from .._tables import beside
from ._components import MAX_ORDERS, ComponentBasis, orders
from ._exponentials import Exponentials
from ._pulsed import Pulsed
from ._scheme import Scheme

# A mode that loses less than this share over the range of x is linear in its rate.
_LEAST_LOSS = 1e-5


class Kinetics(Pulsed):
    """The amounts of the species in a scheme of first-order steps.

    There is a column for each species, in the order in which the steps first name them.
    The first starts at 1 and the others at 0, at x = 0 or at the pulse. So with a
    target for each wavelength, the columns of ``coef_`` are the species' spectra.

    theta is the array of rates, one for each step. With ``irf="gaussian"`` it is a dict
    of ``"rate"``, ``"center"`` and ``"width"``, and with ``shift=True`` one of
    ``"rate"`` and ``"shift"``. Where several orders of the rates fit equally well, as
    in any chain with free spectra, they fall from the first step to the last.

    Parameters
    ----------
    steps : list of str
        ``"A -> B"`` turns one species into another, and ``"B ->"`` is a loss. Steps may
        branch, run both ways and form cycles, and their rates may be equal.
    irf : (times, values), "gaussian" or None, default=None
        The instrument response, as in :class:`Exponentials`.
    shift : "auto" or bool, default="auto"
        Whether to fit a delay of a measured response, as in that class.
    period : float, default=None
        The time from one pulse to the next. The tails of earlier pulses are added.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.varpro import Kinetics
    >>> x = np.linspace(0, 10, 50)
    >>> a, b = np.exp(-2 * x), 4 / 3 * (np.exp(-x / 2) - np.exp(-2 * x))
    >>> model = CRVarProRegressor(Kinetics(["A -> B", "B ->"])).fit(x, a + 3 * b)
    >>> model.theta_.round(3), model.coef_.round(3)
    (array([2. , 0.5]), array([1., 3.]))
    """

    n = 1  # The scheme is one component, with a parameter for each step.

    def __init__(
        self,
        steps: Sequence[str],
        irf: Any = None,
        *,
        shift: bool | str = "auto",
        period: float | None = None,
    ) -> None:
        self.steps = steps
        self.irf = irf
        self.shift = shift
        self.period = period

    @property
    def species(self) -> list[str]:
        """The names of the columns."""
        return Scheme.read(self.steps).species

    @property
    def _scheme(self) -> Scheme:
        return _read(tuple(self.steps))

    def _curves(self, x: Tensor, *parameters: Tensor) -> Iterator[Tensor]:
        n_steps, leading = len(self.steps), parameters[0].shape[:-2]
        given = [parameter.reshape(-1, 1, 1) for parameter in parameters]
        rates = host(torch.cat(given[:n_steps], 1))[:, :, 0]
        modes = self._scheme.modes(rates)
        least = _LEAST_LOSS / self._duration(x, rates)
        slow = np.where(abs(modes.rates) < least, least, modes.rates)[:, :, None]
        lifetime = beside(1 / slow, x)
        decays = _from_zero(self, x, lifetime, given[n_steps:])

        def amounts(weights: np.ndarray, curves: Tensor) -> Tensor:
            values = (beside(weights, x) @ curves).real
            return values.reshape(*leading, -1, len(x))

        values, slopes = next(decays), next(decays) * -lifetime.square()
        values = values + slopes * beside(modes.rates[:, :, None] - slow, x)
        yield amounts(modes.weights, values)
        for j in range(n_steps):
            by_value, by_slope = modes.by_value[:, j], modes.by_slope[:, j]
            yield amounts(by_value, values) + amounts(by_slope, slopes)
        for shared in decays:
            yield amounts(modes.weights, shared)

    def _duration(self, x: Tensor, rates: np.ndarray) -> np.ndarray:
        """Return for each group a time that covers x and the fastest step."""
        fastest = np.nan_to_num(rates.max(1, keepdims=True))
        longest = max(float(x.abs().max()), self.period or 0.0)
        return longest + 1 / np.where(fastest > 0, fastest, 1.0)

    def _stand_in(self) -> ComponentBasis:
        """Any scheme's amounts span as many decays as it has species."""
        scheme = self._scheme
        n_modes = len(scheme.species) - max(scheme.n_lasting - 1, 0)
        modes = _Modes(n_modes, self.irf, shift=self.shift, period=self.period)
        modes._zero, modes._hidden_names = self._zero, self._hidden_names
        return modes

    def _arrangements(self, found: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give each step the rate of a decay: a different one, while they last."""
        n_modes, n_steps = found.shape[2], len(self.steps)
        chosen = orders(max(n_modes, n_steps), n_steps, rng) * n_modes
        chosen //= max(n_modes, n_steps)
        if n_steps > n_modes:
            chosen = np.vstack([chosen, rng.choice(n_modes, (MAX_ORDERS, n_steps))])
        rates = 1 / np.sort(found[:, 0])
        return np.moveaxis(rates[:, chosen], 1, 0)[..., None]

    @property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"rate[{j}]" for j in range(len(self.steps)))

    @property
    def _scales(self) -> tuple[str, ...]:  # type: ignore[override]
        return (*self._names, "width")

    _sizes = _scales  # type: ignore[assignment]
    _positive = ("width",)

    def _bounds(self) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(self._names, (0.0, np.inf))

    def _own_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"rate": (len(self.steps),)}

    def _n_columns(self, count: int) -> int:
        return count * len(self._scheme.species)

    def _n_places(self, value: np.ndarray, span: float, n_rows: np.ndarray) -> Any:
        return 1 + np.log(n_rows)

    def _remedy(self) -> str:
        return "Try fewer steps, or fix or tie a rate."

    def _check(self) -> None:
        scheme = Scheme.read(self.steps)
        super()._check()
        if self.period is not None and scheme.n_lasting:
            raise ValueError(
                "With a period, every species must decay, or it would accumulate "
                f"without limit. Add a loss, such as '{scheme.species[-1]} ->'."
            )


class _Modes(Exponentials):
    """Decays from x = 0, wherever the data start."""

    def _decays(
        self, x: Tensor, lifetime: Tensor, shared: Sequence[Tensor]
    ) -> Iterator[Tensor]:
        return _from_zero(self, x, lifetime, shared)

    @property
    def _has_origin(self) -> bool:
        return False


def _from_zero(
    part: Pulsed, x: Tensor, lifetime: Tensor, shared: Sequence[Tensor]
) -> Iterator[Tensor]:
    """Yield a part's decays and their derivatives, with nothing before the pulse."""
    if part.irf is not None or part.period is not None:
        return Pulsed._decays(part, x, lifetime, shared)
    decays = Pulsed._decays(part, x.clamp(min=0), lifetime, shared)
    return (values * (x >= 0) for values in decays)


_read = lru_cache(64)(Scheme.read)
