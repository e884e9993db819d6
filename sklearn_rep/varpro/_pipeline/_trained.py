"""A trained module stays as it is, unless held-out rows show that training gains."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ..._core import (
    FEWEST_UNITS,
    Random,
    as_float64,
    batch_rows,
    has_gained,
    in_batches,
    most_rows,
    to_numpy,
    to_tensor,
    would_lose_by_training,
)
from .._bases._module import ModuleBasis
from .._pretrained import ridge_of
from .._problem._data import Data
from .._uncertainty._held_out import a_fifth
from ._base import Settings
from ._module import ModulePipeline


def sparing(settings: Settings, data: Data, device: torch.device) -> Settings:
    """Choose the open `alpha` and `max_iter` of a trained module.

    A start, a constraint, a tie, a number of steps or a query set asks for training.
    """
    asked: Any = (
        settings.theta0,
        settings.constraint,
        settings.max_iter,
        settings.offset,
    )
    module = settings.basis
    asked += settings.fixed, settings.tied
    is_open = all(value is None for value in asked) and not data.upper.any()
    if not (
        is_open and isinstance(module, nn.Module) and would_lose_by_training(module)
    ):
        return settings
    random, basis = Random(settings.random_state), ModuleBasis(module, device)
    data = data.take(random.subset(len(data.rows), most_rows(data.X.shape[1]))).filled()
    weights, frozen = data.row_weights, _features(basis, data.X, {}, device)
    if settings.alpha is None and len(frozen) > 1:
        settings = replace(settings, alpha=ridge_of(frozen, data.y, weights).alpha_)
    is_out = a_fifth(data, random.numpy)
    if is_out.sum() >= FEWEST_UNITS and basis.start():  # or it could show no gain
        trial = ModulePipeline(settings, data.take(np.flatnonzero(~is_out)), device)
        theta = trial.layout.unflatten(trial.run(0).theta[0])
        losses = []
        for features in (frozen, _features(basis, data.X, theta, device)):
            ridge = ridge_of(features[~is_out], data.y[~is_out], weights[~is_out])
            predicted = ridge.predict(features[is_out]).reshape(is_out.sum(), -1)
            losses.append(np.square(predicted - data.y[is_out]).mean(axis=1))
        before, after = losses
        if has_gained(before, after, weights[is_out], np.arange(is_out.sum())):
            return settings
    return replace(settings, max_iter=0)


@torch.no_grad()
def _features(basis: ModuleBasis, X: Any, theta: Any, device: Any) -> np.ndarray:
    blocks = {name: to_tensor(a, device, torch.float64) for name, a in theta.items()}
    batches = in_batches(np.arange(X.shape[0]), batch_rows(X.shape[1]))
    rows = (to_tensor(as_float64(X[b.numpy()]), device, basis.dtype) for b in batches)
    return np.vstack([to_numpy(basis(x, blocks)).reshape(len(x), -1) for x in rows])
