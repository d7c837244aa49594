"""The hook that draws a test's predictions."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from mmtrain.engine import ranks
from mmtrain.plots.predictions import draw_confusion, draw_parity, draw_roc

MOST_TASKS = {"regression": 12, "binary": 30}
MOST_SAMPLES = 200_000


class PredictionPicture(Callback):
    """Draws `parity.png`, `roc.png` or `confusion.png`, by the trainer's `task`, over all ranks."""

    def on_test_start(self, trainer: Trainer, module: Any) -> None:
        self._pairs: Counter[tuple[int, int]] = Counter()
        self._batches: list[np.ndarray] = []  # each (2, samples, tasks): predictions and targets
        self._samples = self._tasks = 0

    def on_test_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *args: Any) -> None:
        if not module.has_evaluator:
            outputs = module.evaluate_batch(batch)  # the step gave only its loss
        match outputs:  # a subclass may feed its metrics with something else
            case (Tensor() as predictions, Tensor() as targets) if predictions.ndim and predictions.numel():
                if module.task == "multiclass":
                    self._count(predictions, targets)
                elif predictions.shape == targets.shape:
                    self._keep(predictions, targets, MOST_TASKS[module.task])

    def on_test_end(self, trainer: Trainer, module: Any) -> None:
        pairs, batches, samples, tasks = zip(
            *ranks.gather_objects((self._pairs, self._batches, self._samples, self._tasks)), strict=True
        )
        self._batches = []
        if not trainer.is_global_zero or not hasattr(trainer, "run"):
            return
        if module.task == "multiclass":
            classes = module.data_info.get("classes") or []
            draw_confusion(sum(pairs, Counter()), classes, module.run_dir / "confusion.png")
        elif kept := [batch for own in batches for batch in own]:
            predictions, targets = np.concatenate(kept, axis=1)
            rows, columns = predictions.shape
            names = module.data_info.get("target_names") or []
            if len(names) != max(tasks):
                names = [f"target {index}" for index in range(columns)] if columns > 1 else ["target"]
            title = f"{_part(rows, sum(samples))} test samples" + f", {_part(columns, max(tasks))} tasks" * (
                columns > 1
            )
            draw, name = (draw_roc, "roc.png") if module.task == "binary" else (draw_parity, "parity.png")
            draw(predictions, targets, names[:columns], module.run_dir / name, title)

    def _count(self, probabilities: Tensor, labels: Tensor) -> None:
        """`probabilities` is `(samples, classes, ...)`. A label is a class, -1 for a gap, or weights."""
        if probabilities.ndim < 2:
            return
        if labels.shape == probabilities.shape:
            labels = torch.where(labels.isnan().any(1), -1, labels.argmax(1))
        predicted, classes = probabilities.argmax(1), probabilities.shape[1]
        if predicted.shape == labels.shape:
            codes, counts = (labels.long() * classes + predicted)[labels >= 0].unique(return_counts=True)
            self._pairs.update(
                {divmod(code, classes): n for code, n in zip(codes.tolist(), counts.tolist(), strict=True)}
            )

    def _keep(self, predictions: Tensor, targets: Tensor, most_tasks: int) -> None:
        """Both are `(samples, tasks)`. The values of any other shape count as samples of one task."""
        self._tasks = predictions.shape[1] if predictions.ndim == 2 else 1
        both = [part.detach().reshape(-1, self._tasks) for part in (predictions, targets)]
        if (room := MOST_SAMPLES // ranks.world_size() - self._samples) > 0:
            self._batches.append(np.stack([part[:room, :most_tasks].cpu().double().numpy() for part in both]))
        self._samples += len(both[0])


def _part(shown: int, total: int) -> str:
    return f"{total:,}" if shown == total else f"the first {shown:,} of {total:,}"
