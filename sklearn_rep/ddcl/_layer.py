"""The dual competitive layer."""

from typing import Self

import torch
from torch import Tensor, nn

# The logit by which a cluster's own rows start ahead of all others together.
_HEAD_START = 5.0


class DualCompetitiveLayer(nn.Module):
    """Prototypes as the output of a linear layer on transposed features, P = W^T F.

    The layer has one weight for each row of F and each prototype, so it must be given
    the same rows, in the same order, at every call: the whole data set, or a fixed
    set of anchor rows. Gradients reach both W and the features.

    Parameters
    ----------
    n_rows : int
        The number of rows of F.
    n_prototypes : int
        The number of prototypes.
    convex : bool, default=True
        Whether W is the softmax of ``weight`` over the rows, which keeps the
        prototypes in the rows' convex hull. If False, W is ``weight`` itself, as
        published.

    Attributes
    ----------
    weight : torch.nn.Parameter of shape (n_rows, n_prototypes)
        At first, row i belongs to prototype ``i % n_prototypes``, and each prototype
        is about the mean of its rows. No random numbers are drawn.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.ddcl import DualCompetitiveLayer
    >>> features = torch.tensor([[0.0], [2.0], [10.0], [12.0]])
    >>> layer = DualCompetitiveLayer(4, 2, convex=False)
    >>> layer.start_from(torch.tensor([0, 0, 1, 1]))(features).tolist()
    [[1.0], [11.0]]
    """

    def __init__(self, n_rows: int, n_prototypes: int, *, convex: bool = True) -> None:
        super().__init__()
        if min(n_rows, n_prototypes) < 1:
            raise ValueError(
                "n_rows and n_prototypes must be at least 1; "
                f"got {n_rows} and {n_prototypes}."
            )
        self.convex = convex
        self.weight = nn.Parameter(torch.empty(n_rows, n_prototypes))
        self.start_from(torch.arange(n_rows) % n_prototypes)

    @torch.no_grad()
    def start_from(self, labels: Tensor) -> Self:
        """Put each prototype at the mean of the rows with its label.

        A convex layer leaves under 1% of the weight on the other rows, so that they
        still get a gradient. A prototype without rows goes to the mean of all.

        Parameters
        ----------
        labels : torch.Tensor of shape (n_rows,)
            An integer in [0, n_prototypes) for each row, such as from k-means.

        Returns
        -------
        layer : DualCompetitiveLayer
            This layer.
        """
        n_rows, n_prototypes = self.weight.shape
        if (
            labels.shape != (n_rows,)
            or labels.min() < 0
            or labels.max() >= n_prototypes
        ):
            raise ValueError(
                f"labels must be {n_rows} integers in [0, {n_prototypes})."
            )
        member = nn.functional.one_hot(labels.long(), n_prototypes).to(self.weight)
        member = member + (member.sum(dim=0) == 0)
        means = member / member.sum(dim=0)
        leak = torch.e**-_HEAD_START / n_rows
        self.weight.copy_((means + leak).log() if self.convex else means)
        return self

    def forward(self, features: Tensor) -> Tensor:
        """Return the prototypes.

        Parameters
        ----------
        features : torch.Tensor of shape (n_rows, n_components)
            The features of the layer's rows.

        Returns
        -------
        prototypes : torch.Tensor of shape (n_prototypes, n_components)
            Linear combinations of the rows of `features`.
        """
        if features.ndim != 2 or len(features) != len(self.weight):
            raise ValueError(
                f"features must be a matrix with the layer's {len(self.weight)} rows; "
                f"got shape {tuple(features.shape)}."
            )
        mixing = self.weight.softmax(dim=0) if self.convex else self.weight
        return mixing.T @ features
