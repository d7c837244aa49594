"""`federation.holdout`: each client keeps back some of its rows, and scores the global model on them."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback
from torch.utils.data import Subset

from mmtrain.data.splits import RandomSplit
from mmtrain.engine.evaluation import Evaluator
from mmtrain.errors import ConfigError, Mistake
from mmtrain.federation.batches import ClientLoader
from mmtrain.federation.client import LocalSettings, run_batch
from mmtrain.federation.pooling import Report, pooled_scores, sums_of
from mmtrain.rng import derive_seed, seeded

if TYPE_CHECKING:
    from mmtrain.engine.base_trainer import BaseTrainer
    from mmtrain.federation.server import Federation


def hold_out(dataset: Any, share: float, seed: int, client: int) -> tuple[Any, Any]:
    """A client's rows to train on, and those that it keeps back: None, if it has only one."""
    if not share or len(dataset) < 2:
        return dataset, None
    train, held, _ = RandomSplit((1 - share, share), derive_seed(seed, "holdout", client))(dataset)
    return Subset(dataset, train), Subset(dataset, held)


@torch.no_grad()
def score_client(
    module: "BaseTrainer", held_out: Any, client: int, evaluator: Evaluator, settings: LocalSettings, precision: str
) -> Report:
    """Score `module`, which is in eval mode, on one client's held-out rows."""
    if held_out is None:
        return Report(client, 0, {}, {})
    seed = derive_seed(settings.seed, "holdout", client)
    loader = ClientLoader(held_out, {**settings.loader, "drop_last": False}, seed, steps=None, epochs=1)
    logged: dict[str, float] = defaultdict(float)
    module.has_evaluator = bool(evaluator.metrics)
    evaluator.start(held_out, module.device)
    with seeded(seed, device=module.device):
        for rows, batch in zip(loader.batches, loader, strict=True):
            evaluator.update(run_batch(module, module.validation_step, batch, precision))
            for name, value in module.step_values.items():
                logged[name] += float(value) * len(rows) / len(held_out)
    module.step_values = {}
    sums, scores = sums_of(evaluator), evaluator.compute()
    scores |= {name: value for name, value in logged.items() if name not in scores}
    return Report(client, len(held_out), scores, sums)


class HoldoutValidation(Callback):
    """Adds the clients' overall scores to each validation, with `prefix` before their names.

    Attributes:
        latest: The overall scores and each client's, for checkpoints and the summary.
    """

    def __init__(self, federation: "Federation", evaluator: Evaluator, prefix: str) -> None:
        self.federation, self.evaluator, self.prefix = federation, evaluator, prefix
        self.latest: dict[str, Any] = {}
        for metric in evaluator.metrics:
            metric.distributed_available_fn = lambda: False  # every rank scores every client

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        if trainer.sanity_checking:
            return
        reports = [report for report in self.federation.score_clients(module, self.evaluator) if report.size]
        if not reports:
            raise ConfigError(Mistake("No client has the two samples that this takes.", "federation.holdout"))
        clients = []
        for report in reports:
            name = self.federation.names[report.client]
            clients.append({**dict(client=report.client, name=name, size=report.size), **report.scores})
            trainer.run.record({**dict(stage="holdout", epoch=trainer.epoch, step=trainer.step), **clients[-1]})
        overall = pooled_scores(self.evaluator, reports)
        self.latest = {"overall": {"size": sum(r.size for r in reports), **overall}, "clients": clients}
        for name, value in overall.items():
            trainer.callback_metrics[self.prefix + name] = torch.tensor(value, dtype=torch.float64)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["holdout"] = self.latest

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        self.latest = checkpoint["holdout"]
