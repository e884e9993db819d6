"""The inner cross-validation that the linear encoders share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..._core import (
    History,
    Preprocessor,
    Random,
    Table,
    keep_at_hand,
    to_numpy,
    to_tensor,
)
from .._lda._calibration import Calibration, calibrate
from .._lda._columns import Columns, column_trust
from .._lda._discriminant import Discriminant, shrinkage_discriminants
from .._lda._examples import Examples
from .._lda._folds import held_out_folds
from .._lda._head import Head, make_head
from .._lda._scatter import TINY, Sample, Scatter
from .._lda._standardised import Standardised

N_FOLDS = 5  # scikit-learn's default
# More held-out rows would hardly change a choice, and every candidate scores each.
MAX_HELD_OUT_ROWS = 3_000
MAX_HELD_OUT_SCORES = 200_000

# The ridge is this multiple of d / n. The first is the default. The search goes on to
# the next group while the least so far does best, as it does on smooth spectra.
RIDGES = ((1.0, 10.0, 0.1), (1e-2, 1e-3, 1e-4), (1e-5, 1e-6, 1e-7))
# Inner cross-validation on few rows is noisy, so leaving the default by a factor of 10
# costs so many nats of held-out likelihood. Each further factor costs less.
RIDGE_EVIDENCE = 3.5
# A column that varies by less than this share of its scale is not magnified.
_DEAD = 1e-3


class Rule(NamedTuple):
    """One of `RIDGES`, and the way in which its discriminant scores the classes."""

    ridge: float = RIDGES[0][0]
    is_regression: bool = False

    def scoring(self, discriminant: Discriminant) -> Discriminant:
        return replace(discriminant, is_regression=self.is_regression)


@dataclass(frozen=True)
class LinearFit:
    """The result of a linear mode."""

    head: Head
    importances: np.ndarray  # of all features
    shrinkage: float
    history: History
    path: dict[str, Any] = field(default_factory=dict)


class LinearProblem:
    """Labelled rows, their scatter, and the inner folds that every choice shares."""

    def __init__(
        self,
        X: Any,
        examples: Examples,
        table: Table,
        random: Random,
        verbose: int = 0,
        *,
        may_stay_sparse: bool = True,
    ) -> None:
        labels, weights, _ = examples
        self.n_rows = examples.n_units
        self.standardising = Preprocessor.standardising(X, weights)
        gains, units = self.standardising.factors, table.units
        if units is not None and not table.is_of_one_kind:
            # Shrinkage LDA is defined on standardised columns: here, X's numbers.
            is_live = (gains > 0) & (gains * _DEAD < 1 / units)
            is_live[len(table.valued) :] = False
            units = np.where(is_live, 1 / gains.clip(min=1e-300), units)
        scaling = Preprocessor.fit(X, units=units, weights=weights)
        self.data = Standardised(X, examples, scaling, random.device)
        # Of each column in `data`: about 1, unless the columns share a scale.
        self.deviations = scaling.factors / np.where(gains > 0, gains, np.inf)
        self.scatter = self.data.scatter(may_stay_sparse)
        max_rows = min(MAX_HELD_OUT_ROWS, MAX_HELD_OUT_SCORES // self.data.n_classes)
        self.folds = held_out_folds(
            labels, examples.units, N_FOLDS, max_rows, random.numpy
        )
        if self.folds:
            keep_at_hand(X, np.concatenate(self.folds))
        self.examples = examples
        self.verbose = verbose

    def cross_validate(
        self, candidates: Callable[[Scatter], Iterable[Discriminant]]
    ) -> Calibration:
        """Fit the candidates without each fold in turn, and calibrate them on all."""
        scores, spreads, known = [], [], []
        # A fold takes so much from a small class that its scores have another scale.
        is_small = self.n_rows < N_FOLDS * self.data.n_classes
        for rest, (X, *others) in self._splits():
            X = X.T.contiguous().T  # The candidates take columns of it.
            found = [
                (each.scores(X), each.spread() if is_small else None)
                for each in candidates(rest)
            ]
            scores.append(torch.stack([values for values, _ in found]))
            spreads += [spread for _, spread in found if spread is not None]
            known.append(others)
        labels, weights = map(torch.cat, zip(*known, strict=True))
        cv = calibrate(torch.cat(scores, 1), labels, weights, self.scatter.priors)
        if not is_small:
            return cv
        by_fold = to_numpy(torch.stack(spreads)).reshape(len(scores), -1)
        return replace(cv, spreads=by_fold.mean(axis=0))

    def _splits(self) -> Iterator[tuple[Scatter, Sample]]:
        """Yield the scatter without each fold, and that fold."""
        if not self.folds:  # Each class is one row, so only these can be scored.
            yield self.scatter, self.data[np.unique(self.data.labels, True)[1]]
        for rows in tqdm(self.folds, unit="fold", disable=not self.verbose):
            sample = self.data[rows]
            index = to_tensor(rows, self.data.device, torch.int64)
            rest = self.scatter.without(index, sample)
            yield replace(rest, given_variance=self.scatter.mean_variance), sample

    def columns(self, groups: np.ndarray) -> Columns:
        """Describe the columns for a selection."""
        trust = column_trust(self.data.X, self.standardising, self.examples)
        return Columns.of(groups, trust, self.data.device)

    def best_rule(self) -> Rule:
        """Return the rule that suits the discriminant of all features."""
        n_classes = self.data.n_classes
        nats: dict[Rule, float] = {}
        for group in RIDGES:
            # With more features than rows, a small ridge piles each class on its mean.
            is_piled = group != RIDGES[0] and self.scatter.n_features >= self.n_rows
            rules = [Rule(ridge, is_piled and n_classes > 2) for ridge in group]
            cv = self.cross_validate(partial(self._dense_discriminants, rules))
            nats.update(zip(rules, cv.log_loss * cv.n_rows, strict=True))
            if min(nats, key=nats.__getitem__).ridge != group[-1]:
                break

        def cost(rule: Rule) -> float:
            steps = abs(math.log10(rule.ridge))
            return nats[rule] + RIDGE_EVIDENCE * math.log2(1 + steps)

        return min(nats, key=cost)

    def _dense_discriminants(
        self, rules: list[Rule], scatter: Scatter
    ) -> list[Discriminant]:
        solved = shrinkage_discriminants(scatter, map(self.shrinkage_of, rules))
        return list(map(Rule.scoring, rules, solved))

    def shrinkage_of(self, rule: Rule) -> float:
        """Return a rule's shrinkage for all features."""
        return from_odds(rule.ridge * self.scatter.n_features / self.n_rows)

    def dense_choice(self, shrinkage: float | None) -> tuple[float, Rule]:
        """Return the shrinkage given, or else the best, and its rule."""
        if shrinkage is not None:
            return shrinkage, Rule()
        rule = self.best_rule()
        return self.shrinkage_of(rule), rule

    def finish(
        self, discriminant: Discriminant, cv: Calibration | None = None, index: int = 0
    ) -> tuple[Head, np.ndarray]:
        """Return the head, calibrated as candidate `index`, and the importances."""
        sharpness = prior_weight = 1.0
        if cv is not None:
            sharpness, prior_weight = cv.sharpness[index], cv.prior_weight[index]
            if cv.spreads is not None:
                sharpness *= cv.spreads[index] / max(float(discriminant.spread()), TINY)
        head = make_head(discriminant, self.data.preprocessor, sharpness, prior_weight)
        importances = np.zeros(self.scatter.n_features)
        importances[to_numpy(discriminant.features)] = to_numpy(
            discriminant.importances()
        )
        return head, importances


def from_odds(odds: float) -> float:
    """Return the shrinkage at which the ridge is so many times S_w's share."""
    return odds / (1 + odds)


def history_of(steps: Iterable[tuple[Tensor, Tensor]]) -> History:
    """Return the history from each step's loss and quasi-norm."""
    loss, quasi_norm = (to_numpy(torch.stack(c)) for c in zip(*steps, strict=True))
    return {"loss": loss, "quasi_norm": quasi_norm}
