"""The terms of the loss. z holds features, p prototypes and q soft assignments."""

import math

import torch
from torch import Tensor, nn

_TINY = 1e-12  # keeps a division or a logarithm finite at 0
# Smaller assignments change nothing, and subnormal floats are slow on a CPU.
_MIN_LOG_Q = -30


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return |a_i - b_j|^2 for all pairs. Centre both first, to limit rounding."""
    norms = a.square().sum(dim=1, keepdim=True) + b.square().sum(dim=1)
    return torch.addmm(norms, a, b.T, alpha=-2).clamp_min(0)


def standardised(z: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Move and scale z and p together, so that z has mean 0 and total variance 1."""
    centre = z.mean(dim=0)
    z = z - centre
    factor = (z.square().sum(dim=1).mean() + _TINY).rsqrt()
    return z * factor, (p - centre) * factor


def soft_quantization(distances: Tensor, q: Tensor) -> Tensor:
    """L_q = mean_n sum_j q_nj |z_n - p_j|^2."""
    return (q * distances).sum(dim=1).mean()


def reconstruction(z: Tensor, p: Tensor, q: Tensor) -> Tensor:
    """L_OLS = mean_n |z_n - sum_j q_nj p_j|^2."""
    return (z - q @ p).square().sum(dim=1).mean()


def prototype_variance(p: Tensor, q: Tensor) -> Tensor:
    """V = mean_n sum_j q_nj |p_j - sum_l q_nl p_l|^2."""
    return soft_quantization(squared_distances(q @ p, p), q)


def imbalance(q: Tensor) -> Tensor:
    """KL(mean_n q_n || uniform)."""
    use = q.mean(dim=0)
    return (use * (use * len(use) + _TINY).log()).sum()


def mean_separation(p: Tensor) -> Tensor:
    """The mean of |p_i - p_j|^2 over pairs of different prototypes."""
    return 2 * (p - p.mean(dim=0)).square().sum() / max(len(p) - 1, 1)


def attraction(a: Tensor, b: Tensor) -> Tensor:
    """mean_i 2 log(1 + |a_i - b_i|^2 / 2), over pairs of neighbours."""
    return 2 * ((a - b).square().sum(dim=1) / 2).log1p().mean()


def repulsion(a: Tensor, b: Tensor) -> Tensor:
    """mean_ij log(1 + 1 / (1 + |a_i - b_j|^2)), over all pairs."""
    return (1 + (1 + squared_distances(a, b)).reciprocal()).log().mean()


def contrast(z: Tensor, temperature: float) -> Tensor:
    """The cross-entropy of finding each row's partner, half a batch away, by angle."""
    z = nn.functional.normalize(z, dim=1)
    itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
    logits = (z @ z.T / temperature).masked_fill(itself, -torch.inf)
    partners = torch.arange(len(z), device=z.device).roll(len(z) // 2)
    return nn.functional.cross_entropy(logits, partners)


class DDCLLoss(nn.Module):
    """The loss of deep dual competitive learning.

    With ``q_nj = softmax_j(-|z_n - p_j|^2 / T)``, it is::

        quantization * mean_n sum_j q_nj |z_n - p_j|^2
        + balance * KL(mean_n q_n || uniform)
        - entropy * mean_n H(q_n)
        - separation * mean_(i != j) |p_i - p_j|^2
        + quadratic * mean_j |p_j|^2

    Parameters
    ----------
    objective : {"soft", "ols"}, default="soft"
        The first term: L_q as above, or ``L_OLS = mean_n |z_n - sum_j q_nj p_j|^2``.
    quantization : float, default=1.0
        The weight of the first term.
    balance : float, default=0.1
        The weight of the term that evens out the use of the clusters.
    entropy : float, default=0.01
        The weight of the term that keeps assignments soft.
    separation : float, default=0.01
        The weight of the term that moves prototypes apart.
    quadratic : float, default=0.01
        The weight of the penalty on the size of the prototypes.
    normalize : bool, default=True
        Whether to centre features and prototypes on the batch's mean and divide them
        by its overall deviation. Without that, as published, an encoder can lower the
        loss by shrinking its output to a point.

    Examples
    --------
    >>> import torch
    >>> from sklearn_rep.ddcl import DDCLLoss, DualCompetitiveLayer
    >>> features = torch.tensor([[0.0], [10.0], [1.0], [11.0]], requires_grad=True)
    >>> layer = DualCompetitiveLayer(n_rows=4, n_prototypes=2)
    >>> terms = DDCLLoss()(features, layer(features), temperature=2.0)
    >>> terms["loss"].backward()
    >>> torch.allclose(terms["L_q"], terms["L_OLS"] + terms["V"])
    True
    """

    def __init__(
        self,
        objective: str = "soft",
        *,
        quantization: float = 1.0,
        balance: float = 0.1,
        entropy: float = 0.01,
        separation: float = 0.01,
        quadratic: float = 0.01,
        normalize: bool = True,
    ) -> None:
        super().__init__()
        if objective not in ("soft", "ols"):
            raise ValueError(f"objective must be 'soft' or 'ols'; got {objective!r}.")
        self.objective = objective
        self.quantization = quantization
        self.balance = balance
        self.entropy = entropy
        self.separation = separation
        self.quadratic = quadratic
        self.normalize = normalize

    def forward(
        self, features: Tensor, prototypes: Tensor, temperature: float
    ) -> dict[str, Tensor]:
        """Return the loss and its terms.

        Parameters
        ----------
        features : torch.Tensor of shape (n_samples, n_components)
            The encoder's output for a batch.
        prototypes : torch.Tensor of shape (n_prototypes, n_components)
            The output of the dual layer.
        temperature : float
            T, which is in units of the batch's variance if `normalize`.

        Returns
        -------
        terms : dict of str to torch.Tensor
            The scalar "loss"; its unweighted terms "L_q", "L_OLS", "balance",
            "entropy", "separation" and "quadratic"; "V", which is L_q - L_OLS; and
            "concentration", ``mean_n |q_n|^2``, which is 1 for hard assignments.
        """
        if not 0 < temperature < math.inf:
            raise ValueError(f"temperature must be positive; got {temperature}.")
        z = features
        p = prototypes
        if self.normalize:
            z, p = standardised(z, p)
        distances = squared_distances(z, p)
        log_q = (distances / -temperature).log_softmax(dim=1)
        return self._terms(z, p, distances, log_q)

    def _terms(
        self, z: Tensor, p: Tensor, distances: Tensor, log_q: Tensor
    ) -> dict[str, Tensor]:
        q = log_q.clamp_min(_MIN_LOG_Q).exp()
        terms = {
            "L_q": soft_quantization(distances, q),
            "L_OLS": reconstruction(z, p, q),
            "V": prototype_variance(p, q),
            "balance": imbalance(q),
            "entropy": -(q * log_q).sum(dim=1).mean(),
            "separation": mean_separation(p),
            "quadratic": p.square().sum(dim=1).mean(),
            "concentration": q.square().sum(dim=1).mean(),
        }
        loss = (
            self.quantization * terms["L_q" if self.objective == "soft" else "L_OLS"]
            + self.balance * terms["balance"]
            - self.entropy * terms["entropy"]
            - self.separation * terms["separation"]
            + self.quadratic * terms["quadratic"]
        )
        return {"loss": loss, **terms}
