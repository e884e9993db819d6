"""The profile intervals of a fitted CRVarProRegressor, which fits its data again."""

import copy
from abc import abstractmethod
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from scipy.special import ndtri, stdtrit
from sklearn.utils.validation import check_is_fitted

from .._core import Frozen, Interval, on_device, validate_params
from ._base import pipeline_for
from ._fitted import FittedRegressor
from ._linear import QRSolution, host, squared
from ._parameters._roles import Names
from ._pipeline._base import Pipeline, Settings
from ._problem._data import Data
from ._result._profile import Profile
from ._result._result import result_of
from ._solvers import GaussNewton
from ._tables import beside

# With more targets that share parameters, their own are profiled only on request.
_MAX_COUPLED_TARGETS = 10
# chi2 may differ from that of the fit by this share, and by this share of the data.
_SAME_CHI2 = 1e-2
_ROUNDING = 1e-12


class ProfilingRegressor(FittedRegressor):
    """The part of `CRVarProRegressor` that profiles the likelihood."""

    # The parameters that pose the problem, as they were in `fit`.
    _settings_: Frozen | None = None

    @abstractmethod
    def _data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Data, bool]:
        """Validate the rows of a fit, and tell whether y is a vector."""

    @validate_params(
        {
            "level": [Interval(Real, 0, 1, closed="neither")],
            "names": [str, list, tuple, None],
        },
        prefer_skip_nested_validation=True,
    )
    @on_device
    def confidence_interval(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        level: float = 0.95,
        names: Any = None,
    ) -> dict[str, tuple[Any, Any]]:
        """Return intervals of the parameters from the profile likelihood.

        A parameter is moved, and all others are fitted again, until the fit is
        significantly worse: by the F test, or for known noise and counts by the
        likelihood ratio. Unlike a standard error, such an interval can be asymmetric.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, n_features)
            The rows that `fit` was given.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets.
        sample_weight : array-like of shape (n_samples,) or that of y, default=None
            Their weights.
        level : float, default=0.95
            The chance that an interval holds the true value.
        names : str or list of str, default=None
            Parameters or blocks. None selects all that are not fixed or on a ``Trend``,
            or only the shared ones if more than 10 targets share parameters.

        Returns
        -------
        intervals : dict of (low, high)
            The names and shapes are those of ``params_``. An end is infinite if the
            data do not determine it within the parameter's bounds.
        """
        check_is_fitted(self)
        self._needed_spread("confidence_interval")
        if self._settings_ is None:
            raise ValueError(
                "This model was saved by a release that had no profile intervals. Fit "
                "it again."
            )
        device = self._predict_device(np.empty((0, 0)))  # "auto" keeps small fits here
        settings = self._thawed_settings(device)
        data, _ = self._as_fitted(settings)._data(X, y, sample_weight)
        if data.y.shape[1] != np.size(self.intercept_):
            raise ValueError(
                f"y must have {np.size(self.intercept_)} column(s), as in fit."
            )
        errors: Any = self.params_stderr_
        intervals = {}
        with torch.no_grad(), np.errstate(all="ignore"):
            plain = pipeline_for(settings)(settings, data, device)
            chosen = self._chosen(names, plain)
            of_theta, quantile = self._profile(plain, level)
            for name in chosen:
                pipeline, profile = plain, of_theta
                if name not in plain.layout.labels():
                    own = replace(settings, profiled=name)
                    pipeline = pipeline_for(own)(own, data, device)
                    profile = self._profile(pipeline, level)[0]
                steps = np.resize(quantile * errors[name], len(profile.theta))
                ends = profile.ends(list(pipeline.layout.labels()).index(name), steps)
                is_one = not np.ndim(errors[name])
                intervals[name] = tuple(ends[:, 0].tolist() if is_one else ends)
        return intervals

    def _thawed_settings(self, device: torch.device) -> Settings:
        assert self._settings_ is not None
        basis, offset = (
            frozen and frozen.thaw(device)
            for frozen in (self._basis_["function"], self._basis_["offset"])
        )
        return Settings(
            basis,
            self._one_theta(self.theta_),
            offset=offset,
            alpha=self.alpha_,
            fit_intercept=self._basis_["has_intercept"],
            **self._settings_.thaw(device),
        )

    def _as_fitted(self, settings: Settings) -> Self:
        """Return a copy with the parameters of the fit, which validates as that did."""
        twin = copy.copy(self)
        twin.__dict__ = vars(self) | vars(settings)
        return twin

    def _chosen(self, names: Any, pipeline: Pipeline) -> list[str]:
        """Return the names to profile, if this fit has a likelihood to profile."""
        settings = pipeline.settings
        if settings.alpha or pipeline.parameters.sets:
            raise ValueError(
                "confidence_interval is not available with alpha, or with a "
                "constraint set other than Box."
            )
        known = Names(pipeline.layout, self.coef_.shape[-1], settings.fit_intercept)
        known = known if pipeline.roles is None else pipeline.roles.names
        linear = known.labels[known.n_theta :] * (settings.coef_constraint is not None)
        refused = {*linear, *(n for n, role in self._roles_.items() if role == "trend")}
        if pipeline.roles is not None:
            sources = pipeline.roles.ties.sources
            labels = np.array(pipeline.roles.names.labels)
            refused |= set(labels[np.isin(labels[sources], list(refused))])
        if names is None:
            is_coupled = self._is_shared_ or pipeline.parameters.links is not None
            is_many = is_coupled and np.size(self.intercept_) > _MAX_COUPLED_TARGETS
            return [
                name
                for name, value in self.params_.items()
                if name in known.places and name not in refused
                if self._roles_.get(name) != "fixed"
                and not (is_many and np.ndim(value))
            ]
        names = [names] if isinstance(names, str) else names
        found = [known.labels[j] for name in names for j in known.find(name, "names")]
        if wrong := sorted(refused.intersection(found)):
            raise ValueError(
                f"{', '.join(wrong)} cannot be profiled: there is no interval for a "
                "parameter on a Trend, or for a coefficient under coef_constraint."
            )
        return list(dict.fromkeys(found))

    def _profile(self, pipeline: Pipeline, level: float) -> tuple[Profile, Any]:
        """Return the pipeline's problem at the fit, and the quantile of this level."""
        model, solver, layout = pipeline.model, pipeline.solver, pipeline.layout
        model = model.by_differences() if self._basis_.get("is_cut") else model
        problem = pipeline.posed(pipeline.data, model)._replace(linear=QRSolution)
        labels, params = list(layout.labels()), self.params_
        errors: Any = self.params_stderr_
        theta = np.empty((len(problem.Y), layout.size))
        for entry, name in enumerate(labels):
            theta[:, entry] = params[name]
        # What the fit has not moved stays: an unwanted shift, or all with max_iter=0.
        is_kept = np.zeros(theta.shape, bool)
        for name in set(labels) & set(self._defaults()):
            is_kept[:, labels.index(name)] = np.isnan(errors[name])
        is_kept[:, : layout.size - len(problem.rules.held)] |= not solver.max_iter
        problem = problem.keeping(theta, is_kept)
        solver = replace(solver, max_iter=GaussNewton().max_iter)
        run = solver.run(problem, problem.parameters.tied(beside(theta, problem.Y)))
        self._check_same(problem, result_of(problem, run, True).goodness.chi2)
        if run.residual is not None and not problem.noise.is_known:
            weights = problem.noise.weigh(problem.Y, run.residual, run.level)[1]
            run = solver.run(problem := problem.reweighted(weights), run.theta)
        loss, dof = host(run.loss), self.statistics_["dof"]
        quantile, variance = ndtri((1 + level) / 2), np.ones(len(loss))
        if not pipeline.noise.is_known:
            chi2 = 2 * loss
            if problem.parameters.links is not None or not np.ndim(dof):
                chi2, dof = chi2[np.isfinite(chi2)].sum(), np.sum(dof)
            quantile, variance = stdtrit(dof, (1 + level) / 2), variance * chi2 / dof
        rise = quantile**2 * variance / 2
        return Profile(problem, solver, host(run.theta), loss, rise), quantile

    def _check_same(self, problem: Any, chi2: np.ndarray) -> None:
        expected = self.statistics_["chi2"]
        size = host(squared(problem.weigh(problem.Y), (1, 2)))
        if not np.ndim(expected):
            chi2, size = np.nansum(chi2), np.nansum(size)
        differs = abs(chi2 - expected) > _SAME_CHI2 * expected + _ROUNDING * size
        if np.mean(differs) > 0.5:  # Curves that had failed may have moved on.
            raise ValueError(
                "confidence_interval needs a fit that has converged, and the X, y and "
                "sample_weight that it was given. These data give a different chi2."
            )
