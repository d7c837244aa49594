"""The trainers of the FLIT family. They differ only in the loss that weights their samples."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import torch
from torch import Tensor, nn

from mmtrain.arguments import argument_mistakes
from mmtrain.errors import ConfigError, Mistake, at_key, suggest
from mmtrain.limits import require_number
from mmtrain.plugins.flit.global_model import GlobalModel
from mmtrain.plugins.flit.losses import FedFocalLoss, FedVATLoss, FLITLoss, FLITPlusLoss
from mmtrain.plugins.flit.vat import adversarial_outputs, divergence
from mmtrain.registry import LOSSES, TRAINERS
from mmtrain.trainers.supervised import SupervisedTrainer


@TRAINERS.register_module()
class FedFocalTrainer(SupervisedTrainer):
    """Supervised training under `FedFocalLoss`. It takes the arguments of `SupervisedTrainer` too.

    Args:
        loss: The task loss. It must give one value for each sample.
        reweight: Arguments of the method's loss, such as `gamma`.
        plain_rounds: So many first rounds use the task loss alone, as the global model knows nothing yet.
    """

    method: ClassVar[type[FedFocalLoss]] = FedFocalLoss

    def __init__(
        self,
        model: nn.Module,
        loss: Annotated[Any, LOSSES],
        reweight: Mapping[str, Any] | None = None,
        plain_rounds: int = 1,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, loss, **kwargs)
        with at_key("reweight"):
            self.reweight: FedFocalLoss = LOSSES.build({"type": self.method, **(reweight or {})})
        self.plain_rounds = require_number("plain_rounds", plain_rounds, whole=True, at_least=0)
        self.global_model: GlobalModel | None = None
        self._plain = False

    @classmethod
    def check_arguments(cls, args: Mapping[str, Any]) -> list[Mistake]:
        """Misspelt keys of `reweight`, for `mmtrain check`."""
        reweight = args.get("reweight")
        if not isinstance(reweight, Mapping) or "type" in reweight:
            return []
        return [Mistake(m.message, f"reweight.{m.key}") for m in argument_mistakes(cls.method, reweight)]

    def on_local_start(self, round: int, client: int) -> None:
        self.reweight.reset()
        # A rehearsal tries the whole method, so that no mistake waits for the second round.
        self._plain = round < self.plain_rounds and not self.rehearsal
        self.global_model = GlobalModel(self.model) if self.reweight.uses_global and not self._plain else None

    def on_local_end(self) -> None:
        self.global_model = None

    def compute_losses(self, batch: Any) -> Mapping[str, Tensor]:
        if not self.training:
            return super().compute_losses(batch)
        inputs, targets = batch[:2]
        if self._plain:
            losses, mask = self.sample_losses(self.model(inputs), targets)
        else:
            scores, mask = self._score(self.model, inputs, targets)
            losses = scores["loss"]
        task_loss = losses.sum() / mask.sum().clamp(min=1)
        self.log("task_loss", task_loss)
        if self._plain:
            return {"loss": task_loss}
        if "vat" in scores:
            self.log("vat", (scores["vat"] * mask).sum() / mask.sum().clamp(min=1))
        if self.reweight.uses_global:
            # Outside `on_local_start` and `on_local_end`, the model as it stands is the global one.
            global_model = self.global_model or GlobalModel(self.model)
            of_global = global_model.scores(self._stacked_scores, batch, self.sample_ids, self.local_samples)
            scores |= {f"global_{name}": values for name, values in zip(scores, of_global.unbind(1), strict=True)}
        return {"loss": self.reweight(**scores, mask=mask)}

    def _score(self, model: nn.Module, inputs: Any, targets: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """What the method's loss needs from one model, and the mask. Each is `(N, T)`."""
        losses, mask = self.sample_losses(model(inputs), targets)
        return {"loss": losses}, mask

    def _stacked_scores(self, model: nn.Module, batch: Any) -> Tensor:
        return torch.stack(list(self._score(model, *batch[:2])[0].values()), dim=1)


@TRAINERS.register_module()
class FLITTrainer(FedFocalTrainer):
    """Supervised training under `FLITLoss`, with the arguments of `FedFocalTrainer`."""

    method = FLITLoss


@TRAINERS.register_module()
class FedVATTrainer(FedFocalTrainer):
    """Supervised training under `FedVATLoss`. It takes the arguments of `FedFocalTrainer` too.

    Args:
        vat_eps: ε, the length of the adversarial change to each sample, or to each atom of a graph.
        vat_layer: Change the output of this submodule, such as MPNN's "embed", in place of the input.
    """

    method = FedVATLoss

    def __init__(
        self,
        model: nn.Module,
        loss: Annotated[Any, LOSSES],
        vat_eps: float = 2.5,
        vat_layer: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, loss, **kwargs)
        layers = [name for name, _ in model.named_modules() if name]
        if vat_layer is not None and vat_layer not in layers:
            message = f"The model has no submodule {vat_layer!r}.{suggest(vat_layer, layers)}"
            raise ConfigError(Mistake(message, "vat_layer"))
        self.vat_eps = require_number("vat_eps", vat_eps, at_least=0)
        self.vat_layer = vat_layer

    def _score(self, model: nn.Module, inputs: Any, targets: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        outputs, moved = adversarial_outputs(model, inputs, self.task, self.vat_eps, self.vat_layer)
        losses, mask = self.sample_losses(outputs, targets)
        vat = divergence(outputs.detach(), moved, self.task)
        if vat.shape != losses.shape:  # a loss that gives one value for all of a sample's tasks
            vat = vat.mean(dim=1, keepdim=True).expand_as(losses)
        return {"loss": losses, "vat": vat}, mask


@TRAINERS.register_module()
class FLITPlusTrainer(FedVATTrainer):
    """Supervised training under `FLITPlusLoss`, with the arguments of `FedVATTrainer`."""

    method = FLITPlusLoss
