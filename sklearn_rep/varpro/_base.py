"""What the regressor and the classifier share: the fit, and the basis at prediction."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.base import ClassNamePrefixFeaturesOutMixin, is_classifier
from torch import Tensor, nn

from .._core import (
    TABLE_CONSTRAINTS,
    AddedLater,
    Backbone,
    Encoded,
    Estimator,
    Examples,
    FloatTransformerMixin,
    Interval,
    Pretrained,
    Random,
    StrOptions,
    TakesPretrained,
    Target,
    Treatment,
    Tuned,
    built_once,
    by_chunks,
    check_predict_input,
    far_nines,
    from_tensor,
    on_device,
    output_dtype,
    row_slices,
    to_tensor,
    warn,
)
from ..exceptions import DataWarning
from ._bases._components import BuiltInBasis
from ._bases._fitted import (
    BasisState,
    FittedBasis,
    basis_state,
    copy_basis_from_parameters,
    hidden_names,
)
from ._bases._models import Design
from ._constraints import ConstraintSet
from ._kernel._model import KernelModel, dual_coef
from ._parameters._layout import Layout
from ._pipeline._base import Pipeline, Settings
from ._pipeline._given import FunctionPipeline
from ._pipeline._hidden import HiddenLayerPipeline
from ._pipeline._kernel import KernelPipeline, suits_kernel
from ._pipeline._module import ModulePipeline
from ._pipeline._shifted import ShiftedPipeline
from ._pipeline._trained import sparing
from ._pretrained import tune_on_queries
from ._problem._data import Data
from ._result._result import Result
from ._solvers import SOLVERS


def pipeline_for(settings: Settings) -> type[Pipeline]:
    if (basis := settings.basis) is None:
        return KernelPipeline if suits_kernel(settings) else HiddenLayerPipeline
    if isinstance(basis, nn.Module):
        return ModulePipeline
    return ShiftedPipeline if isinstance(basis, BuiltInBasis) else FunctionPipeline


def _code_of(basis: Any) -> list[Any]:
    return basis._code() if isinstance(basis, BuiltInBasis) else [basis]


def as_column(X: Any) -> Any:
    """Return a vector of numbers as one column, and any other X as it is."""
    if len(getattr(X, "shape", [0])) != 1 or isinstance(X, str):
        return X
    values = np.asanyarray(from_tensor(X), None if hasattr(X, "dtype") else object)
    if values.ndim != 1 or not all(isinstance(v, Real) for v in values[:1].tolist()):
        return X
    return values[:, None]


class SeparableEstimator(
    ClassNamePrefixFeaturesOutMixin, FloatTransformerMixin, TakesPretrained
):
    """A model ``basis(X, theta) @ coef``, fitted by variable projection."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Estimator._parameter_constraints,
        **TABLE_CONSTRAINTS,
        "basis": [callable, Pretrained, None],
        "theta0": ["array-like", Mapping, Real, None],
        "constraint": [ConstraintSet, Mapping, None],
        "alpha": [Interval(Real, 0, None, closed="left"), None],
        "n_hidden": [Interval(Integral, 1, None, closed="left"), None],
        "solver": [StrOptions({"auto", *SOLVERS})],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "verbose": ["verbose"],
    }
    _migrations: ClassVar = {1: copy_basis_from_parameters}
    _pretrained_parameter = "basis"
    basis: Any
    constraint: Any
    max_iter: int | None
    missing_values: Any
    input_scaling: str
    verbose: int

    theta_: Any
    coef_: np.ndarray
    intercept_: Any
    _basis_: BasisState
    feature_importances_: Any = AddedLater()
    _is_shared_ = True
    _hidden_: np.ndarray | None = None  # what each group has fitted beside theta
    _causes_: Sequence[str] = ()  # of the fits that have not converged
    _members_: list[dict[str, Any]] | None = None  # those of a learned kernel

    @property
    def dual_coef_(self) -> np.ndarray:
        """With the learned kernel, the coefficients of what `transform` returns."""
        if self._members_ is None:
            raise AttributeError("Only a fitted kernel has dual_coef_. See coef_.")
        return dual_coef(self._members_).reshape(*np.shape(self.intercept_), -1)

    @property
    def _is_network(self) -> bool:
        return self.basis is None or isinstance(self.basis, nn.Module)

    def _treatment(self) -> Treatment:
        if self.basis is None:
            return Treatment(self.missing_values, self.input_scaling)
        return Treatment(
            self.missing_values, "shared", "missing", False, self._is_network
        )

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        if self.basis is not None:
            yield "with a given basis", ["n_hidden", "input_scaling"]
        if not self._is_network:
            yield "for a curve, whose x must be complete", ["missing_values"]
        if self._is_network and getattr(self, "noise", None) == "known":
            yield "for a network, which has no standard errors to scale", ["noise"]

    def _on_features(self, encoded: Encoded) -> dict[str, Any]:
        # Learning the kernel's scales overfits on features that are all of one kind.
        return {"basis": None, "max_iter": self.max_iter or 0}

    def _tune(
        self,
        backbone: Backbone,
        examples: Examples,
        is_bounded: bool,
        arguments: dict[str, Any],
        random: Random,
    ) -> Tuned | None:
        if arguments.pop("validation_mask", None) is None:
            return super()._tune(backbone, examples, is_bounded, arguments, random)
        return tune_on_queries(backbone, examples, random)

    def _code(self) -> list[Any]:
        return [*_code_of(self.basis), getattr(self, "offset", None), self.constraint]

    def _fitted_code(self) -> list[Any]:
        frozen = self._basis_["function"], self._basis_["offset"]
        return [code for each in frozen if each for code in _code_of(each.skeleton)]

    def _fit_rows(self, X: Any) -> Any:
        """Return the X of a fit, which with a given basis may be a vector."""
        return X if self.basis is None else as_column(X)

    def _predict_rows(self, X: Any) -> Any:
        """Validate the X of a prediction."""
        is_curve = getattr(self, "n_features_in_", 0) == 1 and self._basis_["function"]
        return check_predict_input(self, as_column(X) if is_curve else X)

    def _prepared(self, data: Data) -> Data:
        """Return the data with the matrix of X. A function gets its x as it is."""
        if self._is_network:
            target = Target.of(data.filled().y, are_classes=False)
            target = target._replace(are_classes=is_classifier(self))
            return data._replace(X=self._fit_table(data.X, target, data.row_weights))
        if isinstance(data.X, np.ndarray) and (is_code := far_nines(data.X)).any():
            warn(
                f"X has {is_code.sum()} cell(s) such as {data.X[is_code][0]:g}, far "
                "from all other values. The basis gets them as they are. If they stand "
                "for missing values, drop their rows.",
                DataWarning,
            )
        return data

    def _fit(self, data: Data) -> tuple[Pipeline, Result, np.ndarray]:
        """Fit both blocks. The last part marks the groups that have converged."""
        data = self._prepared(data)
        names = (field.name for field in fields(Settings))
        given = {name: getattr(self, name) for name in names if hasattr(self, name)}
        table = self._table if self._is_network else None
        settings = Settings(**given, are_classes=is_classifier(self), table=table)
        device = self._fit_device(data.X if settings.share_theta is True else data.y)
        settings = sparing(settings, data, device)
        pipeline = pipeline_for(settings)(settings, data, device)
        result = pipeline.run(self.verbose)
        is_good, self._causes_ = pipeline.judge.verdict(result, pipeline.is_map)

        self._is_shared_ = is_shared = pipeline.has_one_theta
        coef = np.nan_to_num(result.coef, posinf=0, neginf=0)
        coef = coef.reshape(-1, coef.shape[2])
        theta, layout = result.theta[:1] if is_shared else result.theta, pipeline.layout
        self.theta_ = layout.unflatten(theta[0] if is_shared else theta)
        if layout.hidden:
            self._hidden_ = theta[:, layout.n_shown :].copy()
        if isinstance(pipeline, KernelPipeline):
            self._members_ = [member.state for member in pipeline.members]
            totals = self._table.totals(pipeline.importances)
            self.feature_importances_ = totals / (totals.sum() or 1)
        else:
            self.coef_ = coef[:, : pipeline.n_basis].copy()
        self.intercept_ = coef[:, pipeline.n_basis :].sum(axis=1)
        self.origin_ = pipeline.origin
        self.alpha_ = float(pipeline.rules.alpha)
        self.solver_ = pipeline.solver.name
        self.n_iter_ = int(result.n_steps.max())
        self.history_ = {"loss": result.loss[is_good].sum(keepdims=True)}
        if not pipeline.is_map:
            columns = pipeline.loss_unit * pipeline.history
            self.history_ = dict(zip(("loss", "penalty", "gap"), columns, strict=True))
        self._basis_ = basis_state(
            pipeline.basis,
            self.theta_,
            settings.offset,
            settings.fit_intercept,
            pipeline.preprocessor,
            pipeline.is_cut,
            layout.hidden[len(layout.hidden) - len(pipeline.rules.held) :],
        )
        return pipeline, result, is_good

    def _one_theta(self, theta: Any) -> Any:
        """Return `theta_` or its like as that of one group."""
        return theta if self._is_shared_ else of_target(theta, 0)

    @property
    def _fitted_basis(self) -> Any:
        frozen = self._basis_["function"]
        return frozen and frozen.skeleton

    @property
    def _layout(self) -> Layout:
        hidden = hidden_names(self._fitted_basis) + self._basis_.get("held", [])
        return Layout(self._one_theta(self.theta_), self._basis_["theta_name"], hidden)

    def _flat(self, theta: Any, hidden: np.ndarray | None) -> np.ndarray:
        """Return `theta_` and `_hidden_`, or their like, as a row for each group."""
        rows = self._layout.flatten(
            theta, (1 if self._is_shared_ else len(self.coef_),)
        )
        return rows if hidden is None else np.hstack([rows, hidden])

    @on_device
    def _with_kernel(
        self, X: Any, read: Callable[[KernelModel, Any], np.ndarray], dtype: Any
    ) -> np.ndarray:
        """Return ``read(model, rows)`` for a validated X, by chunks."""
        members: Any = self._members_
        device = self._predict_device(X)
        model = built_once(self, members, device, lambda: KernelModel(members, device))
        return by_chunks(partial(read, model), X, model.cells_per_row(X), dtype, device)

    @on_device
    def _on_rows(
        self,
        X: Any,
        read: Callable[[Design, slice], Tensor],
        dtype: Any,
        for_errors: bool = False,
    ) -> np.ndarray:
        """Return ``read(design, targets)`` for a validated X, by chunks.

        The intercept has a column only `for_errors`. `read` gives values with rows on
        their last axis, and the result has them first.
        """
        device = self._predict_device(X)
        basis = built_once(
            self,
            self.theta_,
            device,
            lambda: FittedBasis(
                self._basis_, self._one_theta(self.theta_), self.origin_, device
            ),
        )
        m, n_targets = self.coef_.shape[-1] + 1, np.size(self.intercept_)
        n_groups = 1 if self._is_shared_ else n_targets
        width = (n_targets // n_groups + m) * (1 + for_errors * (basis.layout.size + m))

        def of_rows(rows: Any) -> np.ndarray:
            if self._is_shared_ and not for_errors and self._hidden_ is None:
                values = read(basis.at(rows, self.theta_), slice(None))
                return values.numpy(force=True)[0].T
            with torch.inference_mode(False):
                model, parts = basis.on(rows, for_errors), []
                flat = self._flat(self.theta_, self._hidden_)
                theta = to_tensor(flat, device, torch.float64)
                for groups in row_slices(n_groups, rows.shape[0] * width):
                    targets = slice(None) if self._is_shared_ else groups
                    values = read(model(theta[groups]), targets)
                    parts.append(values.numpy(force=True).reshape(-1, rows.shape[0]))
            return np.vstack(parts).T

        return by_chunks(of_rows, X, X.shape[1] + width, dtype, device)

    def _linear_parts(self, design: Design, targets: slice) -> list[Tensor]:
        """Return these targets' coefficients and intercepts, by group."""
        intercept = np.array(self.intercept_, ndmin=1)[:, None]
        parts = self.coef_.reshape(len(intercept), -1), intercept
        index = (None, targets) if self._is_shared_ else (targets, None)
        device = design.columns.device
        return [torch.from_numpy(a[index].copy()).to(device) for a in parts]

    def _scores(self, X: Any, dtype: Any) -> np.ndarray:
        """Return the (n_samples, n_targets) fitted values for a validated X."""
        if self._members_ is not None:
            return self._with_kernel(X, KernelModel.__call__, dtype)

        def fitted(design: Design, targets: slice) -> Tensor:
            coef, intercept = self._linear_parts(design, targets)
            return design.fitted(coef).add_(intercept)

        return self._on_rows(X, fitted, dtype)

    def transform(self, X: Any) -> np.ndarray:
        """Return the fitted basis.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        basis : ndarray of shape (n_samples, n_basis)
            The columns that ``coef_`` multiplies. If each target has a theta of its
            own, their columns stand side by side. With the learned kernel they are
            those of ``dual_coef_``: the kernel at each inducing point, and then for
            each target the contribution of the other models in the blend.
        """
        X = self._predict_rows(X)
        if self._members_ is not None:
            return self._with_kernel(X, KernelModel.columns, output_dtype(X))
        return self._on_rows(X, lambda design, _: design.columns, output_dtype(X))

    @property
    def _n_features_out(self) -> int:
        if self._members_ is not None:
            return self.dual_coef_.shape[-1]
        return self.coef_.shape[-1] if self._is_shared_ else self.coef_.size


def of_target(values: Any, target: int, as_array: bool = True) -> Any:
    """Return one target's entry of an array, or of each in a dict."""
    if isinstance(values, dict):
        return {name: of_target(a, target, as_array) for name, a in values.items()}
    own = values[target, ...]
    return own if as_array or own.ndim else own.item()
