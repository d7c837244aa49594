"""A federation whose clients are Flower nodes. Only how a client is reached differs from the simulation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning.pytorch import Callback, LightningModule

from mmtrain.console import logger
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.engine import Engine
from mmtrain.engine.evaluation import Evaluator
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import RunError, UserError
from mmtrain.federation import Federation, Round, Update
from mmtrain.federation.picture import draw_partition
from mmtrain.federation.pooling import Report, added
from mmtrain.federation.weights import Weights, copy_weights
from mmtrain.plugins.flower.letters import TRAIN, VALIDATE, Letter, shapes_of
from mmtrain.plugins.flower.post import Post, Request
from mmtrain.plugins.flower.roll import Roll, Site, other_shapes, site_title


class RemoteFederation(Federation):
    """Takes the config's `federation` arguments after its own.

    Args:
        post: Reaches the nodes.
        count: How many clients there are.
        min_replies: With fewer, the run stops. 0 means half of the sites that are asked.
    """

    def __init__(self, post: Post, count: int, min_replies: int, **federation: Any) -> None:
        super().__init__(**federation)
        self.post, self.count, self.min_replies = post, count, min_replies
        self.statistics: dict[str, Any] = {}

    @property
    def state_key(self) -> str:
        return Federation.__qualname__  # so that either can resume the other's run

    def make_clients(self, dataset: Any) -> tuple[list[Any], list[str]]:
        return [], [str(client) for client in range(self.count)]

    def client_statistics(self, module: BaseTrainer, clients: list[int]) -> Iterator[dict[str, Any]]:
        """Wait for the sites, and give the sum of their counts and sums."""
        asked = min(len(clients), self.clients_per_round or len(clients))
        if self.min_replies > asked:
            raise UserError(f"min-replies is {self.min_replies}, but a round asks only {asked} sites.")
        logger.info(f"Waiting up to {self.post.timeout:g} s for {len(clients)} sites")
        self.roll = Roll(self.post, self._letter(), self.count, shapes_of(dict(module.named_parameters())))
        self.roll.gather(clients)
        sites = list(filter(None, map(self._site, clients)))
        if absent := ", ".join(str(client) for client in clients if not self._site(client)):
            problem = f"No site has answered as client {absent} within {self.post.timeout:g} s."
            if len(sites) < self._needed(clients):
                raise RunError(f"{problem} Start each SuperNode with --node-config client=N.")
            logger.warning(f"{problem} The run starts with the others, and their target statistics.")
        module.data_info = dict(sites[0].greeting.values["data_info"])
        self._sizes = {site.client: site.greeting.values["size"] for site in sites}
        self.score_names = sorted({name for site in sites for name in site.greeting.values["score_names"]}) or None
        self.statistics = added(site.greeting.tensors["statistics"] for site in sites)
        yield self.statistics

    def train_clients(self, module: BaseTrainer, clients: list[int], round: Round) -> Iterator[Update]:
        letter = self._letter(round.weights, round=round.index, rates=round.rates, loss_scale=round.loss_scale)
        for client, answer in self._ask(module, clients, TRAIN, letter).items():
            size, losses, scale = (answer.values[key] for key in ("size", "losses", "loss_scale"))
            yield Update(client, size, dict(answer.tensors["weights"]), losses, scale)

    def score_clients(self, module: BaseTrainer, evaluator: Evaluator) -> Iterator[Report]:
        letter = self._letter(copy_weights(module), round=module.current_epoch)
        for client, answer in self._ask(module, self.members, VALIDATE, letter).items():
            yield Report(client, answer.values["size"], answer.values["scores"], dict(answer.tensors["sums"]))

    def on_fit_start(self, trainer: Any, module: LightningModule) -> None:
        trainer.callbacks.append(_SaveEachRound())

    def on_train_start(self, trainer: Any, module: Any) -> None:
        sizes = [range(size) for size in self._sizes.values()]
        draw_partition(sizes, [self.names[client] for client in self._sizes], module.run_dir / "partition.png")

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "statistics": self.statistics, "data": self.roll.data, "sizes": self._sizes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # Other sites may be there now than at the start.
        self.statistics = state_dict.get("statistics", self.statistics)
        if (before := state_dict.get("data", self.roll.data)) != self.roll.data:
            raise UserError(f"The sites' data now has {self.roll.data}, but the run to resume had {before}.")
        for client, size in state_dict.get("sizes", {}).items():
            if (now := self._sizes.get(client, size)) != size:
                site = site_title(client, self.names[client])
                logger.warning(f"The data of {site} has changed: it had {size:,} training samples, and has {now:,}.")

    def _letter(self, weights: Weights | None = None, **values: Any) -> Letter:
        """A site's process ends with each answer, so every letter holds all that it needs."""
        tensors = {} if weights is None else {"weights": weights, "statistics": self.statistics}
        return Letter({"seed": self.settings.seed, "holdout": self.holdout, **values}, tensors)

    def _site(self, client: int) -> Site | None:
        if site := self.roll.site_of(client):
            self.names[client] = site.name
        return site

    def _needed(self, clients: list[int]) -> int:
        return self.min_replies or math.ceil(len(clients) / 2)

    def _ask(self, module: Any, clients: list[int], kind: str, letter: Letter) -> dict[int, Letter]:
        """The sound answers, in the order of `clients`. The other sites are reported."""
        trainer, needed = module.trainer, self._needed(clients)
        self.roll.reconsider()
        with _stoppable(trainer):
            self.post.wait(lambda: sum(bool(self._site(c)) for c in clients) >= needed, self.roll.refresh)
            sites = list(filter(None, map(self._site, clients)))
            requests = self.post.send([site.node for site in sites], kind, letter, trainer.epoch)
            self.post.wait(lambda: all(request.done for request in requests), self.roll.refresh)
        answers = {}
        faults = dict.fromkeys(clients, "it is not connected")
        for site, request in zip(sites, requests, strict=True):
            if fault := request.fault or _misfit(request, site, letter):
                faults[site.client] = fault
                self.roll.demote(site)
            elif request.answer:
                answers[site.client] = request.answer
        for client in (client for client in clients if client not in answers):
            self._report(trainer, kind, client, faults[client])
        if len(answers) < needed:
            raise RunError(
                f"Round {trainer.epoch}: {len(answers)} of {len(clients)} sites answered, and min-replies "
                f"is {needed}. {trainer.run.checkpoints / 'last.ckpt'} holds the rounds before it: "
                "bring the sites back, and resume."
            )
        return answers

    def _report(self, trainer: Engine, kind: str, client: int, fault: str) -> None:
        stage, work = ("client", "Round") if kind == TRAIN else ("holdout", "The validation of round")
        name = self.names[client]
        logger.warning(f"{work} {trainer.epoch} leaves out {site_title(client, name)}: {fault}.")
        place = dict(stage=stage, epoch=trainer.epoch, step=trainer.step, client=client)
        trainer.run.record({**place, **({} if name == str(client) else {"name": name}), "left_out": fault})


class _SaveEachRound(Callback):
    """Keeps `last.ckpt` up to date, since the sites or the server may be lost at any moment."""

    def on_train_start(self, trainer: Any, module: LightningModule) -> None:
        if not (trainer.run.checkpoints / "last.ckpt").exists():
            trainer.save()

    def on_step_settled(self, trainer: Engine, module: LightningModule) -> None:
        trainer.save()


@contextmanager
def _stoppable(trainer: Engine) -> Iterator[None]:
    """Let a signal end the run at once. The checkpoint is written, and the sites may never answer."""
    try:
        trainer.stop_request.stop_deferring()
        yield
    except Interrupted:
        logger.info(f"Stopped in round {trainer.epoch}. The rounds before it are saved: go on with --resume.")
        raise
    finally:
        trainer.stop_request.deferring = True


def _misfit(request: Request, site: Site, letter: Letter) -> str | None:
    """Why an answer cannot be used. A site's files or code may have changed since its greeting."""
    answer = request.answer or Letter({})
    for key in ("client", "data_info"):
        if (now := answer.values.get(key)) != (before := site.greeting.values[key]):
            return f"its {key} has changed from {before} to {now}"
    if "weights" in answer.tensors:
        return other_shapes(shapes_of(answer.tensors["weights"]), shapes_of(letter.tensors["weights"]))
    return None
