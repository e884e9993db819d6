"""The strength, rank and shrinkage of a model's penalty, as held-out rows choose them.

A network for each candidate and fold would take too long. Its stand-in has a linear
part and a hidden layer of random weights, so that the same penalty has a closed form.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._core import Preprocessor, Random, as_float64, by_chunks
from .._data._sample import Sample
from .._training._nuisance import Nuisance
from ._trials import MARGIN, Trial, preferred, trials

_FOLDS = 5
_ROWS = 10_000
# Wider rows are reduced to so many principal axes, of at most so many cells.
_AXES = 256
_AXES_CELLS = 2**22
_HIDDEN = 128
# More outputs are mixed at random into so many, which keeps their squared error.
_OUTPUTS = 64
_STRENGTHS = (1.0, 0.1, 0.01)
# For columns of mean variance 1. Spectra have their signal in very weak directions.
_RIDGES = np.logspace(-10, 2, 25)


class Setting(NamedTuple):
    """How a model uses Sigma."""

    strength: float = 1.0  # a factor on the nuisance's own
    shrinkage: float = 0.0
    rank: int | None = None
    has_copies: bool = False  # whether unlabelled copies get their partners' targets

    def applied(self, nuisance: Nuisance) -> Nuisance:
        """Return the nuisance. Only the default setting keeps its changes by row."""
        if self == Setting():
            return nuisance
        found = nuisance.without_changes().leading(self.rank).shrunk(self.shrinkage)
        return replace(found, strength=self.strength * nuisance.strength)


def chosen_setting(
    sigma: Any,
    data: Sample,
    matched: Nuisance,
    is_linear: bool,
    rng: np.random.Generator,
) -> Setting:
    """Return the first of the candidates that held-out rows do not speak against."""
    # The penalty flattens a regression function, and a shift of means may be a change
    # of y that only a curved one sees. So a linear model must show the need for it.
    is_unsure = not (data.targets.are_classes or sigma._is_from_rows(data.known))
    must_gain = sigma._must_gain(data.known) or (is_unsure and not is_linear)
    is_linear = is_linear or is_unsure
    candidates = _candidates(sigma, data, is_linear, must_gain)
    if matched.changes:
        candidates = list(dict.fromkeys([Setting(), *candidates]))
    outputs, tests = [], []
    stand_in = None
    for trial in trials(sigma, data, _FOLDS, _ROWS, rng):
        stand_in = stand_in or _StandIn(sigma, trial.train, is_linear, rng)
        outputs.append(stand_in.outputs(trial, candidates))
        tests.append(trial.test)
    if stand_in is None:
        return next(setting for setting in candidates if setting.strength)
    y = np.vstack([stand_in.columns(test) for test in tests])
    weights = np.concatenate([test.known.row_weights for test in tests])
    losses = [
        _losses(np.concatenate(parts, axis=1), y, weights, data.targets.are_classes)
        for parts in zip(*outputs, strict=True)
    ]
    # Changes by row go without the linear model, so they get half the benefit of doubt.
    margin = MARGIN / 2 if matched.changes else MARGIN
    return candidates[preferred(np.array(losses), tests, must_gain, margin)]


def _candidates(
    sigma: Any, data: Sample, is_linear: bool, must_gain: bool
) -> list[Setting]:
    """List the settings, in the order in which they win a tie.

    Few noisy changes span the training rows, and a network that ignores just those
    directions fits nothing else. So as far as the spectrum is flat, Sigma is first
    tried shrunk towards white noise. A ridge regression has that in its alpha.
    """
    shrinkage = 0.0 if is_linear else sigma._noise_share(data.known)
    settings = [Setting(strength, shrinkage) for strength in _STRENGTHS]
    settings[1:1] = [Setting(), Setting(rank=sigma._leading_rank())]
    settings.insert(0 if must_gain else len(settings), Setting(0.0))
    if len(sigma._pairs(data.known)) and data.with_copies() is not data:
        settings += [s._replace(has_copies=True) for s in (settings[0], settings[-1])]
    return list(dict.fromkeys(settings))


def _losses(
    outputs: np.ndarray, y: np.ndarray, weights: np.ndarray, are_classes: bool
) -> np.ndarray:
    """Return each row's squared error under the best ridge, which is the first axis.

    A classifier is calibrated in the end, so its outputs get their best factor.
    """
    if are_classes:
        products = np.einsum("rnk,nk->r", outputs, weights[:, None] * y)
        squares = np.square(outputs).sum(axis=2) @ weights
        outputs = outputs * (products / (squares + 1e-300)).clip(0)[:, None, None]
    errors = np.square(outputs - y)
    best = np.einsum("rnk,n->rk", errors, weights)
    if are_classes:
        return errors[best.sum(axis=1).argmin()].sum(axis=1)
    return errors[best.argmin(axis=0), :, np.arange(y.shape[1])].sum(axis=0)


class _StandIn:
    """Penalised ridge regression on ``[z, relu(z @ weights + biases)]``."""

    def __init__(
        self, sigma: Any, data: Sample, is_linear: bool, rng: np.random.Generator
    ) -> None:
        X, gains = data.X, sigma._columns.gains
        units = np.broadcast_to(1 / gains, X.shape[1])
        n_axes = max(1, min(_AXES, _AXES_CELLS // X.shape[1]))
        space = Preprocessor.fit(X, units=units)
        self.space = space.with_pca(X, n_axes, Random(int(rng.integers(2**31))))
        width = self.space.width
        self.forward = self.space.folded(np.eye(width), np.zeros(width))[0].T
        self.forward /= np.reshape(gains, (-1, 1))
        n_hidden = 0 if is_linear else _HIDDEN
        # The two parts have about the same total variance.
        size = 2 * (width / _HIDDEN) ** 0.5
        self.weights = rng.normal(0, size / width**0.5, (width, n_hidden))
        self.biases = rng.normal(0, size / 2, n_hidden)
        self.rng = rng
        y = data.labelled().targets.values
        self.classes = np.unique(y) if data.targets.are_classes else None
        n_outputs = y.shape[1] if self.classes is None else len(self.classes)
        self.mix = np.eye(n_outputs, min(n_outputs, _OUTPUTS))
        if n_outputs > _OUTPUTS:
            self.mix = rng.standard_normal(self.mix.shape)
        self.mean = 0.0
        self.mean = self.columns(data.labelled()).mean(axis=0)

    def columns(self, data: Sample) -> np.ndarray:
        """Return the centred targets, with a column for each class."""
        y = data.targets.values
        y = y if self.classes is None else y[:, None] == self.classes
        return y @ self.mix - self.mean

    def outputs(self, trial: Trial, settings: list[Setting]) -> list[np.ndarray]:
        """Return the outputs for the changed test rows, by setting and by ridge."""
        tested = self._scores(trial.test.X)
        for change, is_changed in trial.unseen:
            draws = self._on_scores(change).draw(is_changed.sum(), self.rng)
            tested[is_changed] += draws
        tested = self._features(tested)
        nuisance = trial.sigma._nuisance(trial.train.X, trial.train.known, self.rng)
        if not self.weights.size:
            nuisance = nuisance.without_changes()
        found: list[np.ndarray] = []
        for has_copies in sorted({setting.has_copies for setting in settings}):
            train = trial.train.with_copies() if has_copies else trial.train
            own = [s.applied(nuisance) for s in settings if s.has_copies == has_copies]
            found += self._fits(train.labelled(), own, tested)
        return found

    def _fits(
        self, train: Sample, nuisances: list[Nuisance], tested: np.ndarray
    ) -> Iterator[np.ndarray]:
        features, y = self._features(self._scores(train.X)), self.columns(train)
        shares = train.known.row_weights / train.known.row_weights.sum()
        width = len(self.weights)
        gates = np.c_[np.ones((len(y), width)), features[:, width:] > 0]
        both_open = gates.T * shares @ gates
        layer = np.c_[np.eye(width), self.weights]
        centre = shares @ features
        features -= centre
        gram, products = (features.T * shares @ a for a in (features, y))
        for nuisance in nuisances:
            factor = self._on_scores(nuisance).factor @ layer
            # A strength of 1 stands for endless rows with the nuisance added.
            matrix = gram + nuisance.strength * (factor.T @ factor) * both_open
            right = products
            if nuisance.changes:  # Each row is joined by a copy, as in the network.
                rows = as_float64(train.X)
                for change in nuisance.changes:
                    rows = change.function(rows, self.rng)
                drifts = self._features(self._scores(rows)) - centre - features
                cross = features.T * shares @ drifts / 2
                matrix += cross + cross.T + drifts.T * shares @ drifts
                right = products + drifts.T * shares @ y / 2
            values, vectors = np.linalg.eigh(matrix)
            inverses = 1 / (values.clip(0)[:, None] + _RIDGES[:, None, None])
            weights = inverses * (vectors.T @ right)
            yield (tested - centre) @ vectors @ weights + shares @ y

    def _scores(self, X: Any) -> np.ndarray:
        return by_chunks(self.space, X, self.space.cells_per_row(X))

    def _features(self, scores: np.ndarray) -> np.ndarray:
        return np.c_[scores, (scores @ self.weights + self.biases).clip(0)]

    def _on_scores(self, nuisance: Nuisance) -> Nuisance:
        """Return the same nuisance of the scores, with no white part."""
        factor = nuisance.factor @ self.forward
        if np.any(nuisance.white):
            white = self.forward * np.sqrt(np.reshape(nuisance.white, (-1, 1)))
            values, vectors = np.linalg.eigh(white.T @ white)
            factor = np.vstack([factor, (vectors * np.sqrt(values.clip(0))).T])
        return Nuisance(factor)
