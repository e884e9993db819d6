"""The check of the derivatives of a user's basis and offset, once there is a fit."""

from dataclasses import replace
from itertools import compress

import numpy as np
from torch import Tensor

from .._bases._derivatives import compared, is_cut_towards, warn_of_cut
from .._bases._models import FunctionModel, Model
from .._parameters._layout import Layout
from .._parameters._parameters import Parameters
from .._starts._given import random_start


def checked(
    model: Model, theta: Tensor, layout: Layout, parameters: Parameters, is_small: bool
) -> tuple[Model, bool]:
    """Return the model with its `reach`, and whether it has changed to differences.

    It does if a derivative is cut and theta `is_small`.
    """
    is_cut = False
    for name, code in (("basis", model), ("offset", model.offset)):
        if not isinstance(code, FunctionModel):
            continue
        if is_small and not parameters.sets:
            reach, marks = compared(code, theta)
            names = ", ".join(compress(layout.labels(), marks))
            model = replace(code, reach=reach) if code is model else model
        else:
            other = random_start(parameters, theta, np.random.default_rng(0))
            names = "theta" * is_cut_towards(code, theta, parameters.project(other))
        is_cut |= warn_of_cut(name, names, is_small)
    return model.by_differences() if is_cut else model, is_cut
