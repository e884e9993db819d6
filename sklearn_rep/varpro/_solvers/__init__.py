"""The solvers for theta."""

from typing import Any

from ._adam import Adam
from ._first_order import LBFGS, FirstOrder, FrankWolfe
from ._gauss_newton import LOOSE_TOL, GaussNewton
from ._solver import Run, Solver

SOLVERS: dict[str, Any] = {kind.name: kind for kind in (GaussNewton, LBFGS, FrankWolfe)}
