"""The step contract of an attack, for training and for evaluation."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import Callback
from torch import Tensor, nn

from mmtrain.console import logger
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.errors import ConfigError, at_key
from mmtrain.limits import require_count
from mmtrain.plugins.attack.checks import check_images
from mmtrain.plugins.attack.outputs import AttackOutputs, as_outputs, succeeds
from mmtrain.plugins.attack.picture import PictureHook
from mmtrain.plugins.attack.quadattack import QuadAttack
from mmtrain.plugins.attack.results import ResultsHook
from mmtrain.registry import LOSSES, TRAINERS


@TRAINERS.register_module()
class AttackTrainer(BaseTrainer):
    """A batch is `(samples, labels, attack_targets, sample_ids)`, as from `AttackDataset`.

        outputs = model(samples, attack_targets)                          # training
        loss(outputs, attack_targets, labels)

        outputs, perturbations = model(samples, attack_targets, labels)   # evaluation
        metric.update(outputs, attack_targets, labels, perturbations)

    With several target seeds, the model is called once for each.

    Args:
        loss: A LOSSES config, for training only. `QuadAttack` has its own.
        overfit: Keep the model in eval mode while it trains.
        pictures: How many samples `attack.png` shows.
        save_results: In a test, write each sample's result under `results/` in the run folder.
    """

    def __init__(
        self,
        model: nn.Module,
        loss: Mapping[str, Any] | None = None,
        overfit: bool = False,
        pictures: int = 4,
        save_results: bool = False,
    ) -> None:
        super().__init__(model, overfit=overfit)
        with at_key("loss"):
            if loss is not None and isinstance(model, QuadAttack):
                raise ConfigError("This loss is for training. To change QuadAttack's, set model.loss.")
            self.loss = None if loss is None else LOSSES.build(loss)
        self.pictures, self.save_results = require_count("pictures", pictures, least=0), save_results
        self._successes = self._attempts = 0

    def compute_losses(self, batch: Sequence[Any]) -> dict[str, Tensor]:
        samples, labels, attack_targets, _ = _unpack(batch)
        values, successes = [], []
        for targets in _by_seed(attack_targets):
            outputs = self.model(samples, targets)
            if self.loss is None:
                raise ConfigError('To train, AttackTrainer needs a loss, such as loss=dict(type="TopKCWLoss").')
            values.append(self.loss(outputs, targets, labels).mean())
            if isinstance(outputs, AttackOutputs | Tensor):
                successes.append(succeeds(as_outputs(outputs).logits.detach(), targets))
        if successes:
            self.log("asr", torch.cat(successes).float().mean())
        return {"attack_loss": torch.stack(values).mean()}

    def evaluate_batch(self, batch: Sequence[Any]) -> tuple[Any, Tensor, Tensor, Tensor]:
        samples, labels, attack_targets, sample_ids = _unpack(batch)
        if self.rehearsal and isinstance(self.model, QuadAttack):
            self.model.steps = self.model.rounds = 1  # a rehearsal runs on a copy
        runs = [self.model(samples, targets, labels) for targets in _by_seed(attack_targets)]
        outputs, perturbations = runs[0] if attack_targets.ndim == 2 else map(_stack, zip(*runs, strict=True))
        if isinstance(outputs, AttackOutputs | Tensor) and not self.rehearsal:
            self._report(as_outputs(outputs), attack_targets, sample_ids)
        return outputs, attack_targets, labels, perturbations

    def predict_step(self, batch: Any) -> Any:
        raise ConfigError("An attack has no predictions. Run mmtrain test with trainer.save_results=True.")

    def on_validation_start(self) -> None:
        self._successes = self._attempts = 0

    def on_test_start(self) -> None:
        self._successes = self._attempts = 0

    def default_hooks(self) -> list[Callback]:
        return [PictureHook(self.pictures), *([ResultsHook()] if self.save_results else [])]

    def _report(self, outputs: AttackOutputs, targets: Tensor, sample_ids: Sequence[Any]) -> None:
        success = succeeds(outputs.logits, targets)
        self._successes += int(success.sum())
        self._attempts += success.numel()
        self.progress_note = f"asr {self._successes / self._attempts:.3f}"
        if outputs.feasible is not None and not outputs.feasible.all():
            feasible = outputs.feasible.view(len(targets), -1).all(1)
            ids = [str(int(sample_id)) for sample_id, ok in zip(sample_ids, feasible, strict=True) if not ok]
            logger.warning(f"The classifier's head cannot give the order asked of samples {', '.join(ids)}.")


def _unpack(batch: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(batch, list | tuple) or len(batch) != 4:
        raise ConfigError(
            "AttackTrainer needs items (sample, label, attack_targets, sample_id). "
            'Wrap the data set in dict(type="AttackDataset", dataset=..., k=...).'
        )
    check_images(batch[0])
    return batch


def _by_seed(targets: Tensor) -> Sequence[Tensor]:
    return [targets] if targets.ndim == 2 else targets.unbind(1)


def _stack(parts: Sequence[Any]) -> Any:
    """Join the results of the seeds on axis 1."""
    if isinstance(parts[0], AttackOutputs):
        return AttackOutputs(*map(_stack, zip(*parts, strict=True)))
    return None if parts[0] is None else torch.stack(list(parts), 1)
