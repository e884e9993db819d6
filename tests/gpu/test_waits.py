"""The host waits a few times for each step or epoch, however large that is."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from sklearn_rep import CRVarProRegressor, _core
from sklearn_rep._core._data import _neighbors
from sklearn_rep.varpro._linear import NormalSolution, QRSolution
from sklearn_rep.varpro._solvers._descent import Iterate

from ..contract.cases import EVERY_MODE, fit, make_data, over, trains_network
from . import curves
from .pretend import pretending


def waits(card):
    return card.n_reads + card.n_blocking_copies


@pytest.fixture
def solves(monkeypatch):
    """The class of each eliminated solve."""
    kinds = []
    for kind in (NormalSolution, QRSolution):

        def counted(self, A, Y, solve=kind._solve):
            kinds.append(type(self))
            solve(self, A, Y)

        monkeypatch.setattr(kind, "_solve", counted)
    return kinds


# The waits for each solve. Beside those, a fit may wait 40 times to start and to end.
WAITS = {
    "map": 1,
    "map, positive": 2,
    "map, Poisson and positive": 2,
    "map, bounds and gaps": 1,
    "map, tied": 1,
    "map, tied and positive": 6,
    "map, a function": 2,
    "map, searched peaks": 3,
    "linked": 3,
    "global, Poisson": 2,
    "global, an equality": 7,
}


@pytest.mark.parametrize(
    ("name", "n_curves"),
    [
        *((name, 3) for name in WAITS if "peaks" not in name),
        pytest.param("map, searched peaks", 3, marks=pytest.mark.slow),
        *(
            pytest.param(n, 500, marks=pytest.mark.slow)
            for n in WAITS
            if "peaks" not in n
        ),
    ],
)
def test_a_step_of_a_curve_fit_waits_a_few_times(name, n_curves, solves):
    with pretending() as card:
        curves.fit_curves(name, n_curves, "lazy")
    assert 0 < waits(card) <= WAITS[name] * len(solves) + 40
    assert card.n_looped <= 12 * len(solves)


@pytest.mark.parametrize(("params", "most"), [({}, 4), ({"n_hidden": 4}, 5)])
def test_a_step_of_a_learned_basis_waits_a_few_times(params, most, monkeypatch):
    X, y = make_data(CRVarProRegressor())
    model = CRVarProRegressor(alpha=1.0, max_iter=8, random_state=0, **params)
    counts, at = [], Iterate.at
    monkeypatch.setattr(Iterate, "at", lambda *a: counts.append(waits(card)) or at(*a))
    with pretending() as card:
        model.set_params(device="lazy").fit(X, y)
    assert 0 < np.median(np.diff(counts)) <= most


def calls_eigensolver(estimator):
    """On CUDA, that waits for its own status."""
    params = estimator.get_params()
    return params.get("objective") == "eigenvalue" or params.get("kernel") == "linear"


@pytest.mark.slow
@over(EVERY_MODE, trains_network)
def test_an_epoch_waits_a_few_times_whatever_its_batches(estimator, monkeypatch):
    run_steps, starts = _core.Trainer._run_steps, []

    def counted(trainer, phase, epoch, *args):
        starts.append((epoch, waits(card), phase.schedule.steps_per_epoch))
        return run_steps(trainer, phase, epoch, *args)

    monkeypatch.setattr(_core.Trainer, "_run_steps", counted)
    with pretending() as card:
        fit(
            estimator, *make_data(estimator), device="lazy", batch_size=12, max_epochs=6
        )
    epochs = [(b[1] - a[1], a[2]) for a, b in pairwise(starts) if b[0] > a[0]]
    assert epochs
    for n_waits, n_steps in epochs:
        assert n_steps > 2
        assert 0 < n_waits <= 2 + n_steps * calls_eigensolver(estimator)


def test_the_search_by_cells_does_not_wait_for_each_cell(monkeypatch):
    monkeypatch.setattr(_neighbors, "MAX_EXACT_ROWS", 0)
    points = torch.randn(400, 3, generator=torch.Generator().manual_seed(0))
    with pretending() as card:
        _core.nearest_neighbors(points.to("lazy"), 3, _core.Random(0))
    assert waits(card) < 12  # There are 20 cells, and three rounds.
