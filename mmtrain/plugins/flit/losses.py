"""Four losses, one formula. With ℓ the task loss, v the VAT discrepancy and ᴳ for the global model's:

            difficulty φ                              objective t
FedFocal    ℓ                                         ℓ
FLIT        ℓ + [ℓ − ℓᴳ]₊                             ℓ
FedVAT      ℓ + λ·v                                   ℓ + ρ·v
FLIT+       ℓ + [ℓ − ℓᴳ]₊ + λ·(v + [v − vᴳ]₊)         ℓ + ρ·v

L = mean((1 − exp(−φ / (m + δ)) + δ)^γ · t),   where m is each task's running mean of φ
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from mmtrain.errors import ConfigError
from mmtrain.limits import require_number
from mmtrain.registry import LOSSES

DELTA = 1e-7


@LOSSES.register_module()
class FedFocalLoss(nn.Module):
    """Weights each sample by its own loss.

    Args:
        gamma: γ, how sharply easy samples are weighted down. 0 weights all alike.
        ema: β, the share of the running mean m that a batch leaves in place.
    """

    uses_global: ClassVar[bool] = False
    uses_vat: ClassVar[bool] = False
    vat_difficulty: float
    vat_weight: float

    def __init__(self, gamma: float = 0.5, ema: float = 0.8) -> None:
        super().__init__()
        self.gamma = require_number("gamma", gamma, at_least=0)
        self.ema = require_number("ema", ema, at_least=0, at_most=1)
        self.running_mean: Tensor | None = None  # (T,), with NaN for a task that has had no label yet

    def reset(self) -> None:
        """Forget m, as each client does at the start of a round."""
        self.running_mean = None

    def forward(
        self,
        loss: Tensor,
        *,
        global_loss: Tensor | None = None,
        vat: Tensor | None = None,
        global_vat: Tensor | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        """The scalar L. Each argument is `(N, T)` or `(N,)`. `mask` is False where a label is missing."""
        if loss.ndim not in (1, 2):
            raise ConfigError(
                f"{type(self).__name__} weights each sample, so it needs per-sample losses (N,) or (N, T), "
                f"but got the shape {tuple(loss.shape)}. Compute the task loss with reduction='none'."
            )
        known = torch.ones_like(loss) if mask is None else mask
        known = known.bool().reshape(len(loss), -1)

        def table(name: str, values: Tensor | None) -> Tensor:
            if values is None or values.shape != loss.shape:
                raise ConfigError(f"{type(self).__name__} needs {name}, in the shape {tuple(loss.shape)} of loss.")
            # δ is lost in half precision, and a gap may hold NaN.
            values = values.to(torch.promote_types(values.dtype, torch.float32))
            return values.reshape(known.shape).where(known, 0)

        def with_excess(own: Tensor, name: str, of_global: Tensor | None) -> Tensor:
            return own + (own - table(name, of_global).detach()).relu() if self.uses_global else own

        objective = table("loss", loss)
        difficulty = with_excess(objective, "global_loss", global_loss)
        if self.uses_vat:
            vat = table("vat", vat)
            difficulty = difficulty + self.vat_difficulty * with_excess(vat, "global_vat", global_vat)
            objective = objective + self.vat_weight * vat
        difficulty = difficulty.clamp(min=0)  # a log-likelihood can be negative
        mean = self._update_mean(difficulty.detach(), known)
        weight = (DELTA - torch.expm1(-difficulty / (mean + DELTA))) ** self.gamma
        return (weight * objective).sum() / known.sum().clamp(min=1)

    def _update_mean(self, difficulty: Tensor, known: Tensor) -> Tensor:
        """m `(T,)` after this batch. A task with no label in it keeps its m."""
        mean = difficulty.sum(dim=0) / known.sum(dim=0)
        if self.running_mean is not None:
            old = self.running_mean.to(mean)
            mean = (self.ema * old + (1 - self.ema) * mean).where(~old.isnan(), mean).where(~mean.isnan(), old)
        self.running_mean = mean
        return mean.nan_to_num(nan=1.0)

    # m has no shape until the first batch, so it is no buffer. A run resumed in mid-epoch needs it.
    def get_extra_state(self) -> Tensor:
        return torch.empty(0) if self.running_mean is None else self.running_mean

    def set_extra_state(self, state: Tensor) -> None:
        self.running_mean = state if len(state) else None


@LOSSES.register_module()
class FLITLoss(FedFocalLoss):
    """Weights up, beyond `FedFocalLoss`, the samples on which the global model does better."""

    uses_global = True


@LOSSES.register_module()
class FedVATLoss(FedFocalLoss):
    """Adds to `FedFocalLoss` how far a small adversarial change of the input moves each prediction.

    Args:
        vat_difficulty: λ, the weight of that discrepancy in a sample's difficulty.
        vat_weight: ρ, its weight in the objective.
    """

    uses_vat = True

    def __init__(
        self, gamma: float = 0.5, ema: float = 0.8, vat_difficulty: float = 0.5, vat_weight: float = 1.0
    ) -> None:
        super().__init__(gamma, ema)
        self.vat_difficulty = require_number("vat_difficulty", vat_difficulty, at_least=0)
        self.vat_weight = require_number("vat_weight", vat_weight, at_least=0)


@LOSSES.register_module()
class FLITPlusLoss(FedVATLoss):
    """`FedVATLoss`, with both the loss and the discrepancy compared with the global model's."""

    uses_global = True
