"""What differs between ranks at a checkpoint: the random generators, and gradients not yet applied."""

from typing import TYPE_CHECKING, Any

from mmtrain import rng
from mmtrain.engine import ranks

if TYPE_CHECKING:
    from mmtrain.engine.engine import Engine


class RankState:
    """Holds a checkpoint's states from its loading until the loop is about to take its first step."""

    def __init__(self) -> None:
        self.waiting: list[dict[str, Any]] = []

    @staticmethod
    def gather(trainer: "Engine") -> list[dict[str, Any]]:
        gradients = {}
        if trainer.step % trainer.accumulate_grad_batches and trainer.step != trainer.total_steps:
            parameters = trainer.lightning_module.named_parameters()
            gradients = {name: p.grad.cpu() for name, p in parameters if p.grad is not None}
        return ranks.gather_objects({"rng": rng.get_state(trainer.strategy.root_device), "gradients": gradients})

    def restore(self, trainer: "Engine") -> None:
        if not self.waiting:
            return
        # Only a federation may resume on another number of ranks, and it seeds each client itself.
        state = self.waiting[ranks.rank() % len(self.waiting)]
        self.waiting = []
        rng.set_state(state["rng"], trainer.strategy.root_device)
        for name, parameter in trainer.lightning_module.named_parameters():
            if name in state["gradients"]:
                parameter.grad = state["gradients"][name].to(parameter.device)
