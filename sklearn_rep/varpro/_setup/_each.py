"""Fitting each target with a theta of its own, by chunks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn
from tqdm.auto import tqdm

from ..._core import as_float64, to_numpy
from .._batch._algebra import equilibrated
from .._batch._models import BuiltInModel, FunctionModel, Model
from .._batch._outcome import Outcome, assess
from .._batch._solver import Curves, Fitter, State, take
from .._problem._data import Targets
from .._problem._linear import EPS, ROUNDINGS
from .._problem._noise import NOISES, order_of
from .._problem._reduced import check_jacobian_size
from ._base import Settings
from ._doubts import curve_doubts
from ._form import Form, random_start
from ._given import MAX_FEW_PARAMETERS
from ._symmetry import PARTING_SHARES

# The values of y in one chunk. A GPU needs more to be busy.
_CHUNK_CELLS = {True: 2**20, False: 2**23}
MAX_ITER = 200
TOL = 1e-5  # about a ten-thousandth of a standard error
_TOL_OF_ONE = 1e-7
# Weights that follow the fit begin from a rough one under fixed weights.
_ROUGH_TOL = 0.3
# For so many steps a function's parameters change by factors, as a rate does.
# From a rough start, a plain step can throw one to where it has no effect.
_WARY_STEPS = 8
# Where any fair start will do, curves take the best of the fits of so many of them.
_N_EXAMPLES = 24


def check_unshared(settings: Settings, validation_mask: Any) -> None:
    """Refuse what only a shared theta can do."""
    refused = {
        "the default basis; give a function or a built-in basis": settings.basis
        is None,
        "a module as basis; write it as a function": isinstance(
            settings.basis, nn.Module
        ),
        "coef_constraint": settings.coef_constraint is not None,
        "validation_mask": validation_mask is not None,
        f"solver={settings.solver!r}": settings.solver not in ("auto", "gauss-newton"),
    }
    for what, is_given in refused.items():
        if is_given:
            raise ValueError(f"share_theta=False cannot take {what}.")


class EachSetup:
    """The fits of all targets, one theta each."""

    def __init__(self, form: Form, targets: Targets) -> None:
        if not form.region.is_box:
            raise ValueError("share_theta=False takes no constraint but Box.")
        if form.layout.size > MAX_FEW_PARAMETERS:
            raise ValueError(
                f"share_theta=False takes at most {MAX_FEW_PARAMETERS} parameters a "
                f"curve, and theta0 has {form.layout.size}. A start for each target "
                "has the shape (n_targets, n_parameters), also for one parameter."
            )
        self.form = form
        self.targets = targets
        settings = form.settings
        self.noise = NOISES[settings.noise]
        self.max_iter = MAX_ITER if settings.max_iter is None else settings.max_iter
        self.tol = TOL if settings.tol is None else settings.tol
        self.observer: Callable[[State], object] | None = None
        mixture = form.mixture
        if mixture is None or settings.offset is not None:
            basis = form.function
            model: Model = FunctionModel(
                lambda theta: basis(form.inputs, theta),
                form.offset(),
                form.layout,
                settings.fit_intercept,
            )
        else:
            model = BuiltInModel(mixture, form.inputs[:, 0], settings.fit_intercept)
        # One curve with a bad start costs no more than trying that start.
        can_try = targets.Y.shape[1] > 1 and not np.isnan(form.given).any()
        if mixture is None or can_try:
            first = form.region.project(form.X.new_tensor(form.given[0]))
            self.n_basis = form.tried(first)
        else:
            self.n_basis = mixture.n_columns
        like = form.X.new_empty(form.layout.size)
        self.fitter = Fitter.of(model, form.rules, self.n_basis, mixture, like)
        self.width = self.fitter.n_columns + form.layout.size + 1
        check_jacobian_size(
            self.width * max(len(form.X), self.width), "Use fewer rows, or share theta."
        )

    @torch.no_grad()
    def run(self, verbose: int = 0) -> Outcome:
        n_rows, n_targets = self.targets.Y.shape
        size = max(1, _CHUNK_CELLS[self.form.X.is_cpu] // max(n_rows, self.width**2))
        outcomes = []
        with tqdm(total=n_targets, unit="curve", disable=not verbose) as bar:
            for columns in gen_batches(n_targets, size):
                outcomes.append(self._fit(columns))
                bar.update(columns.stop - columns.start)
        return Outcome(*map(np.concatenate, zip(*outcomes, strict=True)))

    def run_one(self) -> tuple[Outcome, dict[str, np.ndarray]]:
        """Fit the one target of a built-in basis, and return its history too."""
        states: list[State] = []
        self.observer = states.append
        self.tol = _TOL_OF_ONE if self.form.settings.tol is None else self.tol
        with torch.inference_mode():
            outcome = self._fit(slice(1))
            coef, theta, _, gram = State.joined(states)
            penalty = (
                self.form.rules.alpha * coef[:, : self.n_basis].square().sum(1) / 2
            )
            gradients = -gram[:, coef.shape[1] : -1, -1]
            gaps = to_numpy(gradients.norm(dim=1))
            if self.form.region.parts:
                gaps = np.array(list(map(self.form.region.gap, theta, gradients)))
        loss = to_numpy(gram[:, -1, -1] / 2 + penalty)
        loss[-1] = outcome.chi2[0] / 2 + float(penalty[-1])  # under the final weights
        return outcome, {"loss": loss, "penalty": to_numpy(penalty), "gap": gaps}

    def _fit(self, columns: slice) -> Outcome:
        curves = self._curves(columns)
        given = self.form.X.new_tensor(take(self.form.given, columns))
        if self._examples is None:
            outcome = self._from(curves, self._start(given, curves))
        else:
            outcome = self._from(curves, self._nearest(self._examples, curves))
        if len(curves.Y) > 1 and self.max_iter and len(self.form.given) == 1:
            self._retry(curves, given, outcome)
        for start in self._restarts(curves, outcome):
            _improve(outcome, np.arange(len(curves.Y)), self._from(curves, start))
        return outcome

    def _retry(self, curves: Curves, given: Tensor, outcome: Outcome) -> None:
        """Give the curves that a common start has failed one of their own."""
        is_good = self._are_good(outcome)
        again = np.flatnonzero(~is_good & outcome.has_signal)
        if not len(again):
            return
        some = curves.take(torch.as_tensor(again, device=given.device))
        if self._examples is not None:
            _improve(outcome, again, self._from(some, self._start(given, some)))
        elif is_good.any() and not given.isnan().any():
            fits = outcome.theta[is_good]
            examples = given.new_tensor(fits[:: 1 + len(fits) // _N_EXAMPLES])
            _improve(outcome, again, self._from(some, self._nearest(examples, some)))

    def _are_good(self, outcome: Outcome) -> np.ndarray:
        return ~np.any(list(curve_doubts(self.form, outcome).values()), axis=0)

    def _curves(self, columns: Any) -> Curves:
        def rows(values: np.ndarray) -> Tensor:
            curves = torch.from_numpy(as_float64(values.T)[:, None])
            return curves.to(self.form.X.device)

        Y, weights = self.targets.of(columns)
        weighted = None if weights is None else rows(weights)
        return Curves(rows(Y), weighted, *self.form.bounds())

    def _steady(self, curves: Curves) -> Curves:
        """Return the curves under weights that do not depend on the fit."""
        if not self.noise.follows_fit:
            return curves
        weights = curves.cell_weights()
        first = self.noise.first_weights(curves.Y, weights, order_of(self.form.X))
        return curves._replace(weights=weights * first)

    def _start(self, given: Tensor, curves: Curves) -> Tensor:
        return self.form.completed(
            given, self._steady(curves) if given.isnan().any() else curves
        )

    def _restarts(self, curves: Curves, first: Outcome) -> Iterator[Tensor]:
        form, rng = self.form, self.form.random.numpy
        for _ in range(form.settings.n_init - 1):
            if form.mixture is None:
                yield curves.clip(
                    random_start(form.X.new_tensor(first.start), form.region, rng)
                )
            else:
                yield form.search.draw(self._steady(curves), rng)

    @cached_property
    def _examples(self) -> Tensor | None:
        """Some curves' fitted thetas, if these can save the search for the others."""
        form, n_targets = self.form, self.targets.Y.shape[1]
        if n_targets <= 2 * _N_EXAMPLES or form.mixture is None or not self.max_iter:
            return None
        if (
            not (form.mixture.has_one_valley and np.isnan(form.given).all())
            or form.offset()
        ):
            return None
        curves = self._curves(self.targets.examples(_N_EXAMPLES))
        outcome = self._from(curves, self._start(form.X.new_tensor(form.given), curves))
        is_good = self._are_good(outcome)
        return form.X.new_tensor(outcome.theta[is_good]) if is_good.any() else None

    def _nearest(self, examples: Tensor, curves: Curves) -> Tensor:
        """Return for each curve the example whose columns take up the most of it."""
        root = curves.cell_weights().mean(0).sqrt()
        spans = torch.linalg.qr((self.fitter.model(examples).columns * root).mT).Q
        parts = curves.Y[:, 0] @ (spans.mT * root).flatten(0, 1).T
        taken = parts.square().unflatten(1, (len(examples), -1)).sum(2)
        return examples[taken.argmax(1)]

    def _from(self, curves: Curves, start: Tensor) -> Outcome:
        """Fit the curves from these starts."""
        fitter, noise = self.fitter, self.noise
        if not self.max_iter:
            curves = curves._replace(lower=start, upper=start)
        budget = self.max_iter or MAX_ITER
        steady = self._steady(curves)
        tol = _ROUGH_TOL if noise.follows_fit else self.tol
        n_steps = start.new_zeros(len(start), dtype=torch.int64)
        if self.form.mixture is None and isinstance(fitter.model, FunctionModel):
            wary = replace(
                fitter, model=fitter.model.roughly, scales=(start != 0).all(0)
            )
            state = _parted(start, steady, wary)
            few = min(budget, _WARY_STEPS)
            state, n_steps = wary.minimise(steady, state, few, tol)
            state = fitter.evaluate(steady, state.theta)
        else:
            state = _parted(start, steady, fitter)
        left = budget - int(n_steps.max())
        state, more = fitter.minimise(steady, state, left, tol, self.observer)
        n_steps = n_steps + more
        weights = curves.cell_weights()
        for _ in range(noise.n_rounds * noise.follows_fit):
            fitter = replace(fitter, noise=noise)
            residual = curves.Y
            if noise.n_rounds > 1:  # or the level does not depend on the fit
                residual = residual - fitter.model(state.theta).fitted(state.coef)
            curves = curves._replace(level=noise.level(curves.Y, residual, weights))
            state = fitter.evaluate(curves, state.theta, state.coef)
            state, more = fitter.minimise(
                curves, state, budget, self.tol, self.observer
            )
            n_steps = n_steps + more
        if self.form.mixture is not None and self.form.offset() is None:
            state = self._ordered(fitter, curves, state)
        return assess(
            self.fitter,
            noise,
            curves,
            state,
            start,
            n_steps * bool(self.max_iter),
            self.tol,
        )

    def _ordered(self, fitter: Fitter, curves: Curves, state: State) -> State:
        """Sort the components, where the bounds allow it."""
        mixture = self.form.mixture
        assert mixture is not None
        theta = mixture.ordered(state.theta)
        moves = (theta != state.theta).any(1) & (curves.clip(theta) == theta).all(1)
        if len(index := moves.nonzero()[:, 0]):
            coef = mixture.ordered_columns(state.theta[index], state.coef[index])
            again = fitter.evaluate(curves.take(index), theta[index], coef)
            state = State(
                *(a.index_copy(0, index, b) for a, b in zip(state, again, strict=True))
            )
        return state


def _parted(start: Tensor, curves: Curves, fitter: Fitter) -> State:
    """Evaluate a start. Part equal components, which equal gradients would keep so."""
    state = fitter.evaluate(curves, start)
    if (start.sort().values.diff() == 0).any():
        repeats = (start[:, :, None] == start[:, None]).tril(-1).sum(2)
        m = fitter.n_columns
        cosines = equilibrated(state.gram[:, :m, :m], None, 0.0)[0].tril(-1)
        are_equal = cosines.amax((1, 2)) > 1 - ROUNDINGS**2 * EPS
        for share in (1.0, *PARTING_SHARES):
            moved = fitter.evaluate(curves, curves.clip(start * (1 + share * repeats)))
            helps = are_equal & (moved.loss < state.loss)
            state, are_equal = moved.where(helps, state), are_equal & ~helps
    return state


def _improve(outcome: Outcome, rows: np.ndarray, other: Outcome) -> None:
    """Take over the fits of some rows that have a lower loss."""
    gains = other.loss < outcome.loss[rows]
    for own, new in zip(outcome, other, strict=True):
        own[rows[gains]] = new[gains]
