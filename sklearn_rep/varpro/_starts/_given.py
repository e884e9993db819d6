"""The user's theta0 as flat rows, and random starts around it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._bases._components import BuiltInBasis
from .._bases._fitted import hidden_names, theta_name
from .._parameters._layout import Layout, Theta, as_theta
from .._parameters._parameters import Parameters


def laid_out(
    basis: Any, theta0: Any, n_groups: int | None
) -> tuple[Layout, np.ndarray]:
    """Return the layout of theta, and a start for all groups or for each.

    `n_groups` is None if the targets share theta. What a built-in basis is left to
    find is NaN.
    """
    is_built_in = isinstance(basis, BuiltInBasis)
    if theta0 is None and not is_built_in:
        raise ValueError(
            "A basis function needs theta0, the start of its parameters. Pass [] "
            "if it has none."
        )
    shapes = basis._shapes() if is_built_in else {}
    theta = {} if theta0 is None else as_theta(theta0)
    rows = {
        name: _by_group(block, n_groups, is_scalar=shapes.get(name) == ())
        for name, block in (
            theta if isinstance(theta, dict) else {"theta": theta}
        ).items()
    }
    first = {name: block[0, ...] for name, block in rows.items()}
    is_named = isinstance(theta, dict) and theta0 is not None
    example: Any = first if is_named else first.get("theta")
    blank = basis._blank(example) if is_built_in else example
    layout = Layout(blank, theta_name(basis), hidden_names(basis))
    given = np.full((max(map(len, rows.values()), default=1), layout.size), np.nan)
    for name, block in rows.items():
        place = given[:, layout.slices.get(name, slice(0))]
        if name not in layout.slices or first[name].size != place.shape[1]:
            sizes = {key: int(np.prod(shape)) for key, shape in shapes.items()}
            raise ValueError(
                f"theta0 for {basis!r} must be a dict of some blocks with the sizes "
                f"{sizes}, or a vector of all those values in that order."
            )
        place[:] = block.reshape(len(block), -1)
    return layout, given


def _by_group(block: np.ndarray, n_groups: int | None, is_scalar: bool) -> np.ndarray:
    """Return a block of theta0 with a first axis: over the groups, or of length 1."""
    is_for_each = block.ndim > 1 or (is_scalar and block.size > 1)
    if n_groups is None or not is_for_each:
        return block[None]
    if len(block) not in (1, n_groups):
        raise ValueError(
            f"theta0 has a block of shape {block.shape}. With share_theta=False its "
            f"first axis must run over the {n_groups} targets, or it must be a vector."
        )
    return block


def of_network(theta0: Any, own: Theta) -> tuple[Layout, np.ndarray]:
    """Return a network's layout, and the user's start if it fits, or else its own."""
    layout = Layout(own)
    theta = own if theta0 is None else as_theta(theta0)
    if not isinstance(theta, dict) or Layout(theta).shapes != layout.shapes:
        raise ValueError(
            f"theta0 for this basis must be a dict with the shapes {layout.shapes}."
        )
    return layout, layout.flatten(theta)[None]


def check_inside(parameters: Parameters, given: Tensor) -> None:
    """Check the values that are given. A set can judge only a whole block."""
    is_open = given.isnan()
    if not parameters.is_constrained or (parameters.sets and is_open.any()):
        return
    inside = parameters.clip(given.nan_to_num())
    if not parameters.contains(inside.where(is_open, given)).all():
        raise ValueError(
            "theta0 is outside its constraint. Move it inside; the set's `project` "
            "method gives the nearest point."
        )


def random_start(
    parameters: Parameters, first: Tensor, rng: np.random.Generator
) -> Tensor:
    """Draw within any bounds, and elsewhere at about the size of each first start."""
    noise = first.new_tensor(rng.normal(size=first.shape[1]))
    theta = torch.where(first == 0, noise, first * noise.exp())
    lower, upper = parameters.bounds(first)
    inside = lower + (upper - lower) * first.new_tensor(rng.random(first.shape[1]))
    return inside.where(inside.isfinite(), theta)
