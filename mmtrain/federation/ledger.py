"""The server's account of one round: whose updates count, and what they reported."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import isfinite

from mmtrain.console import logger
from mmtrain.engine.run_folder import RunFolder
from mmtrain.errors import RunError
from mmtrain.federation.client import Round, Update
from mmtrain.federation.weights import first_broken


class Ledger:
    """`accepted` holds the sound updates, without their weights, so that it takes no memory to speak of."""

    def __init__(self, round: Round, names: Sequence[str], folder: RunFolder) -> None:
        self.round, self.names, self.folder = round, names, folder
        self.accepted: list[Update] = []

    def screen(self, updates: Iterable[Update]) -> Iterator[Update]:
        """Record each update in `metrics.jsonl`, and pass on those with no NaN."""
        number = self.round.index + 1
        fault = "no client answered"
        for update in updates:
            name = self.names[update.client]
            record = dict(stage="client", epoch=number, step=number, client=update.client, size=update.size)
            if name != str(update.client):
                record["name"] = name
            if broken := self._broken_part(update):
                fault = f"client {name} has NaN or infinity in {broken!r}"
                self.folder.record({**record, "left_out": f"{broken} is not finite"})
                logger.warning(f"Round {number}: {fault}. Its update is left out.")
                continue
            self.folder.record(record | {key: v for key, v in update.losses.items() if key not in record})
            self.accepted.append(replace(update, weights={}))
            yield update
        if not self.accepted:
            raise RunError(
                f"Round {number} (step {number}) has no sound update: {fault}. "
                "Lower the learning rate, set optim_wrapper.clip_grad, or look for NaN in the data."
            )

    def mean_losses(self) -> dict[str, float]:
        """Each logged value's mean over the accepted clients, weighted by their sizes."""
        sums: dict[str, float] = defaultdict(float)
        sizes: dict[str, int] = defaultdict(int)
        for update in self.accepted:
            for name, value in update.losses.items():
                sums[name] += value * update.size
                sizes[name] += update.size
        return {name: total / sizes[name] for name, total in sums.items()}

    def _broken_part(self, update: Update) -> str | None:
        return first_broken(update.weights, self.round.weights) if isfinite(update.losses["loss"]) else "loss"
