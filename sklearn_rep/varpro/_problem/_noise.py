"""The kinds of noise. Curves run along the last axis, and a residual is y - fit."""

import torch
from torch import Tensor
from torch.nn.functional import pad

# A floor on the variance keeps a fitted count at or below zero from ruling the fit. It
# is a share of the mean count, which is first brought into this range.
_FLOOR_SHARE = 0.01
_FLOOR_COUNTS = (1e-3, 1.0)
# The rest is Fisher's, so that a count of 0 still resists a step.
_NEWTON_SHARE = 0.9
# Before there is a fit, a window of so many points stands in. Its median sees through
# a spike of three.
_WINDOW = 7
# A residual of so many deviations has half its weight, and Gaussian noise nearly all.
_CUTOFF = 6.0
_MEDIAN_TO_DEVIATION = 1.4826
_SCALE_ROUNDS = 12
# Exact data still have this much noise, as a share of their size.
_LEAST_NOISE = 1e-9


class Noise:
    """Gaussian noise of one variance, which is estimated from the residual."""

    is_known = False  # whether the weights are 1 / variance
    follows_fit = False  # whether the weights depend on the fit
    n_rounds = 1  # of setting the level and fitting
    spike_cost = 0.0  # what a spike adds to -2 log likelihood, beyond another cell

    def first_weights(self, Y: Tensor, weights: Tensor, order: Tensor | None) -> Tensor:
        """Return factors on the weights for the search; `order` sorts a curve by x.

        The axis before the last runs over the targets that share a theta.
        """
        return torch.ones_like(weights)

    def level(self, Y: Tensor, residual: Tensor, weights: Tensor) -> Tensor:
        """Return what `weigh` holds constant for each curve."""
        return torch.ones_like(Y[..., :1])

    def weigh(
        self, Y: Tensor, residual: Tensor, level: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return each cell's loss, and the factor on its weight."""
        return residual.square() / 2, torch.ones_like(residual)

    def newton(
        self, Y: Tensor, residual: Tensor, level: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return `weigh`, and a residual, for a least-squares step that is Newton's."""
        return *self.weigh(Y, residual, level), residual

    def spikes(self, residual: Tensor, level: Tensor | None) -> Tensor | None:
        """Mark the cells that do not count as data, if there can be any."""
        return None

    def deviance(self, Y: Tensor, residual: Tensor, level: Tensor | None) -> Tensor:
        """Return each cell's share of the deviance."""
        return 2 * self.weigh(Y, residual, level)[0]


class Known(Noise):
    """Gaussian noise whose variance is 1 / weight."""

    is_known = True


class Poisson(Noise):
    """Counts. Below a floor the variance is constant, so a fit may pass through 0."""

    is_known = True
    follows_fit = True

    def first_weights(self, Y: Tensor, weights: Tensor, order: Tensor | None) -> Tensor:
        if Y.shape[-2] > 1:
            Y, weights = Y.mean(-2, keepdim=True), weights.amax(-2, keepdim=True)
        if order is not None:
            seen = weights.sign()
            sums, counts = (_window_sums(a, order) for a in (Y * seen, seen))
            Y = sums / counts.clamp(min=1)
        return (Y + 1).reciprocal()

    def level(self, Y: Tensor, residual: Tensor, weights: Tensor) -> Tensor:
        return _FLOOR_SHARE * _mean(Y, weights.sign()).clamp(*_FLOOR_COUNTS)

    def weigh(
        self, Y: Tensor, residual: Tensor, level: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        fitted = Y - residual
        variance = fitted.clamp(min=level)
        weights = variance.reciprocal()
        if variance.is_cpu and variance.equal(fitted):  # A GPU is not asked.
            return _half_deviance(Y, residual, weights), weights
        above = Y - variance
        below = variance.sub_(fitted).mul_(residual + above).mul_(weights)
        return _half_deviance(Y, above, weights).add_(below, alpha=0.5), weights

    def newton(
        self, Y: Tensor, residual: Tensor, level: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Newton's curvature is count / fit. Under Fisher's, 1, small counts swing."""
        assert level is not None
        cost, weights = self.weigh(Y, residual, level)
        shares = (residual * weights).mul_((Y - residual).sub_(level).relu_().sign_())
        curvature = shares.mul_(_NEWTON_SHARE).add_(1)
        return cost, weights.mul_(curvature), residual / curvature

    def deviance(self, Y: Tensor, residual: Tensor, level: Tensor | None) -> Tensor:
        fitted = (Y - residual).clamp(min=0)
        fitted = fitted.clamp(min=level).where(Y > 0, fitted)
        return 2 * _half_deviance(Y, Y - fitted, fitted.reciprocal()).where(
            Y > 0, fitted
        )


class Robust(Noise):
    """Gaussian noise and spikes. The weight is ``1 / (1 + (residual / cutoff)^4)``."""

    follows_fit = True
    n_rounds = 4
    spike_cost = _CUTOFF**2 - 1

    def first_weights(self, Y: Tensor, weights: Tensor, order: Tensor | None) -> Tensor:
        if order is None:
            return torch.ones_like(Y)
        windows = _windows(Y, weights, order)
        bumps = Y - windows.nanmedian(-1).values
        steps = (Y - windows[..., _WINDOW // 2 + 1]).nan_to_num() / 2**0.5
        cutoff = _CUTOFF * _typical_size(Y, steps, weights)
        return self.weigh(Y, bumps.nan_to_num(), cutoff * _leniency(weights))[1]

    def level(self, Y: Tensor, residual: Tensor, weights: Tensor) -> Tensor:
        """Raise the cutoff from the median's, until it takes in the model's misfit."""
        least = deviation = _typical_size(Y, residual, weights)
        leniency = _CUTOFF * _leniency(weights)
        squares = residual.square() * weights
        for _ in range(_SCALE_ROUNDS):
            kept = self.weigh(Y, residual, deviation * leniency)[1] * (weights > 0)
            deviation = _mean(squares, kept).sqrt().maximum(least)
        return deviation * leniency

    def weigh(
        self, Y: Tensor, residual: Tensor, level: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        assert level is not None
        squares = (residual / level).square()
        return squares.atan() * level.square() / 2, (1 + squares.square()).reciprocal()

    def spikes(self, residual: Tensor, level: Tensor | None) -> Tensor:
        assert level is not None
        return residual.abs() >= level

    def deviance(self, Y: Tensor, residual: Tensor, level: Tensor | None) -> Tensor:
        """Leave the spikes out."""
        return residual.square() * self.weigh(Y, residual, level)[1]


NOISES = {
    "constant": Noise(),
    "known": Known(),
    "poisson": Poisson(),
    "robust": Robust(),
}


def order_of(X: Tensor) -> Tensor | None:
    """Return the order of the rows along a curve, if X is one column."""
    return X[:, 0].argsort(stable=True) if X.shape[1] == 1 else None


def _half_deviance(Y: Tensor, excess: Tensor, inverse: Tensor) -> Tensor:
    """Return ``y log(y / m) - y + m``, from y - m and 1 / m."""
    return (excess * inverse).clamp_(min=-1 + 1e-16).log1p_().mul_(Y).sub_(excess)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    totals = (values * weights).sum(-1, keepdim=True)
    return (totals / weights.sum(-1, keepdim=True)).nan_to_num()


def _leniency(weights: Tensor) -> Tensor:
    """Return each cell's deviation, for 1 at a weight of 1."""
    return weights.rsqrt().nan_to_num(posinf=1.0)


def _typical_size(Y: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """Return the deviation of weighted values by their median, and never 0."""
    sizes = (values.abs() * weights.sqrt()).where(weights > 0, torch.nan)
    median = sizes.nanmedian(-1, keepdim=True).values.nan_to_num()
    least = _LEAST_NOISE * _mean(Y.square() * weights, weights > 0).sqrt()
    return (_MEDIAN_TO_DEVIATION * median).maximum(least).clamp(min=1e-100)


def _window_sums(values: Tensor, order: Tensor) -> Tensor:
    """Sum each cell and its neighbours in x."""
    half, is_sorted = _WINDOW // 2, bool((order[1:] > order[:-1]).all())
    values = values if is_sorted else values.index_select(-1, order)
    totals = pad(values, (half + 1, half)).cumsum(-1)
    sums = totals[..., _WINDOW:] - totals[..., :-_WINDOW]
    return sums if is_sorted else sums.index_select(-1, order.argsort())


def _windows(Y: Tensor, weights: Tensor, order: Tensor) -> Tensor:
    """Return each cell with its neighbours in x on a new axis; NaN for those unseen."""
    reach = torch.arange(_WINDOW, device=order.device) - _WINDOW // 2
    last = len(order) - 1  # the ends are mirrors
    places = (last - (last - (order.argsort()[:, None] + reach).abs()).abs()).clamp(
        min=0
    )
    return Y.where(weights > 0, torch.nan)[..., order[places]]
