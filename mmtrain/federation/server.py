"""The server's side of a round: choose clients, have them trained, and load the aggregate."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from lightning.pytorch import Callback, Trainer

from mmtrain.console import logger
from mmtrain.engine import ranks
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.federation.client import FIRST_LOSS_SCALE, LocalSettings, Round, Update, train_client
from mmtrain.federation.holdout import hold_out, score_client
from mmtrain.federation.ledger import Ledger
from mmtrain.federation.picture import draw_partition
from mmtrain.federation.pooling import Report, added
from mmtrain.federation.roster import listed_clients, partitioned_clients
from mmtrain.federation.weights import copy_weights, load_weights, trainable_names
from mmtrain.limits import require_number
from mmtrain.registry import AGGREGATORS, PARTITIONS
from mmtrain.rng import derive_seed

if TYPE_CHECKING:
    from mmtrain.engine.base_trainer import BaseTrainer
    from mmtrain.engine.evaluation import Evaluator
    from mmtrain.engine.optimizer import OptimSettings


class Federation(Callback):
    """The config key `federation`. A round is one epoch and one step of the run:

        clients = choose_clients(round)
        updates = train_clients(module, clients, round)     # replace this to run them elsewhere
        weights = aggregator(weights, the sound updates)

    Args:
        partition: Deals the training set out to the clients. A type from PARTITIONS.
        clients: In place of `partition`, each client's own data set.
        clients_per_round: How many are drawn for each round. Default: all.
        local_steps: The batches that a client trains on in a round.
        local_epochs: In place of `local_steps`, its passes over its data. Default: one.
        aggregator: A type from AGGREGATORS. Default: FedAvg.
        proximal_mu: FedProx's μ. Each client adds μ/2 · |weights − global weights|² to its loss.
        only_client: Train this client alone, to see what it would reach without the others.
        holdout: The share of its rows that each client keeps back, to validate the global model on.
    """

    def __init__(
        self,
        partition: Annotated[Mapping[str, Any] | None, PARTITIONS] = None,
        clients: Sequence[Any] | None = None,
        clients_per_round: int | None = None,
        local_steps: int | None = None,
        local_epochs: int | None = None,
        aggregator: Annotated[Mapping[str, Any] | None, AGGREGATORS] = None,
        proximal_mu: float = 0.0,
        only_client: int | None = None,
        holdout: float = 0.0,
    ) -> None:
        if (partition is None) == (clients is None):
            raise ConfigError("Give either partition=dict(...) or clients=[...], and set the other to None.")
        if clients is not None and not (isinstance(clients, list | tuple) and clients):
            raise ConfigError(Mistake(f"Expected a list of data sets, but got {clients!r}.", "clients"))
        if local_steps is not None and local_epochs is not None:
            raise ConfigError("Give either local_steps or local_epochs, and set the other to None.")
        counts = dict(clients_per_round=clients_per_round, local_steps=local_steps, local_epochs=local_epochs)
        for key, value in counts.items():
            if value is not None:
                require_number(key, value, whole=True, at_least=1)
        with at_key("partition"):
            self.partition = None if partition is None else PARTITIONS.build(partition)
        with at_key("aggregator"):
            self.aggregator = AGGREGATORS.build(aggregator or dict(type="FedAvg"))
        self.clients = clients
        self.clients_per_round = clients_per_round
        self.local_steps = local_steps
        self.local_epochs = 1 if local_steps is None and local_epochs is None else local_epochs
        self.proximal_mu = require_number("proximal_mu", proximal_mu, at_least=0)
        self.only_client = only_client
        self.holdout = require_number("holdout", holdout, at_least=0, below=1)
        self.loss_scale = FIRST_LOSS_SCALE
        self.datasets: list[Any] = []
        self.names: list[str] = []
        self.score_names: list[str] | None = None  # as told by clients whose data is not here

    def bind(
        self, module: "BaseTrainer", loader_settings: Mapping[str, Any], dataset: Any, optim: "OptimSettings", seed: int
    ) -> None:
        """Make the clients, and give `module` the statistics of their data."""
        loader = {"collate_fn": type(module).default_collate, **loader_settings}
        self.settings = LocalSettings(loader, optim, seed, self.local_steps, self.local_epochs, self.proximal_mu)
        whole, self.names = self.make_clients(dataset)
        parts = [hold_out(rows, self.holdout, seed, client) for client, rows in enumerate(whole)]
        self.datasets, self.held_out = [train for train, _ in parts], [held for _, held in parts]
        count = len(self.names)
        if self.clients_per_round is not None:
            require_number("clients_per_round", self.clients_per_round, at_most=count)
        if self.only_client is not None:
            require_number("only_client", self.only_client, whole=True, at_least=0, below=count)
        module.use_statistics(added(self.client_statistics(module, self.members)))

    @property
    def members(self) -> list[int]:
        """The clients that take part."""
        return list(range(len(self.names))) if self.only_client is None else [self.only_client]

    def make_clients(self, dataset: Any) -> tuple[list[Any], list[str]]:
        """The clients' data sets and names."""
        if self.clients is None:
            with at_key("partition"):
                return partitioned_clients(self.partition, dataset)
        if dataset is not None:
            logger.warning("The clients have their own data, so the config's training set is not used.")
        with at_key("clients"):
            return listed_clients(self.clients)

    def client_statistics(self, module: "BaseTrainer", clients: list[int]) -> Iterator[dict[str, Any]]:
        """Each client's counts and sums, in order."""
        return (module.data_statistics(self.datasets[client]) for client in clients)

    def choose_clients(self, round: int) -> list[int]:
        """The clients of a round, in order. They depend on the seed and the round alone."""
        generator = np.random.default_rng(derive_seed(self.settings.seed, "clients", round))
        return sorted(generator.permutation(self.members)[: self.clients_per_round].tolist())

    def train_clients(self, module: "BaseTrainer", clients: list[int], round: Round) -> Iterator[Update]:
        """The clients' updates, in order, on every rank. The ranks train one client each at a time."""
        for start in range(0, len(clients), ranks.world_size()):
            wave = clients[start : start + ranks.world_size()]
            mine = []
            with ranks.failing_together():
                for client in wave[ranks.rank() :: ranks.world_size()]:
                    mine.append(train_client(module, self.datasets[client], client, round, self.settings))
            for theirs in ranks.gather_objects(mine):
                yield from theirs

    def score_clients(self, module: "BaseTrainer", evaluator: "Evaluator") -> Iterator[Report]:
        """Each client's scores on its held-out rows, in order."""
        precision = module.trainer.precision
        for client in self.members:
            yield score_client(module, self.held_out[client], client, evaluator, self.settings, precision)

    def run_round(self, module: "BaseTrainer") -> dict[str, float]:
        """Train one round. Returns the clients' losses, weighted by their sizes."""
        trainer: Any = module.trainer
        rates = [_rates(group) for group in trainer.optimizers[0].param_groups]
        round = Round(trainer.current_epoch, copy_weights(module), rates, trainer.precision, self.loss_scale)
        updates = self.train_clients(module, self.choose_clients(round.index), round)
        ledger = Ledger(round, self.names, trainer.run)
        load_weights(module, self.aggregator(round.weights, ledger.screen(updates), trainable_names(module)))
        # A scale that started afresh each round would spend each client's first steps on overflows.
        self.loss_scale = min(update.loss_scale for update in ledger.accepted)
        return ledger.mean_losses()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        # No DDP wrapper copies the first rank's weights to the others.
        load_weights(module, ranks.gather_objects(copy_weights(module) if ranks.rank() == 0 else {})[0])
        if ranks.rank() == 0 and self.datasets:
            draw_partition(self.datasets, self.names, module.run_dir / "partition.png")

    def state_dict(self) -> dict[str, Any]:
        return {"aggregator": self.aggregator.state, "loss_scale": self.loss_scale}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.aggregator.state = state_dict["aggregator"]
        self.loss_scale = state_dict["loss_scale"]


def _rates(group: dict[str, Any]) -> dict[str, Any]:
    """What a scheduler may have changed in a parameter group: its numbers, such as `lr` and `betas`."""
    return {key: value for key, value in group.items() if isinstance(value, float | tuple) or key == "lr"}
