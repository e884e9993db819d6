"""What every estimator shares: all-or-nothing fits, devices and saving."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import torch
from sklearn.base import BaseEstimator

from ._device import choose_device
from ._saving import pack, unpack
from ._sklearn import fit_context

Method = TypeVar("Method", bound=Callable[..., Any])


class Estimator(BaseEstimator):
    """Base of all estimators. Fitted attributes, private ones too, end in "_"."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "device": [str, torch.device],
        "random_state": ["random_state"],
    }
    device: str | torch.device
    random_state: Any

    def _fit_device(self, X: Any) -> torch.device:
        """Return the device to fit a validated X on."""
        return choose_device(self.device, X.shape[0] * X.shape[1])

    def _predict_device(self, X: Any) -> torch.device:
        """Return the device to predict on: the CPU if the chosen one is absent."""
        return choose_device(self.device, X.shape[0] * X.shape[1], fall_back=True)

    def __getstate__(self) -> dict[str, Any]:
        return pack(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack(state, type(self).__name__))


def _fitted_state(estimator: BaseEstimator) -> dict[str, Any]:
    return {name: v for name, v in vars(estimator).items() if name.endswith("_")}


def _forget(estimator: BaseEstimator) -> None:
    for name in _fitted_state(estimator):
        delattr(estimator, name)


def fitting(method: Method) -> Method:
    """Decorate `fit` or `partial_fit`.

    The parameters are validated, gradients are on whatever the caller has set, and
    `fit` starts without fitted attributes unless `warm_start`. If the method fails or
    is interrupted, the estimator is left as it was before. For that, the method must
    replace fitted attributes and never change them in place.
    """

    @functools.wraps(method)
    def all_or_nothing(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = _fitted_state(self)
        try:
            if method.__name__ == "fit" and not getattr(self, "warm_start", False):
                _forget(self)
            with torch.inference_mode(False), torch.enable_grad():
                return method(self, *args, **kwargs)
        except BaseException as error:
            _forget(self)
            vars(self).update(before)
            if isinstance(error, torch.OutOfMemoryError):
                raise MemoryError(
                    f"{type(self).__name__} ran out of memory on device="
                    f"{self.device!r}. Use a smaller batch_size or model, or "
                    "device='cpu'."
                ) from error
            raise

    return cast(Method, fit_context(prefer_skip_nested_validation=True)(all_or_nothing))
