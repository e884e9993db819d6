"""What every estimator shares: a table, all-or-nothing fits and a device."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from torch import nn

from ...exceptions import IgnoredParameterWarning
from .._data._preprocessor import Preprocessor, ScalingLayer
from .._memory import is_out_of_memory
from .._network._device import can_move, choose_device, is_users_code
from .._network._frozen import copied_module
from .._network._precision import has_bfloat16
from .._sklearn import StrOptions, fit_context
from .._table._fit_numbers import with_far_cells_clipped
from .._table._fitting import fit_table
from .._table._layer import TableLayer
from .._table._table import Table
from .._table._target import Target
from .._table._treatment import Treatment
from .._team import current_team
from .._tensors import CPU, float64_device
from .._warnings import warn
from ._migrations import add_table
from ._saving import Saved

Method = TypeVar("Method", bound=Callable[..., Any])

# The parameters of an estimator that takes any table.
TABLE_CONSTRAINTS: dict[str, Any] = {
    "missing_values": [StrOptions({"auto"}), Real, "array-like", set, None],
    "input_scaling": [StrOptions({"auto", "shared", "columns"})],
}


class Estimator(Saved):
    """Base of all estimators. Fitted attributes, private ones too, end in "_"."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "device": [str, torch.device],
        "random_state": ["random_state"],
    }
    _migrations: ClassVar = {2: add_table}
    device: str | torch.device
    random_state: Any
    # The state of its `Table`. A curve takes X as it is, and has none.
    _table_: dict[str, Any] | None = None
    # Whether code of the user's has run in a fit on an accelerator.
    _has_left_host_ = False
    # Whether all its work on a device is in float64, which Apple's GPU does not have.
    _needs_float64 = True

    def __sklearn_clone__(self) -> Self:
        """Clone it, even if `copy.deepcopy` would refuse a parameter."""
        own = self._own_clones()
        bare = object.__new__(type(self))
        bare.__dict__ = vars(self) | dict.fromkeys(own)
        twin = super(Estimator, bare).__sklearn_clone__()
        vars(twin).update(own)
        return twin

    def _own_clones(self) -> dict[str, Any]:
        """Return copies of the parameters that need care."""
        parameters = self.get_params(deep=False).items()
        return {k: copied_module(v) for k, v in parameters if isinstance(v, nn.Module)}

    @property
    def _table(self) -> Table:
        """The fitted map from X to the matrix that the method works on."""
        if self._table_ is None:  # `dir` and the HTML repr ask for every attribute.
            raise AttributeError(f"This {type(self).__name__} has no fitted table.")
        return Table.of(self._table_)

    def _treatment(self) -> Treatment:
        """Return what the table may do to X under the present parameters."""
        return Treatment(changes="values", drops_empty=False, takes_missing=False)

    def _takes_missing(self, is_new_fit: bool) -> bool:
        """Tell whether X may have missing cells and text."""
        if is_new_fit:
            return self._treatment().takes_missing
        return self._table_ is not None and self._table_["takes_missing"]

    def _unused(self) -> Iterator[tuple[str, Iterable[str]]]:
        """Yield a reason, such as "with encoder='linear'", and what is then unused."""
        yield from ()

    def _warn_of_unused(self, reason: str, names: Iterable[str]) -> None:
        """Name those of these parameters that are not at their default."""
        kind: type = type(self)
        defaults = _defaults(kind)
        given = [
            name
            for name in names
            if name in defaults and repr(getattr(self, name)) != defaults[name]
        ]
        if given:
            verb = "has" if len(given) == 1 else "have"
            warn(
                f"{', '.join(given)} {verb} no effect {reason}.",
                IgnoredParameterWarning,
            )

    def _check_mixed_precision(self, is_asked: bool, device: torch.device) -> None:
        if is_asked and not has_bfloat16(device):
            reason = f"on {str(device)!r}, as it needs a CUDA GPU with bfloat16"
            self._warn_of_unused(reason, ["mixed_precision"])

    def _run_fit(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Run the body of `fit` or `partial_fit`, on validated parameters."""
        for reason, names in self._unused():
            self._warn_of_unused(reason, names)
        return method(self, *args, **kwargs)

    def _fit_table(
        self, X: Any, target: Target | None = None, weights: np.ndarray | None = None
    ) -> Any:
        """Learn the table of a validated X, and return the matrix to train on.

        A fit that continues keeps the first one's table.
        """
        treatment = self._treatment()
        if self._table_ is None:
            names = getattr(self, "feature_names_in_", None)
            table, matrix = fit_table(X, treatment, target, weights, names)
            self._table_ = table.state
            return matrix
        table = self._table
        if treatment.changes == "missing":
            return table(X)
        return with_far_cells_clipped(table(X), table)

    def _input_layer(self, preprocessor: Preprocessor) -> torch.nn.Module:
        """Return the table and a preprocessor as the start of an exported network."""
        scaling, table = ScalingLayer(preprocessor), self._table
        if table.is_plain:
            return scaling
        return torch.nn.Sequential(TableLayer(table), scaling)

    def _code(self) -> list[Any]:
        """Return the parameters that `fit` calls on the device."""
        return []

    def _fitted_code(self) -> list[Any]:
        """Return those of the fitted state that prediction calls on the device."""
        return []

    def _fit_device(self, X: Any) -> torch.device:
        """Return the device to fit a validated X on.

        "auto" leaves a user's function on the CPU, where its own tensors may be.
        """
        code = self._code()
        n_cells = X.shape[0] * X.shape[1] * all(map(can_move, code))
        device = self._usable(choose_device(self.device, n_cells))
        if device != CPU and any(map(is_users_code, code)):
            self._has_left_host_ = True
        return device

    def _predict_device(self, X: Any) -> torch.device:
        """Return the device to predict on: the CPU if the chosen one is absent.

        "auto" runs a user's code only where it has worked before.
        """
        stays = not self._has_left_host_ and any(
            map(is_users_code, self._fitted_code())
        )
        n_cells = 0 if stays else X.shape[0] * X.shape[1]
        return self._usable(choose_device(self.device, n_cells, fall_back=True))

    def _usable(self, device: torch.device) -> torch.device:
        return float64_device(device) if self._needs_float64 else device

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_missing(True)
        return tags


class FloatTransformerMixin(TransformerMixin):
    """A transformer whose output is float32 for float32 rows, and else float64."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@functools.cache
def _defaults(cls: type) -> dict[str, str]:
    """Return each default as text, by which arrays and modules can be compared too."""
    parameters = inspect.signature(cls).parameters
    return {name: repr(parameter.default) for name, parameter in parameters.items()}


def fitted_state(estimator: BaseEstimator) -> dict[str, Any]:
    """Return the fitted attributes."""
    return {name: v for name, v in vars(estimator).items() if name.endswith("_")}


def forget(estimator: BaseEstimator) -> None:
    """Remove the fitted attributes."""
    for name in fitted_state(estimator):
        delattr(estimator, name)


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Turn gradients on and mixed precision off, whatever the caller has set."""
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def on_device(method: Method) -> Method:
    """Decorate a method that works with tensors.

    Those that it puts on no device are on the host, whatever torch's default device
    is. If the device runs out of memory, the error names a remedy.
    """

    @functools.wraps(method)
    def placed(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            # In torch 2.6, get_default_device fails once the default has been reset.
            with nullcontext() if torch.empty(0).is_cpu else CPU:
                return method(self, *args, **kwargs)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            smaller = "a smaller model"
            if hasattr(self, "batch_size"):
                smaller += f" or a batch_size under {self.batch_size!r}"
            raise MemoryError(
                f"{type(self).__name__} ran out of memory on device={self.device!r}. "
                f"Free some, fit {smaller}, or use set_params(device='cpu')."
            ) from error

    return cast(Method, placed)


def fitting(method: Method) -> Method:
    """Decorate `fit` or `partial_fit`.

    The parameters are validated, unused ones are named, and `fit` starts without fitted
    attributes unless `warm_start`. If the method fails or is interrupted, the estimator
    is left as it was before. For that, the method must replace fitted attributes and
    never change them in place. Any ranks that share the fit then fail too.
    """

    @fit_context(prefer_skip_nested_validation=True)
    @on_device
    @functools.wraps(method)
    def validated(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._run_fit(method, *args, **kwargs)

    @functools.wraps(method)
    def all_or_nothing(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = fitted_state(self)
        try:
            if method.__name__ == "fit" and not getattr(self, "warm_start", False):
                forget(self)
            with _plain_torch():
                return validated(self, *args, **kwargs)
        except BaseException:
            forget(self)
            vars(self).update(before)
            if team := current_team():
                team.leave()
            raise

    return cast(Method, all_or_nothing)
