"""A fitted basis as it is saved, and as functions of new rows."""

from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

import torch
from torch import Tensor, nn

from ..._core import Attributes, Frozen, Preprocessor, as_float64, to_tensor
from .._parameters._layout import Layout, Theta
from ._components import BuiltInBasis, mixture_of
from ._hidden import hidden_layer
from ._models import BuiltInModel, Design, FunctionModel, Model
from ._module import Function, fixed_at, working_dtype


class BasisState(TypedDict):
    """What prediction needs of the parameters, as they were in `fit`."""

    function: Frozen | None  # None for the hidden layer
    scaling: dict[str, Any] | None  # the state of the hidden layer's Preprocessor
    dtype: str | None  # the precision in which a module runs
    offset: Frozen | None
    has_intercept: bool
    theta_name: str  # for a theta that is one array
    is_cut: NotRequired[bool]  # whether derivatives must come from differences
    held: NotRequired[
        list[str]
    ]  # the coefficients that were fitted as entries of theta


def theta_name(basis: Any) -> str:
    """Return the name of a theta that is one array."""
    names = list(basis._shapes()) if isinstance(basis, BuiltInBasis) else []
    return names[0] if len(names) == 1 else "theta"


def hidden_names(basis: Any) -> list[str]:
    """Return the names of what is fitted beside theta."""
    optional = basis._optional() if isinstance(basis, BuiltInBasis) else ()
    return [name for name, _, is_fitted in optional if is_fitted]


def basis_state(
    basis: Any,
    theta: Theta,
    offset: Any,
    has_intercept: bool,
    preprocessor: Preprocessor | None,
    is_cut: bool = False,
    held: Iterable[str] = (),
) -> BasisState:
    """Copy a basis and an offset, so that the user's own may change."""
    dtype = None
    in_theta = []
    if isinstance(basis, nn.Module):
        dtype = str(working_dtype(basis)).removeprefix("torch.")
        in_theta = [p for name, p in basis.named_parameters() if name in theta]
    return BasisState(
        function=None if basis is None else Frozen.of(basis, blank=in_theta),
        scaling=None if preprocessor is None else preprocessor.state,
        dtype=dtype,
        offset=None if offset is None else Frozen.of(offset),
        has_intercept=bool(has_intercept),
        theta_name=theta_name(basis),
        is_cut=is_cut,
        held=list(held),
    )


def copy_basis_from_parameters(attributes: Attributes) -> None:
    """Leave format 1, which predicted with the parameters themselves."""
    if "theta_" not in attributes:
        return
    basis = attributes["basis"]
    preprocessor = None
    if "_mean_" in attributes:
        basis = None
        mean = attributes.pop("_mean_")
        preprocessor = Preprocessor(mean, gains=attributes.pop("_scale_"))
    attributes.setdefault("origin_", 0.0)
    attributes["_basis_"] = basis_state(
        basis,
        attributes["theta_"],
        attributes.get("offset"),
        attributes.get("fit_intercept", True),
        preprocessor,
    )


def model_of(
    basis: Function,
    offset: Function | None,
    X: Tensor,
    origin: float,
    layout: Layout,
    intercept: bool,
    **options: Any,
) -> Model:
    """Return any kind of basis on these rows. `options` are for a `FunctionModel`."""
    known = (
        None
        if offset is None
        else FunctionModel.of(offset, X, layout, "offset", **options)
    )
    if isinstance(basis, BuiltInBasis):
        mixture, x = mixture_of(basis, layout), basis._x(X) - origin
        return BuiltInModel(mixture, x, intercept=intercept, offset=known)
    return FunctionModel.of(
        basis, X, layout, "basis", intercept=intercept, offset=known, **options
    )


class FittedBasis:
    """The basis and the offset of a saved state, on a device."""

    def __init__(
        self, state: BasisState, theta: Theta, origin: float, device: torch.device
    ) -> None:
        self.has_intercept = state["has_intercept"]
        self.is_cut = state.get("is_cut", False)
        self.origin = origin
        self.device = device
        self.preprocess: Any = as_float64
        if state["scaling"] is not None:
            self.preprocess = Preprocessor(**state["scaling"])
        self.offset: Any = state["offset"] and state["offset"].thaw(device)
        self.function: Function = hidden_layer
        if state["function"] is not None:
            self.function = state["function"].thaw(device)
        hidden = hidden_names(self.function) + state.get("held", [])
        self.layout = Layout(theta, hidden=hidden)
        if isinstance(self.function, nn.Module) and state["dtype"]:
            self.function = fixed_at(
                self.function, theta, getattr(torch, state["dtype"])
            )

    def on(self, X: Any, for_errors: bool) -> Model:
        """Return the model on some validated rows. Only errors need its derivatives."""
        options = self.origin, self.layout, self.has_intercept and for_errors
        has_graph = for_errors and not self.is_cut
        return model_of(
            self.function, self.offset, self._inputs(X), *options, has_graph=has_graph
        )

    def at(self, X: Any, theta: Any) -> Design:
        """Return only the values at one theta, with less overhead for a single row."""
        inputs = self._inputs(X)
        blocks = theta.items() if self.layout.named else [("theta", theta)]
        theta = {name: to_tensor(b, self.device, torch.float64) for name, b in blocks}
        theta = theta if self.layout.named else theta["theta"]
        columns = self.function(inputs - self.origin if self.origin else inputs, theta)
        offset = self.offset and self.offset(inputs, theta).reshape(1, 1, -1)
        return Design(columns.double().t().unsqueeze(0), offset=offset)

    def _inputs(self, X: Any) -> Tensor:
        return torch.from_numpy(self.preprocess(X)).to(self.device)
