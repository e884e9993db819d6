"""A decay after a pulse. Each function yields it, and then its derivatives.

These are by the lifetime, by a delay of the pulse, and by any width of it. A complex
lifetime is a decay that oscillates.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from ._faddeeva import faddeeva

Response = Callable[[Tensor, Tensor], Iterator[Tensor]]
# A decay of so many lifetimes is still far from underflow.
_MAX_FOLDS = 500


def instant_response(x: Tensor, lifetime: Tensor) -> Iterator[Tensor]:
    """Decay after a pulse of no length."""
    rate = -lifetime.reciprocal()
    values = (x * rate).exp_()
    yield values
    yield (x * rate.square()).mul_(values)


def gaussian_response(x: Tensor, lifetime: Tensor, width: Tensor) -> Iterator[Tensor]:
    """Convolve decays with a normal density, in logarithms against overflow."""
    ratio = width / lifetime
    z = x / width
    exponent = ratio**2 / 2 - x / lifetime
    if lifetime.is_complex():
        is_early = ratio.real > z
        turned = (ratio - z) * (1j / math.sqrt(2))
        tail = faddeeva(turned.where(is_early, -turned)) * (-z.square() / 2).exp() / 2
        values = tail.where(is_early, exponent.exp() - tail)
    else:
        values = (exponent + torch.special.log_ndtr(z - ratio)).exp()
    yield values
    density = (-z.square() / 2).exp() / math.sqrt(2 * math.pi)
    yield (values * (z - ratio) + density) * (ratio / lifetime)
    yield values / lifetime - density / width
    yield (values * ratio**2 - density * (z + ratio)) / width


def measured_response(
    x: Tensor, lifetime: Tensor, times: Tensor, heights: Tensor, is_fixed: bool
) -> Iterator[Tensor]:
    """Convolve decays with a piecewise linear response, exactly and at any x.

    `is_fixed` says that x is a plain vector, which no parameter shifts.
    """
    during = x.clamp(times[0], times[-1])
    after = (x - times[-1]).clamp(min=0)
    kept = (after * -lifetime.reciprocal()).exp()
    # torch.vmap cannot follow a shifted x here, and is only ever used with gradients.
    if is_fixed or not torch.is_grad_enabled():
        # Most x lie after a short response, and need only the value at its end.
        is_kept = ~(x >= times[-1]).reshape(-1, x.shape[-1]).all(0)
        end = times[-1].expand(*x.shape[:-1], 1)
        points = torch.cat([end, during[..., is_kept]], -1)
        index = is_kept.cumsum(0) * is_kept
        parts = (
            part.gather(-1, index.expand(*part.shape[:-1], -1))
            for part in _during(points, lifetime, times, heights)
        )
    else:
        parts = (part for part in _during(during, lifetime, times, heights))
    values = next(parts) * kept
    yield values
    yield next(parts) * kept + values * (after / lifetime.square())
    yield values / lifetime - next(parts) * (x == during)


def _during(
    x: Tensor, lifetime: Tensor, times: Tensor, heights: Tensor
) -> Iterator[Tensor]:
    """Yield the signal within the response, its derivative, and the response itself."""
    lengths = times.diff()
    slopes = heights.diff() / lengths
    whole = _ramp(heights[:-1], slopes, lengths, lifetime)
    kept = next(whole)
    scan = partial(_scan, kept)
    # torch.vmap cannot follow this test, and is only ever used with gradients.
    if (
        not torch.is_grad_enabled()
        and not (lifetime.abs() * _MAX_FOLDS < lengths.sum()).any()
    ):
        scan = partial(_cumulated, ((times[1:] - times[-1]) / lifetime).exp())
    at_knots = scan(next(whole))
    index = torch.searchsorted(times, x.contiguous()).clamp(1, len(times) - 1) - 1
    inside = x - times[index]

    def at_x(values: Tensor) -> Tensor:
        return values.gather(-1, index.expand(*values.shape[:-1], -1))

    part = _ramp(heights[index], slopes[index], inside, lifetime)
    kept_inside = next(part)
    carried = at_x(at_knots) * kept_inside
    yield carried + next(part)
    pull = lifetime.square().reciprocal()
    added = next(whole) + at_knots[..., :-1] * kept * lengths * pull
    yield at_x(scan(added)) * kept_inside + carried * inside * pull + next(part)
    yield heights[index] + slopes[index] * inside


def _ramp(
    start: Tensor, slope: Tensor, length: Tensor, lifetime: Tensor
) -> Iterator[Tensor]:
    """Yield what survives a segment, what its pulse adds, and that one's derivative."""
    change = (-length / lifetime).expm1()
    kept = change + 1
    yield kept
    filled = -lifetime * change
    yield start * filled + slope * lifetime * (length - filled)
    growth = filled - length * kept
    yield start * growth / lifetime + slope * (length - filled - growth)


def _cumulated(left: Tensor, added: Tensor) -> Tensor:
    """Return `_scan` by one sum, given what is `left` of each knot at the last."""
    return pad((added * left).cumsum(-1) / left, (1, 0))


def _scan(kept: Tensor, added: Tensor) -> Tensor:
    """Return s at each knot: it starts at 0, and a segment makes it kept s + added.

    Each round doubles the number of segments that a knot has summed.
    """
    for power in range((added.shape[-1] - 1).bit_length()):
        lag = 2**power
        added = added + pad(kept[..., lag:] * added[..., :-lag], (lag, 0))
        kept = pad(kept[..., lag:] * kept[..., :-lag], (lag, 0))
    return pad(added, (1, 0))


def pulse_train(
    response: Response, x: Tensor, lifetime: Tensor, start: float, period: float
) -> Iterator[Tensor]:
    """Add the tails of all earlier pulses, each of which is over within its period."""
    phase = (x - start) % period + start
    last, earlier = response(phase, lifetime), response(phase + period, lifetime)
    total = -(-period / lifetime).expm1().reciprocal()
    tail = next(earlier)
    yield next(last) + tail * total
    growth = total * (total - 1) * period / lifetime.square()
    yield next(last) + next(earlier) * total + tail * growth
    for own, before in zip(last, earlier, strict=True):
        yield own + before * total
