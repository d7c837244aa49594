"""Partitions deal one training set out to clients: `partition(dataset)` gives each client's indices."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from mmtrain.console import logger
from mmtrain.data.fields import per_sample, targets_of
from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_number
from mmtrain.registry import PARTITIONS
from mmtrain.rng import derive_seed, run_seed


@PARTITIONS.register_module()
class IIDPartition:
    """Clients of equal size, drawn at random. `seed=None` means the run's seed."""

    def __init__(self, num_clients: int, seed: int | None = None) -> None:
        self.num_clients = require_number("num_clients", num_clients, whole=True, at_least=1)
        self.seed = seed

    def __call__(self, dataset: Any) -> list[list[int]]:
        if self.num_clients > len(dataset):
            message = f"{len(dataset)} training samples cannot fill {self.num_clients} clients. Use fewer."
            raise ConfigError(Mistake(message, "num_clients"))
        seed = run_seed() if self.seed is None else self.seed
        parts = self.deal(dataset, np.random.default_rng(derive_seed(seed, "partition")))
        return [sorted(part) for part in parts]

    def deal(self, dataset: Any, generator: np.random.Generator) -> list[list[int]]:
        return [part.tolist() for part in np.array_split(generator.permutation(len(dataset)), self.num_clients)]


class GroupPartition(IIDPartition):
    """For each group, draw the clients' shares p ~ Dirichlet(alpha), then each sample's client from p.

    A subclass says what the groups are. A client that draws nothing takes half of the largest one.
    """

    def __init__(self, num_clients: int, alpha: float = 0.5, seed: int | None = None) -> None:
        super().__init__(num_clients, seed)
        self.alpha = require_number("alpha", alpha, above=0)

    def groups(self, dataset: Any) -> Sequence[Hashable]:
        """The group of each sample."""
        raise NotImplementedError

    def deal(self, dataset: Any, generator: np.random.Generator) -> list[list[int]]:
        # Past these bounds the draws look the same, but their arithmetic fails.
        concentration = np.full(self.num_clients, np.clip(self.alpha, 1e-12, 1e12))
        parts: list[list[int]] = [[] for _ in range(self.num_clients)]
        for members in _members(self.groups(dataset)).values():
            owners = generator.choice(self.num_clients, len(members), p=generator.dirichlet(concentration))
            for index, owner in zip(members, owners.tolist(), strict=True):
                parts[owner].append(index)
        _fill_empty(parts)
        return parts


@PARTITIONS.register_module()
class DirichletPartition(GroupPartition):
    """Clients that differ in their labels, and the more so the smaller `alpha` is.

    Args:
        task: The target column to go by, if there are several. Missing labels form a group.
        bins: Targets that are not whole numbers are first cut into this many bins of equal count.
    """

    def __init__(
        self, num_clients: int, alpha: float = 0.5, task: int = 0, bins: int = 10, seed: int | None = None
    ) -> None:
        super().__init__(num_clients, alpha, seed)
        self.task = task
        self.bins = require_number("bins", bins, whole=True, at_least=1)

    def groups(self, dataset: Any) -> list[float | None]:
        targets = targets_of(dataset).numpy().reshape(len(dataset), -1)
        labels = targets[:, require_number("task", self.task, whole=True, at_least=0, below=targets.shape[1])]
        missing = np.isnan(labels)
        known = labels[~missing]
        if (known != known.round()).any():
            labels = np.digitize(labels, np.quantile(known, np.arange(1, self.bins) / self.bins))
        return [None if gap else label for label, gap in zip(labels.tolist(), missing, strict=True)]


@PARTITIONS.register_module()
class ColumnPartition:
    """One client for each value in a column of the data set's table, such as the site that measured a row."""

    def __init__(self, column: str) -> None:
        self.column = column

    def __call__(self, dataset: Any) -> list[list[int]]:
        return list(self._sites(dataset).values())

    def names(self, dataset: Any) -> list[str]:
        """What each client is called in logs and pictures."""
        return list(self._sites(dataset))

    def _sites(self, dataset: Any) -> dict[str, list[int]]:
        values = per_sample(dataset, lambda part: part.column(self.column) if hasattr(part, "column") else None)
        if values is None:
            raise ConfigError("ColumnPartition needs a data set with a method column(name), as tables have.")
        sites = _members("" if value is None or value != value else str(value).strip() for value in values)
        if "" in sites:
            message = (
                f"The column {self.column!r} is empty in {len(sites[''])} of the training rows. Give every row a site."
            )
            raise ConfigError(Mistake(message, "column"))
        return dict(sorted(sites.items()))


def _members(groups: Iterable[Hashable]) -> dict[Any, list[int]]:
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    return members


def _fill_empty(parts: list[list[int]]) -> None:
    """Drawing again might never end. A part lies in the order of its groups, so a cut divides at most one."""
    empty = [client for client, part in enumerate(parts) if not part]
    largest = [(-len(part), client) for client, part in enumerate(parts) if part]
    heapq.heapify(largest)
    for client in empty:
        _, donor = heapq.heappop(largest)
        half = len(parts[donor]) // 2
        parts[donor], parts[client] = parts[donor][:half], parts[donor][half:]
        for changed in (donor, client):
            heapq.heappush(largest, (-len(parts[changed]), changed))
    if empty:
        logger.warning(
            f"{len(empty)} of {len(parts)} clients drew no sample, and each took half of the largest client. "
            "A larger alpha or fewer clients avoids that."
        )
