"""What every estimator shares: screened input, all-or-nothing fits and a device."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, TypeVar, cast

import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from .._data._preprocessor import Preprocessor, ScalingLayer
from .._data._screening import warn_of_drowning_columns, without_wild_cells
from .._data._wild import Fences, FillingLayer, find_fences, joined_fences
from .._network._device import choose_device
from .._sklearn import fit_context
from ._saving import Saved

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(Saved):
    """Base of all estimators. Fitted attributes, private ones too, end in "_"."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "device": [str, torch.device],
        "random_state": ["random_state"],
    }
    device: str | torch.device
    random_state: Any
    # An attribute of the model only if its training rows had wild cells.
    _fences_: Fences | None = None

    @property
    def _scales_each_column(self) -> bool:
        """Whether the units of one column cannot drown the others."""
        return False

    @property
    def _column_names(self) -> Any:
        return getattr(self, "feature_names_in_", None)

    def _screened(self, X: Any) -> Any:
        """Return validated training rows without wild cells, and warn of what harms."""
        if fences := joined_fences(self._fences_, find_fences(X)):
            self._fences_ = fences
        X = self._filled(X)
        if not self._scales_each_column:
            warn_of_drowning_columns(X, self._column_names)
        return X

    def _filled(self, X: Any) -> Any:
        """Treat cells like those that were wild in training as they were there."""
        return without_wild_cells(X, self._fences_, self._column_names)

    def _input_layer(self, preprocessor: Preprocessor) -> torch.nn.Module:
        """Return `_filled` and a preprocessor as the start of an exported network."""
        scaling = ScalingLayer(preprocessor)
        if self._fences_ is None:
            return scaling
        filling = FillingLayer(self._fences_, len(preprocessor.offset))
        return torch.nn.Sequential(filling, scaling)

    def _fit_device(self, X: Any) -> torch.device:
        """Return the device to fit a validated X on."""
        return choose_device(self.device, X.shape[0] * X.shape[1])

    def _predict_device(self, X: Any) -> torch.device:
        """Return the device to predict on: the CPU if the chosen one is absent."""
        return choose_device(self.device, X.shape[0] * X.shape[1], fall_back=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class FloatTransformerMixin(TransformerMixin):
    """A transformer whose output is float32 for float32 rows, and else float64."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fitted_state(estimator: BaseEstimator) -> dict[str, Any]:
    return {name: v for name, v in vars(estimator).items() if name.endswith("_")}


def forget(estimator: BaseEstimator) -> None:
    """Remove the fitted attributes."""
    for name in _fitted_state(estimator):
        delattr(estimator, name)


@contextmanager
def _plain_torch() -> Iterator[None]:
    """Turn gradients on and mixed precision off, whatever the caller has set."""
    with ExitStack() as stack, torch.inference_mode(False), torch.enable_grad():
        for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(kind, enabled=False))
        yield


def fitting(method: Method) -> Method:
    """Decorate `fit` or `partial_fit`.

    The parameters are validated, and `fit` starts without fitted attributes unless
    `warm_start`. If the method fails or is interrupted, the estimator is left as it was
    before. For that, the method must replace fitted attributes and never change them
    in place.
    """

    @functools.wraps(method)
    def all_or_nothing(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = _fitted_state(self)
        try:
            if method.__name__ == "fit" and not getattr(self, "warm_start", False):
                forget(self)
            with _plain_torch():
                return method(self, *args, **kwargs)
        except BaseException as error:
            forget(self)
            vars(self).update(before)
            if isinstance(error, torch.OutOfMemoryError):
                raise MemoryError(
                    f"{type(self).__name__} ran out of memory on device="
                    f"{self.device!r}. Use a smaller batch_size or model, or "
                    "device='cpu'."
                ) from error
            raise

    return cast(Method, fit_context(prefer_skip_nested_validation=True)(all_or_nothing))
