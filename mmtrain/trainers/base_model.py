"""The trainer for mmengine's `BaseModel`, and so for the models of the OpenMMLab packages."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from mmengine.dataset import pseudo_collate
from mmengine.logging import MessageHub
from mmengine.model import BaseModel
from mmengine.structures import BaseDataElement
from torch import Tensor

from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine
from mmtrain.errors import ConfigError, Mistake
from mmtrain.registry import TRAINERS


@TRAINERS.register_module()
class BaseModelTrainer(BaseTrainer):
    """Runs an mmengine `BaseModel` as mmengine's Runner does. It is the default trainer for one.

    A batch goes through the model's `data_preprocessor`, then `forward(mode="loss")` and `parse_losses`,
    or through its `val_step` or `test_step`. Each metric gets the outputs and the batch.
    """

    default_collate: ClassVar[Callable[[list[Any]], Any]] = staticmethod(pseudo_collate)
    model: BaseModel

    def __init__(self, model: BaseModel, overfit: bool = False) -> None:
        if mistakes := model_mistakes(type(model)):
            raise ConfigError(*(mistake.message for mistake in mistakes))
        super().__init__(model, overfit)

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        model = self._placed_model()
        self._publish_progress()
        outputs = model._run_forward(model.data_preprocessor(batch, True), mode="loss")
        if not isinstance(outputs, dict):
            raise ConfigError(f"{type(model).__name__}.forward must return a dict of losses when mode='loss'.")
        loss, values = model.parse_losses(outputs)
        if not isinstance(loss, Tensor):
            raise ConfigError(f"The model returned {list(outputs)}, and none of them has 'loss' in its name.")
        for name, value in values.items():
            self.log(name, value)
        return {"loss": loss}

    def evaluate_batch(self, batch: Any) -> tuple[Any, Any]:
        model = self._placed_model()
        testing = self._trainer is not None and self._trainer.testing
        return (model.test_step if testing else model.val_step)(batch), batch

    def predict_step(self, batch: Any) -> Any:
        """The outputs of `test_step`. Data samples give their `pred_score`, stacked to `(N, classes)`."""
        outputs = self._placed_model().test_step(batch)
        if isinstance(outputs, list) and all(_has_score(sample) for sample in outputs):
            return torch.stack([sample.pred_score for sample in outputs])
        return outputs

    def _publish_progress(self) -> None:
        """Some models read how far the run is from mmengine's message hub, as for a momentum schedule."""
        if isinstance(trainer := self._trainer, Engine):
            max_epochs = trainer.schedule.length if trainer.schedule.by_epoch else 1
            info = dict(epoch=self.current_epoch, max_epochs=max_epochs, max_iters=trainer.total_steps)
            MessageHub.get_current_instance().update_info_dict(info | {"iter": max(trainer.step - 1, 0)})

    def _placed_model(self) -> BaseModel:
        # Moving this module moves the model's tensors, but only the model's own `to` tells its preprocessor.
        if getattr(self.model.data_preprocessor, "device", self.device) != self.device:
            self.model.to(self.device)
        return self.model


def model_mistakes(kind: Any) -> list[Mistake]:
    """Why a model of this class cannot be trained here."""
    if not issubclass(kind, BaseModel):
        return [Mistake(f"{kind.__name__} is no mmengine BaseModel. Choose another trainer.", "trainer.type")]
    if kind.train_step is not BaseModel.train_step:
        message = (
            f"{kind.__name__} has a train_step of its own, which is not supported: Lightning steps the "
            "optimizer. Move its losses into a trainer's compute_losses."
        )
        return [Mistake(message, "model.type")]
    return []


def _has_score(sample: Any) -> bool:
    return isinstance(sample, BaseDataElement) and "pred_score" in sample
