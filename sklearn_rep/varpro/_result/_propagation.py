"""The error of a function of the parameters, by the delta method."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._core import row_slices, to_numpy, to_tensor
from .._bases._models import Mapped, pull_back
from .._parameters._layout import Layout
from ._errors import Spread


def propagate(
    f: Callable[[Any, Tensor], Any],
    layout: Layout,
    theta: np.ndarray,
    coef: np.ndarray,
    spread: Spread,
    unknown: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return f and its error for each target.

    theta is flat, with a row for each target or one for all. `unknown` marks each
    target's coefficients, and then entries of theta, that the data do not determine.
    """

    def call(flat: Tensor, own: Tensor) -> Tensor:
        value = f(layout.unflatten(flat), own)
        if isinstance(value, list | tuple) and all(map(torch.is_tensor, value)):
            value = torch.stack(list(value))
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            raise ValueError(
                "f must compute a real tensor from theta and coef with torch "
                f"functions; it returned {type(value).__name__}."
            )
        return value.double()

    mapped = Mapped(call, "f")
    n_targets, m = coef.shape
    values = np.hstack([coef, np.broadcast_to(theta, (n_targets, layout.size))])
    F, K, coupling = (
        np.broadcast_to(part, (n_targets, *part.shape[-2:]))
        for part in (spread["theta_factor"], spread["coef_factor"], spread["coupling"])
    )
    results = []
    with torch.inference_mode(False), torch.enable_grad():
        for rows in row_slices(n_targets, values.shape[1] ** 2):
            leaf = to_tensor(values[rows], dtype=torch.float64).requires_grad_()
            value = mapped(leaf[:, m:], leaf[:, :m])
            if not value.requires_grad:
                raise ValueError(
                    "f does not depend on theta or coef, as autograd sees it."
                )
            totals = value.sum(0).flatten()
            picks = torch.eye(len(totals), dtype=totals.dtype)
            slopes = to_numpy(
                torch.stack(
                    [
                        pull_back(totals, leaf, pick, retain_graph=True)
                        for pick in picks
                    ],
                    1,
                )
            )
            by_coef, by_theta = slopes[:, :, :m], slopes[:, :, m:]
            through_theta = (by_theta - by_coef @ coupling[rows, :m]) @ F[rows]
            stderr = np.hypot.reduce(
                np.dstack([by_coef @ K[rows, :m], through_theta]), 2
            )
            stderr[((slopes != 0) & unknown[rows, None]).any(axis=2)] = np.nan
            results.append((to_numpy(value), stderr.reshape(value.shape)))
    fitted, errors = map(np.concatenate, zip(*results, strict=True))
    return fitted, errors
