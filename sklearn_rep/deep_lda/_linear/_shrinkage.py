"""The "linear" encoder: shrinkage LDA on all features."""

from collections.abc import Iterator

from ..._core import to_numpy
from .._lda._discriminant import Discriminant, shrinkage_discriminants
from .._lda._scatter import Scatter
from ._problem import LinearFit, LinearProblem


def fit_shrinkage(problem: LinearProblem, shrinkage: float | None) -> LinearFit:
    """Fit shrinkage LDA."""
    best, rule = problem.dense_choice(shrinkage)

    def solve(scatter: Scatter) -> Iterator[Discriminant]:
        return map(rule.scoring, shrinkage_discriminants(scatter, [best]))

    (discriminant,) = solve(problem.scatter)
    history = {"loss": to_numpy(discriminant.loss()[None])}
    n_rows, n_features = problem.n_rows, problem.scatter.n_features
    is_textbook = best == 0 and n_rows - problem.data.n_classes >= n_features
    cv = None if is_textbook else problem.cross_validate(solve)
    return LinearFit(*problem.finish(discriminant, cv), best, history)
