"""The matched model beside its controls: the evidence that a gain is real."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.parallel import Parallel, delayed

from ..._core import Random, as_float64, check_predict_input, validate_params, warn
from ...exceptions import NuisanceWarning
from .._data._targets import labelled_score
from .._model import WARMUP, PMHModel
from ._drift import directional_drift, drift, own_sigma, tdi

# The plain arm has no penalty, so other settings of it would be named as ignored.
_DEFAULT_PENALTY = {"penalty_on": "output", "warmup": WARMUP, "cap": None}
_ARMS: dict[str, dict[str, Any]] = {
    "plain": {"strength": 0, "control": None, **_DEFAULT_PENALTY},
    "matched": {"control": None},
    "isotropic": {"control": "isotropic"},
    "wrong": {"control": "wrong"},
    "signal": {"control": "signal"},
}


@validate_params(
    {"estimator": [PMHModel], "n_jobs": [Integral, None]},
    prefer_skip_nested_validation=False,
)
def compare_arms(
    estimator: Any,
    X: Any,
    y: Any,
    X_test: Any,
    y_test: Any,
    X_shifted: Any = None,
    y_shifted: Any = None,
    *,
    sample_domain: Any = None,
    sample_group: Any = None,
    n_jobs: int | None = None,
) -> dict[str, np.ndarray]:
    """Train the plain, matched, isotropic, wrong and signal arms, and measure each.

    An arm is one variant of the model: without a penalty ("plain"), with Sigma
    ("matched"), or with a `control`. All share their seed, and the four penalties have
    the same trace. A gain is due to Sigma if "matched" beats "isotropic" and "wrong" on
    the shifted rows. "signal" penalises the task's own directions, and should hurt. If
    ``strength="auto"`` chooses 0, all arms are the plain one: give a number to compare
    them anyway.

    Parameters
    ----------
    estimator : PMHRobustClassifier or PMHRobustRegressor
        The matched arm. It is cloned.
    X, y : array-like
        The training rows and their targets.
    X_test, y_test : array-like
        Held-out rows without the nuisance, and their targets.
    X_shifted : array-like, default=None
        Held-out rows under the nuisance. By default, `X_test` plus Gaussian draws from
        the estimated Sigma. Those favour "matched" even if Sigma is wrong or holds a
        real change of y, and a warning says so.
    y_shifted : array-like, default=None
        Their targets; by default, `y_test`.
    sample_domain, sample_group : array-like of shape (n_samples,), default=None
        Passed to `fit`.
    n_jobs : int, default=None
        How many arms to train at once.

    Returns
    -------
    results : dict of str to ndarray of shape (5,)
        Ready for a DataFrame, with a row for each "arm". "score" and "shifted_score"
        are the accuracy or R^2. The sensitivities are measured on `X_test`: "drift" and
        "linearized_drift" (:func:`drift`), "drift_across" (:func:`directional_drift`;
        along is the linearised drift) and "tdi". "eigengap" is Sigma's.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_rep import D3Augmentation, PMHRobustRegressor
    >>> from sklearn_rep.pmh import compare_arms
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = PMHRobustRegressor(D3Augmentation("offset"), encoder="linear")
    >>> arms = compare_arms(model, X[:300], y[:300], X[300:], y[300:], X[300:] + 0.1)
    >>> print(arms["arm"][arms["shifted_score"].argmax()])
    matched
    """
    if estimator.strength == 0:
        raise ValueError("With strength=0 all arms are the plain one: raise strength.")
    if X_shifted is None and y_shifted is not None:
        raise ValueError("y_shifted needs X_shifted.")
    y_shifted = y_test if y_shifted is None else y_shifted
    seed = estimator.random_state
    if not isinstance(seed, Integral):
        seed = Random(seed).seed()
    metadata = {"sample_domain": sample_domain, "sample_group": sample_group}
    tests = X_test, y_test, X_shifted, y_shifted
    rows = Parallel(n_jobs)(
        delayed(_measure)(
            clone(estimator).set_params(random_state=seed, **arm),
            X,
            y,
            metadata,
            *tests,
        )
        for arm in _ARMS.values()
    )
    if X_shifted is None:
        warn(
            "With no X_shifted, shifted_score is measured under a simulated shift: "
            "draws from the estimated Sigma, with y left as it is. That favours the "
            "matched arm, and cannot show that Sigma is wrong, or that the real shift "
            "changes y too. Pass labelled rows from after the shift as X_shifted and "
            "y_shifted.",
            NuisanceWarning,
        )
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return {"arm": np.array(list(_ARMS)), **columns}


def _measure(
    model: Any,
    X: Any,
    y: Any,
    metadata: dict[str, Any],
    X_test: Any,
    y_test: Any,
    X_shifted: Any,
    y_shifted: Any,
) -> dict[str, float]:
    model.fit(X, y, **metadata)
    seed = model.random_state
    score = model.score(X_test, y_test)
    if X_shifted is None:
        shifted_score = _simulated_score(model, X_test, y_shifted, seed)
    else:
        shifted_score = model.score(X_shifted, y_shifted)
    along, across = directional_drift(model, X_test, random_state=seed)
    return {
        "score": score,
        "shifted_score": shifted_score,
        "drift": drift(model, X_test, random_state=seed),
        "linearized_drift": along,
        "drift_across": across,
        "tdi": tdi(model, X_test, random_state=seed),
        "eigengap": model.sigma_.eigengap_,
    }


def _simulated_score(model: Any, X: Any, y: Any, seed: int) -> float:
    """Return the score once a draw from Sigma is added to each row of the matrix."""
    rows = as_float64(check_predict_input(model, X))
    rows += own_sigma(model.sigma_).draw(len(rows), Random(seed).numpy)
    return labelled_score(model._predictions(rows), y, None, None, is_classifier(model))
