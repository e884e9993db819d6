"""The classes of the package's warnings, by which they can be filtered."""

from sklearn.exceptions import ConvergenceWarning, EfficiencyWarning

__all__ = [
    "BasisWarning",
    "ConvergenceWarning",
    "DataWarning",
    "EfficiencyWarning",
    "IdentifiabilityWarning",
    "IgnoredParameterWarning",
    "NuisanceWarning",
]


class DataWarning(UserWarning):
    """X or y is valid, but has values that may spoil the fit.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_rep import PMHRobustRegressor
    >>> from sklearn_rep.exceptions import DataWarning
    >>> with warnings.catch_warnings(action="error", category=DataWarning):
    ...     PMHRobustRegressor().fit([[0], [1], [2], [3]], [1, 3, -9999, 4])
    Traceback (most recent call last):
    sklearn_rep.exceptions.DataWarning: y has 1 cell(s) such as -9999, far from ...
    """


class IgnoredParameterWarning(UserWarning):
    """A parameter was set, but the other settings make it irrelevant.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.exceptions import IgnoredParameterWarning
    >>> from sklearn_rep.varpro import Polynomial
    >>> model = CRVarProRegressor(Polynomial(), n_hidden=5)
    >>> with warnings.catch_warnings(action="error", category=IgnoredParameterWarning):
    ...     model.fit([[0], [1], [2]], [1, 3, 4])
    Traceback (most recent call last):
    sklearn_rep.exceptions.IgnoredParameterWarning: n_hidden has no effect ...
    """


class IdentifiabilityWarning(ConvergenceWarning):
    """A curve fit has ended, but the data do not determine some of its parameters.

    Examples
    --------
    >>> from sklearn_rep.exceptions import ConvergenceWarning, IdentifiabilityWarning
    >>> issubclass(IdentifiabilityWarning, ConvergenceWarning)
    True
    """


class BasisWarning(UserWarning):
    """Your basis or offset mixes rows, breaks autograd, or starts out of bounds.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_rep import CRVarProRegressor
    >>> from sklearn_rep.exceptions import BasisWarning
    >>> model = CRVarProRegressor(lambda X, theta: (X - X.min()) ** theta, [2.0])
    >>> with warnings.catch_warnings(action="error", category=BasisWarning):
    ...     model.fit([[0], [1], [2], [3]], [0, 1, 4, 9])
    Traceback (most recent call last):
    sklearn_rep.exceptions.BasisWarning: basis gives other values on a subset ...
    """


class NuisanceWarning(UserWarning):
    """PMH cannot estimate the nuisance from these rows, or cannot evaluate it.

    Examples
    --------
    >>> import warnings
    >>> from sklearn_rep import D4DomainShift
    >>> from sklearn_rep.exceptions import NuisanceWarning
    >>> with warnings.catch_warnings(action="error", category=NuisanceWarning):
    ...     D4DomainShift().fit([[0, 1], [1, 0], [2, 2]])  # without sample_domain
    Traceback (most recent call last):
    sklearn_rep.exceptions.NuisanceWarning: D4DomainShift sees no nuisance ...
    """
