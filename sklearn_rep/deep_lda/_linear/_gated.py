"""The "gated" encoder: the point on the gate's path that the inner folds prefer."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from ..._core import to_numpy
from .._lda._head import make_head, refined
from ._path import gate_path, path_sizes
from ._problem import (
    RIDGE_EVIDENCE,
    LinearFit,
    LinearProblem,
    Rule,
    from_odds,
    history_of,
)

# Chosen on the data sets of the benchmarks. A gate that moves faster drops features on
# less evidence.
GATE_RATE = 0.1
# The default length of the list, for each row of X, and the nats of held-out likelihood
# that it costs to leave it by a factor of e.
FEATURES_PER_ROW = 10
SIZE_EVIDENCE = 4.0
# What it costs to prefer a gate that trained on among fewer features than rows.
TRAINING_EVIDENCE = 4.0
# What a list shorter by a factor of e is worth, as a share of the log loss, or of its
# gain on the priors if that is less: a weak signal would all be traded away.
PARSIMONY = 0.01
# The gate needs more shrinkage than a classifier does: this many times the odds, and at
# least these. Under less it keeps pairs of near copies for their weights, which cancel.
GATE_ODDS_FACTOR = 2
MIN_GATE_ODDS = 1.0


def fit_gated(
    problem: LinearProblem,
    shrinkage: float | None,
    *,
    depth: int,
    groups: np.ndarray,
    n_selected: int | None,
    min_selected: int,
    n_steps: int | None,
    learning_rate: float | None,
) -> LinearFit:
    """Trace the paths, and take the point on them that the folds prefer."""
    n_rows = problem.n_rows
    columns = problem.columns(groups)
    sizes = np.array(path_sizes(columns.n_groups, n_selected))
    is_wide = columns.n_groups > n_rows
    trace = partial(
        gate_path,
        columns=columns,
        sizes=sizes.tolist(),
        depth=depth,
        learning_rate=float(learning_rate or GATE_RATE),
        n_steps=math.ceil((n_steps or 1) / len(sizes)),
        freeze_at=n_rows if is_wide else None,
    )
    # What suits all features can be too little for few, so both have their paths.
    rules = [Rule()]
    if shrinkage is None and (suited := problem.best_rule()) not in rules:
        rules.append(suited)

    def shrinkages(rule: Rule, n_features: int) -> list[float]:
        if shrinkage is not None:
            return [shrinkage]
        return gate_and_usual_shrinkage(rule.ridge, n_rows, n_features)

    cv = problem.cross_validate(
        lambda rest: (
            rule.scoring(classifier)
            for rule in rules
            for point in trace(rest, shrinkages=partial(shrinkages, rule))
            for classifier in point.classifiers
        )
    )
    shape = len(rules), len(sizes), -1
    enough = min(min_selected, columns.n_groups)
    allowed = sizes >= enough if n_selected is None else sizes == n_selected
    losses = cv.log_loss.reshape(shape)
    nats = losses * cv.n_rows
    if is_wide:  # the second half of the classifiers are the frozen gate's
        nats[..., : nats.shape[2] // 2] += TRAINING_EVIDENCE
    prior_loss = float(torch.special.entr(problem.scatter.priors).sum()) * cv.n_rows
    index = choose_point(sizes, allowed, nats, prior_loss, n_rows)
    rule, chosen, level = np.unravel_index(index, losses.shape)
    points = trace(problem.scatter, shrinkages=partial(shrinkages, rules[rule]))
    path: dict[str, Any] = {
        "n_features": sizes,
        "log_loss": losses[rule, :, level].copy(),
        "accuracy": cv.accuracy.reshape(shape)[rule, :, level].copy(),
    }
    steps = []
    kept = []
    for position, point in enumerate(points):
        classifier = point.classifiers[level]
        steps.append((point.loss, point.quasi_norm))
        kept.append((classifier.features, classifier.importances()))
        if position == chosen:
            best = rules[rule].scoring(classifier)
    path["features"] = [to_numpy(features) for features, _ in kept]
    path["importances"] = [to_numpy(importances) for _, importances in kept]
    levels = shrinkages(rules[rule], len(best.features))
    used = levels[level % len(levels)]
    head, importances = problem.finish(best, cv, index)
    held_out = cv.scores[index].T, cv.labels, cv.weights, best.priors
    scorer = make_head(best, problem.data.preprocessor, prior_weight=0)
    head = refined(head, scorer, *map(to_numpy, held_out))
    return LinearFit(head, importances, used, history_of(steps), path)


def gate_and_usual_shrinkage(ridge: float, n_rows: int, n_features: int) -> list[float]:
    """Return the gate's shrinkage for so many features, and the usual one."""
    ratio = n_features / n_rows
    return [
        from_odds(ridge * r)
        for r in (max(GATE_ODDS_FACTOR * ratio, MIN_GATE_ODDS), ratio)
    ]


def choose_point(
    sizes: np.ndarray,
    allowed: np.ndarray,
    nats: np.ndarray,
    prior_loss: float,
    n_rows: int,
) -> int:
    """Return the flat position of the least penalised held-out loss.

    ``nats`` runs over the shrinkage rules, of which the first is the default, then
    the sizes, then the classifiers. ``prior_loss`` is the loss of the priors alone.
    """
    logs = np.log(sizes)[:, None]
    default = min(math.log(FEATURES_PER_ROW * n_rows), logs.max())
    stake = np.minimum(nats, max(prior_loss - nats.min(), 0))
    cost = nats + PARSIMONY * stake * logs + SIZE_EVIDENCE * np.abs(logs - default)
    cost[1:] += RIDGE_EVIDENCE
    return int(np.where(allowed[:, None], cost, np.inf).argmin())
