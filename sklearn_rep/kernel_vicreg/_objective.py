"""One training step: two views through the encoder, the projector and the loss."""

from torch import Tensor, nn

from .. import _core
from ._loss import KernelVICRegLoss


class TwoViews(_core.Objective):
    """The loss between the projections of the two halves of a batch."""

    features: _core.CachingEncoder

    def __init__(
        self,
        views: _core.Views,
        encoder: nn.Module,
        projector: nn.Sequential,
        loss: KernelVICRegLoss,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.features = _core.CachingEncoder(
            encoder, views, len(views.rows), may_cache=not views.are_random
        )
        self.projector = projector
        self.loss = loss

    def forward(self, pairs: Tensor) -> dict[str, Tensor]:
        features = self.features(pairs)
        # Any columns beyond the projector's width are inputs that were passed on.
        projections = self.projector(features[:, : self.projector[0].in_features])
        half = len(pairs) // 2
        return self.loss.terms(projections[:half], projections[half:])
