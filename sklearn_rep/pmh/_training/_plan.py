"""How long, how fast and how firmly a PMH network trains."""

import math

from ..._core import Rows, Schedule

# The defaults of the estimators, which the plain network of D7 shares.
HIDDEN_LAYER_SIZES = (128, 128)
BATCH_SIZE = 128
# The default share of a fit over which the strength rises.
WARMUP = 0.1

# "auto" takes the more of these numbers of steps, up to a bound on the time of a fit.
# The root gives a small table many passes; the share gives a large one about 30.
_STEPS_PER_ROOT_OF_ROWS = 20
_STEPS_PER_ROW = 1 / 4
_MAX_STEPS = 8000
# Rows that are changed anew at each step are more to learn. A third share adds nothing.
_STEPS_FOR_CHANGES = 2
# Adam moves each weight by about the rate, so these are over the root of the columns.
# A linear model is convex, and can take a higher rate.
_LINEAR_RATE = 0.3
_NETWORK_RATE = 0.06
_MAX_NETWORK_RATE = 0.005
# At the full rate, squared error learns the noise of a small table by heart.
_REGRESSION_RATE_PER_ROOT_OF_ROWS = 7e-5
_MIN_REGRESSION_RATE = 0.001
# A built-in network decays by this much over a run, in rate times decay times steps.
# That fades the random start in directions that no training row corrects.
_TOTAL_DECAY = 2
_MAX_DECAY = 1.0
# AdamW's own default, for weights that may be pretrained or have no start to fade.
LIGHT_DECAY = 0.01
# The strength of white noise that nobody has measured. A classifier's margins absorb
# slight noise, but it flattens a regression function wherever that is steep.
GUESS_IN_REGRESSION = 0.03


def plan_schedule(
    max_epochs: int | str, n_rows: int, batch_size: int, *, has_changes: bool = False
) -> Schedule:
    """Return the length of a run on `n_rows` labelled rows."""
    wanted = max(_STEPS_PER_ROOT_OF_ROWS * math.sqrt(n_rows), _STEPS_PER_ROW * n_rows)
    wanted *= _STEPS_FOR_CHANGES if has_changes else 1
    return Schedule.plan(max_epochs, n_rows, batch_size, round(min(wanted, _MAX_STEPS)))


def auto_rate(rows: Rows, *, is_linear: bool, are_classes: bool) -> float:
    """Return the peak rate that "auto" stands for."""
    rate = min(_NETWORK_RATE / rows.width**0.5, _MAX_NETWORK_RATE)
    if is_linear:
        rate = _LINEAR_RATE / rows.width**0.5
    if are_classes:
        return rate
    limit = _REGRESSION_RATE_PER_ROOT_OF_ROWS * len(rows) ** 0.5
    return min(rate, max(limit, _MIN_REGRESSION_RATE))


def fading_decay(rate: float, schedule: Schedule) -> float:
    """Return the weight decay of a built-in network."""
    distance = rate * schedule.n_steps
    return min(_MAX_DECAY, _TOTAL_DECAY / distance)
