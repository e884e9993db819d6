"""What a function or a built-in basis makes of theta: its blocks, bounds and start."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import Random, as_float64, check_dense_size, to_numpy
from .._bases._checks import check_at_start, check_rows_apart
from .._bases._components import BuiltInBasis
from .._bases._fitted import theta_name
from .._bases._mixture import Mixture
from .._batch._models import Mapped
from .._batch._search import StartSearch
from .._batch._solver import Curves
from .._problem._parameters import Layout, Region, Theta, as_theta
from ._base import Settings, check_inside

MAX_DENSE_CELLS = 500_000_000  # 4 GB in float64


class Form:
    """A given basis on the rows of one fit.

    `given` has the user's start as a row, or with `n_targets` perhaps one for each.
    What a built-in basis is left to find is NaN.
    """

    mixture: Mixture | None = None
    origin = 0.0

    def __init__(
        self, settings: Settings, X: Any, random: Random, n_targets: int | None = None
    ) -> None:
        self.settings = settings
        self.random = random
        self.X = self.inputs = dense_rows(X, random.device)
        self.function = settings.basis
        theta0 = None if settings.theta0 is None else as_theta(settings.theta0)
        floors = None
        if isinstance(settings.basis, BuiltInBasis):
            floors = self._build_in(settings.basis)
        elif theta0 is None:
            raise ValueError(
                "A basis function needs theta0, the start of its parameters. Pass [] "
                "if it has none."
            )
        self.layout, self.given = self._laid_out(theta0, n_targets)
        self.region = Region(self.layout, settings.constraint)
        if settings.constraint is not None:
            self._check_inside()
        if floors is not None and np.isfinite(floors).any():
            self.region.add_floors(floors)
        signed = () if self.mixture is None else self.mixture.signed()
        self.rules = replace(settings.rules, signed=signed)

    def labels(self) -> Iterator[str]:
        """Yield a name for each entry of theta."""
        return self.layout.labels(theta_name(self.function))

    def offset(self) -> Callable[[Any], Tensor] | None:
        """Return any offset as a function of theta in its blocks."""
        offset = self.settings.offset
        return offset and (lambda theta: offset(self.X, theta))

    def tried(self, start: Tensor) -> int:
        """Try the basis and the offset at a start, and count the basis's columns."""
        named = self.layout.unflatten(start.clone().requires_grad_())
        return tried(self.function, self.inputs, self.X, named, self.settings)

    def bounds(self) -> tuple[Tensor | None, Tensor | None]:
        """Return the bounds of the boxes as rows, if there are any."""
        if not self.region.parts:
            return None, None
        lower, upper = self.X.new_tensor(np.array(self.region.bounds()))[:, None]
        return lower, upper

    @cached_property
    def search(self) -> StartSearch:
        assert self.mixture is not None
        return StartSearch(self.mixture, self.inputs[:, 0], self.rules)

    def completed(self, given: Tensor, curves: Curves) -> Tensor:
        """Return a start for each curve: what is given, and the best for the rest."""
        if not (missing := given.isnan()).any():
            return curves.clip(given).expand(len(curves.Y), -1)
        if not missing.all():
            wide = torch.full_like(given, torch.inf)
            lower, upper = (
                curves.clip(side.where(missing, given)) for side in (-wide, wide)
            )
            curves = curves._replace(lower=lower, upper=upper)
        theta = self.search.best(curves)
        if offset := self.offset():
            check_at_start(
                self.settings.offset, self.X, self.layout.unflatten(theta[0]), "offset"
            )
            known = Mapped(
                lambda t: offset(self.layout.unflatten(t)).reshape(1, -1), "offset"
            )
            theta = self.search.best(curves._replace(Y=curves.Y - known(theta)))
        return theta

    def _build_in(self, basis: BuiltInBasis) -> np.ndarray:
        """Prepare a built-in basis, and return the least value of each parameter."""
        if self.X.shape[1] != 1:
            raise ValueError(
                f"{basis!r} needs X with one column, got {self.X.shape[1]}."
            )
        x = to_numpy(self.X[:, 0])
        self.function, self.origin = basis._framed(x)
        self.inputs = self.X - self.origin
        self.mixture = Mixture(self.function._parts)
        floors = {part: part._floors(x) for part in self.mixture.parts}
        return np.array(
            [floors[part].get(name, -np.inf) for part, name in self.mixture.names()]
        )

    def _laid_out(
        self, theta0: Theta | None, n_targets: int | None
    ) -> tuple[Layout, np.ndarray]:
        shapes = self.function._shapes() if self.mixture else {}
        blocks = (
            theta0
            if isinstance(theta0, dict)
            else {}
            if theta0 is None
            else {"theta": theta0}
        )
        rows = {
            name: _by_target(block, n_targets, is_scalar=shapes.get(name) == ())
            for name, block in blocks.items()
        }
        first = {name: block[0, ...] for name, block in rows.items()}
        example: Any = first if isinstance(theta0, dict) else first.get("theta")
        layout = Layout(self.function._blank(example) if self.mixture else example)
        given = np.full((max(map(len, rows.values()), default=1), layout.size), np.nan)
        for name, block in rows.items():
            place = given[:, layout.slices.get(name, slice(0))]
            if name not in layout.slices or first[name].size != place.shape[1]:
                sizes = {key: int(np.prod(shape)) for key, shape in shapes.items()}
                raise ValueError(
                    f"theta0 for {self.function!r} must be a dict of some blocks with "
                    f"the sizes {sizes}, or a vector of all those values in that order."
                )
            place[:] = block.reshape(len(block), -1)
        return layout, given

    def _check_inside(self) -> None:
        """Check the given values. A box holds all rows if it holds their extremes."""
        if np.isnan(self.given).any() and not self.region.is_box:
            return
        for extreme in (self.given.min(axis=0), self.given.max(axis=0)):
            theta = torch.from_numpy(extreme)
            inside = self.region.project(theta.nan_to_num())
            check_inside(self.region, inside.where(theta.isnan(), theta))


def dense_rows(X: Any, device: torch.device) -> Tensor:
    """Return a validated X as the one tensor that a given basis gets."""
    if X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
        raise ValueError(
            "A given basis gets X as one float64 tensor, of at most "
            f"{MAX_DENSE_CELLS:,} cells. Pass only the columns that it reads, or a "
            "sample of the rows."
        )
    check_dense_size(X, X.shape[0], "A given basis")
    return torch.from_numpy(as_float64(X)).to(device)


def tried(
    function: Any, inputs: Tensor, X: Tensor, theta: Any, settings: Settings
) -> int:
    """Try a basis and any offset at the start, and count the basis's columns."""
    values = check_at_start(function, inputs, theta, "basis")
    if not isinstance(function, BuiltInBasis):
        check_rows_apart(function, inputs, theta, values, "basis")
    if (offset := settings.offset) is not None:
        check_rows_apart(
            offset, X, theta, check_at_start(offset, X, theta, "offset"), "offset"
        )
    if values.shape[1] + settings.fit_intercept == 0:
        raise ValueError(
            "basis has no columns and fit_intercept is False: nothing is linear."
        )
    return values.shape[1]


def random_start(first: Tensor, region: Region, rng: np.random.Generator) -> Tensor:
    """Draw within any bounds, and elsewhere at about the size of each first start."""
    noise = first.new_tensor(rng.normal(size=region.size))
    theta = torch.where(first == 0, noise, first * noise.exp())
    lower, upper = region.bounds()
    bounded = np.flatnonzero(np.isfinite(lower) & np.isfinite(upper))
    theta[..., bounded] = first.new_tensor(rng.uniform(lower[bounded], upper[bounded]))
    return theta


def _by_target(block: np.ndarray, n_targets: int | None, is_scalar: bool) -> np.ndarray:
    """Return a block of theta0 with a first axis: over the targets, or of length 1."""
    is_for_each = block.ndim > 1 or (is_scalar and block.size > 1)
    if n_targets is None or not is_for_each:
        return block[None]
    if len(block) not in (1, n_targets):
        raise ValueError(
            f"theta0 has a block of shape {block.shape}. With share_theta=False its "
            f"first axis must run over the {n_targets} targets, or it must be a vector."
        )
    return block
