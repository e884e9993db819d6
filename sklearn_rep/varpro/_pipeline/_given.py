"""The fit of a user's function or module, which gets all of X at once."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..._core import as_float64, check_dense_size
from .._bases._checks import tried
from .._bases._fitted import model_of
from .._bases._models import MAX_JACOBIAN_ENTRIES, FunctionModel, Model
from .._linear import Rules, host, qr
from .._parameters._parameters import Parameters
from .._parameters._roles import Names, Roles
from .._problem._data import checked_equality
from .._problem._noise import order_of
from .._problem._problem import Problem
from .._result._result import Result
from .._solvers import GaussNewton, Run
from .._starts._given import check_inside, laid_out, random_start
from .._starts._sketch import Sketch
from .._starts._symmetry import parted, uncrossed
from .._tables import beside, rows_of
from ._base import MAX_FEW_PARAMETERS, replace_groups
from ._checked import checked
from ._linked import LinkedPipeline
from ._named import rules_with, with_roles

MAX_DENSE_CELLS = 500_000_000  # 4 GB in float64
# The QR of a wide basis is counted as one more parameter for this many columns.
_COLUMNS_PER_PARAMETER = 10
# A curve of a map may start from the best of the fits of so many others.
N_EXAMPLES = 24
_EXAMPLES_TOL = 0.1
_SKETCHED_CURVES = 1000
_CONFIRMING_STEPS = 3


class FunctionPipeline(LinkedPipeline):
    """A function starts from theta0, and in a map from other curves' fits too."""

    given: Tensor  # the start of all groups, or of each; NaN where it is to be found
    is_checked = False  # whether autograd has been held against differences
    sketches: list[Sketch | None] | None = None  # the one of a map, once it is sought

    def _set_up(self) -> None:
        settings, X = self.settings, self.data.X
        if X.shape[0] * X.shape[1] > MAX_DENSE_CELLS:
            raise ValueError(
                "A given basis gets X as one float64 tensor, of at most "
                f"{MAX_DENSE_CELLS:,} cells. Pass only the columns that it reads, or a "
                "sample of the rows."
            )
        check_dense_size(X, X.shape[0], "A given basis")
        self.X = X = torch.from_numpy(as_float64(X)).to(self.device)
        self.order = order_of(X) if self.noise.follows_fit else None
        self.basis = self.function = settings.basis
        self.rules = Rules(
            settings.alpha or 0.0, settings.fit_intercept, settings.positive
        )
        self._set_parameters()
        self.n_basis = self._tried()
        if self.n_basis + settings.fit_intercept == 0:
            raise ValueError(
                "basis has no columns and fit_intercept is False: nothing is linear."
            )
        equality = checked_equality(
            settings.coef_constraint, self.n_basis, settings.positive, X.device
        )
        self.rules = self.rules._replace(equality=equality)
        self._set_roles()
        if self.is_map:
            self._check_map()
        self._check_count()
        self.model = self._model(X)
        m, p = self.n_basis + 2, self.layout.size  # with intercept and offset
        size = len(X) * m * max(p, m // _COLUMNS_PER_PARAMETER)
        size = max(size, self.data.y.shape[1] * m * (m + p))
        is_single = not self.data.upper.any() and self.dtype == torch.float64
        is_few = p <= MAX_FEW_PARAMETERS and size <= MAX_JACOBIAN_ENTRIES
        self.is_small = self.is_map or (is_single and is_few)

    def _model(self, X: Tensor) -> Model:
        settings, parameters = self.settings, self.parameters
        options = self.origin, self.layout, settings.fit_intercept
        if self.roles is not None:  # whose bounds may differ among the groups
            parameters = parameters.within(parameters.box(self.layout.size))
        clip = None if parameters.lower is None else parameters.clip
        return model_of(self.function, settings.offset, X, *options, clip=clip)

    def _set_parameters(self) -> None:
        """Set the layout, the parameters and the given start."""
        n_groups = self.data.y.shape[1] if self.is_map else None
        self.layout, given = laid_out(self.basis, self.settings.theta0, n_groups)
        self.given = self.X.new_tensor(given)
        arguments = self.layout, self.settings.constraint, self.X.device
        self.parameters = Parameters.constrained(*arguments)
        check_inside(self.parameters, self.given)

    def _limits(self) -> np.ndarray:
        """Return the bounds of the values at which the user may fix theta."""
        return self.parameters.box(self.layout.size)

    def _set_roles(self) -> None:
        """Apply `fixed`, `tied` and a list in `share_theta`. These decide the shape."""
        settings, n_targets = self.settings, self.data.y.shape[1]
        shared = settings.share_theta
        named = settings.fixed or {}, settings.tied or {}
        if not (any(named) or settings.profiled or isinstance(shared, tuple)):
            return
        names = Names(self.layout, self.n_basis, settings.fit_intercept)
        self.roles = roles = Roles(names, n_targets, *named, shared, settings.profiled)
        self.is_map = shared is False or roles.varies
        parameters = with_roles(self.parameters, roles, self.rules, self._limits())
        self.parameters = parameters._replace(
            links=roles.links() if self.is_map else None
        )
        self.rules = rules_with(self.rules, roles, self.device)
        held = [names.labels[place] for place in roles.entries[names.n_theta :]]
        self.layout = self.layout.extended(held)
        known = roles.values()
        given = np.pad(host(self.given), [(0, 0), (0, len(held))])
        given = given if self.is_map else np.median(given, 0, keepdims=True)
        given = np.where(np.isnan(known[0]), given, np.median(known, 0))
        self.given = self._with_ties(self.X.new_tensor(given))

    def _check_count(self) -> None:
        settings, size = self.settings, self.layout.size
        if size <= len(self.X) or settings.max_iter == 0 or self.budget is not None:
            return
        is_bound = self.parameters.take(slice(1)).fixed((1, size))[0]
        if (ties := self.parameters.ties) is not None:
            is_bound |= ties.follows
        n_free = size - int(is_bound.sum())
        if self._is_too_large(n_free):
            raise ValueError(
                f"theta has {n_free:,} parameters to fit, which {len(self.X):,} "
                "sample(s) cannot determine. Use fewer components or more points. A "
                "function that learns features needs alpha, or solver='lbfgs'."
            )

    def _is_too_large(self, n_free: int) -> bool:
        """Tell whether a plain curve fit has more parameters than cells."""
        settings, n_targets = self.settings, 1 if self.is_map else self.data.y.shape[1]
        is_learning = settings.alpha or settings.are_classes or self.data.upper.any()
        is_plain = settings.solver in ("auto", "gauss-newton") and not is_learning
        return (
            is_plain and not self.parameters.sets and n_free > len(self.X) * n_targets
        )

    def _check_map(self) -> None:
        """Refuse what only a shared theta can do."""
        settings, who = self.settings, "share_theta=False"
        if settings.share_theta is not False:
            who = "A fit whose parameters differ among the targets"
        if self.parameters.sets:
            raise ValueError(f"{who} takes no constraint but Box.")
        refused = {
            "a module; give it a function": self.budget is not None,
            "coef_constraint": settings.coef_constraint is not None,
            "validation_mask": self.data.upper.any(),
            f"solver={settings.solver!r}": settings.solver
            not in ("auto", "gauss-newton"),
        }
        for what, is_given in refused.items():
            if is_given:
                raise ValueError(f"{who} cannot take {what}.")
        if self.layout.size > MAX_FEW_PARAMETERS:
            raise ValueError(
                f"{who} takes at most {MAX_FEW_PARAMETERS} parameters a "
                f"curve, and theta0 has {self.layout.size}. A start for each target "
                "has the shape (n_targets, n_parameters), also for one parameter."
            )

    def _tried(self, start: Tensor | None = None) -> int:
        """Try the basis and any offset at a start, and count the basis's columns."""
        start = self.parameters.project(self.given[0]) if start is None else start
        seen = None
        if self.is_map and (weights := self.data.weights) is not None:
            seen = beside(np.asarray(weights.all(axis=1)), self.X)
        with torch.enable_grad():
            flat = start.clone().requires_grad_()
            theta = self.layout.unflatten(flat)
            inputs = self.X - self.origin if self.origin else self.X
            own = flat if self.layout.hidden else theta
            columns = tried(self.function, inputs, own, "basis", seen)
            if self.settings.offset is not None:
                tried(self.settings.offset, self.X, theta, "offset", seen)
        return columns.shape[1]

    def _fit_targets(self, targets: slice) -> Result:
        problem = self.posed(self.data, self.model, targets)
        given = self.given if len(self.given) == 1 else self.given[targets]
        is_linked = problem.parameters.links is not None
        result = (self._linked if is_linked else self._solved)(problem, given)
        is_moved = self.solver.max_iter and self.budget is None
        if is_moved and not self.is_checked and np.isfinite(result.loss).any():
            rank = np.isfinite(result.loss) * 1.0
            if self.is_map:  # A curve that has failed may have lost a component.
                rank *= (
                    1 + result.goodness.has_signal + 1.0 * self.judge.are_good(result)
                )
            theta = beside(result.theta[[rank.argmax()]], self.X)
            known = self.layout, self.parameters.take(slice(1)), self.is_small
            self.model, self.is_cut = checked(self.model, theta, *known)
            self.is_checked = True
            if self.is_cut:
                return self._fit_targets(targets)
        return result

    def _solved(self, problem: Problem, given: Tensor) -> Result:
        """Fit from theta0. A curve that a common start fails gets a neighbour's fit."""
        start = problem.started(given.expand(len(problem.Y), -1))
        result = self._fit(problem, start, self.settings.n_init)
        if len(problem.Y) == 1 or len(given) > 1:
            return result
        again = np.flatnonzero(self._has_failed(result))
        if len(again) and len(fits := result.theta[self.judge.are_good(result)]):
            some = problem.take(again)
            examples = self.X.new_tensor(fits[:: 1 + len(fits) // N_EXAMPLES])
            start = some.started(self._nearest(some, examples))
            self._improve(result, again, self._fit(some, start))
        return result

    def _has_failed(self, result: Result) -> np.ndarray:
        """Mark the groups that hold a signal, and that another start may help."""
        if not self.solver.max_iter:
            return np.zeros(len(result.loss), bool)
        has_signal = result.goodness is None or result.goodness.has_signal
        return ~self.judge.are_good(result) & has_signal

    def _improve(self, result: Result, groups: np.ndarray, other: Result) -> None:
        replace_groups(
            result, groups, other, other.objective < result.objective[groups]
        )

    def _fit(self, problem: Problem, start: Tensor, n_init: int = 1) -> Result:
        if self.solver.max_iter and self.is_small:
            start = parted(problem, start)
        if n_init > 1 or (sketch := self._sketch(problem, start)) is None:
            return self.fit_from(problem, start, n_init)
        first, moves = host(start), problem.parameters.moves()
        if isinstance(self.model, FunctionModel):  # as in the solver's first steps
            moves = moves._replace(scales=(first != 0).all(0))
        theta, is_near = sketch.minima(problem, first, moves, self.solver.tol)
        near = beside(np.where(is_near[:, None], theta, first), start)
        solver = GaussNewton(_CONFIRMING_STEPS, self.solver.tol, is_near=True)
        result = self.fit_from(problem, near, 1, solver)._replace(start=first.copy())
        # A curve unlike the examples may have been led astray, and starts afresh.
        is_near &= result.has_ended & (result.n_steps < _CONFIRMING_STEPS)
        is_near &= np.isfinite(result.errors.theta_error).all(1)
        if len(far := np.flatnonzero(~is_near)):
            again = self.fit_from(problem.take(far), rows_of(start, far))
            replace_groups(result, far, again)
        return result

    def _sketch(self, problem: Problem, start: Tensor) -> Sketch | None:
        """Return a sketch, for many plain least-squares fits with the same weights.

        Its steps are taken on the host, so a GPU does without it.
        """
        if not start.is_cpu:
            return None
        if len(start) < _SKETCHED_CURVES or self.settings.max_iter is not None:
            return None
        rules, shape = problem.rules, tuple(start.shape)
        is_plain = rules.unconstrained and not (rules.alpha or self.noise.follows_fit)
        is_alike = not (problem.has_gaps or problem.parameters.fixed(shape).any())
        is_alike &= problem.parameters.ties is None
        if not (is_plain and is_alike and self.model.offset is None):
            return None
        if self.sketches is None:
            chosen = np.linspace(0, len(start) - 1, N_EXAMPLES).astype(int)
            rough = replace(self.solver, tol=_EXAMPLES_TOL, max_iter=N_EXAMPLES)
            ends = host(rough.run(problem.take(chosen), rows_of(start, chosen)).theta)
            self.sketches = [Sketch.of(problem, ends, self._on_rows)]
        return self.sketches[0]

    def _on_rows(self, rows: np.ndarray) -> Model:
        return self._model(rows_of(self.X, rows)).by_differences()

    def _nearest(self, problem: Problem, examples: Tensor) -> Tensor:
        """Return for each curve the example whose columns take up the most of it."""
        root = problem.weights.mean(0).sqrt()
        columns = self.model(examples).columns.nan_to_num(0.0, 0.0, 0.0)
        spans = qr((columns * root).mT)[0]
        parts = problem.Y[:, 0] @ (spans.mT * root).flatten(0, 1).T
        taken = parts.square().unflatten(1, (len(examples), -1)).sum(2)
        return examples[taken.argmax(1)]

    def _restart(self, problem: Problem, first: Tensor) -> Tensor:
        return random_start(problem.parameters, first, self.random.numpy)

    def _ordered(self, problem: Problem, run: Run) -> Tensor:
        return uncrossed(problem, run.start, run.theta)
