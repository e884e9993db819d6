"""The fit of a user's module."""

from ..._core import warn
from ...exceptions import BasisWarning
from .._bases._module import ModuleBasis
from .._parameters._parameters import Parameters
from .._starts._given import check_inside, of_network
from ._given import FunctionPipeline


class ModulePipeline(FunctionPipeline):
    """A module's trainable parameters are theta."""

    budget = 200  # as many steps as the hidden layer gets

    def _set_parameters(self) -> None:
        settings = self.settings
        self.function = module = ModuleBasis(settings.basis, self.X.device)
        self.dtype = module.dtype
        self.layout, given = of_network(settings.theta0, module.start())
        self.given = self.X.new_tensor(given)
        self.parameters = Parameters.constrained(
            self.layout, settings.constraint, self.X.device
        )
        if settings.theta0 is not None:
            check_inside(self.parameters, self.given)
        elif not self.parameters.contains(self.given):
            warn(
                "The parameters of basis start outside their constraint, and were "
                "projected onto it.",
                BasisWarning,
            )
