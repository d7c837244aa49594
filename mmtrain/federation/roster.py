"""The clients' data sets, from a partition of one training set or from a list of their own."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import IterableDataset, Subset

from mmtrain.data.datasets import build_dataset
from mmtrain.data.fields import attribute
from mmtrain.errors import ConfigError, at_key


def partitioned_clients(partition: Any, dataset: Any) -> tuple[list[Any], list[str]]:
    """The data set and the name of each client that `partition` makes."""
    if dataset is None:
        raise ConfigError("There is no training set to partition. Give one, or use clients=[...].")
    _require_indexed(dataset)
    parts = [[int(index) for index in part] for part in partition(dataset)]
    if not all(parts) or sorted(index for part in parts for index in part) != list(range(len(dataset))):
        raise ConfigError("A partition must put every sample in exactly one client, and leave none empty.")
    names = partition.names(dataset) if hasattr(partition, "names") else range(len(parts))
    return [Subset(dataset, part) for part in parts], list(map(str, names))


def listed_clients(clients: Sequence[Any]) -> tuple[list[Any], list[str]]:
    """The data set and the name of each client, from configs or from data sets already built."""
    datasets: list[Any] = []
    for index, client in enumerate(clients):
        with at_key(str(index)):
            dataset = build_dataset(client)
            _require_indexed(dataset)
            if len(dataset) == 0:
                raise ConfigError("This client has no samples.")
            datasets.append(dataset)
            for field in ("target_names", "classes"):
                ours, first = (list(attribute(each, field) or ()) for each in (dataset, datasets[0]))
                if ours != first:
                    raise ConfigError(f"This client's {field} are {ours}, but those of client 0 are {first}.")
    return datasets, list(map(str, range(len(datasets))))


def _require_indexed(dataset: Any) -> None:
    if isinstance(dataset, IterableDataset | str) or not hasattr(dataset, "__len__"):
        raise ConfigError(f"A federation needs data sets with a length and an index, but got {dataset!r}.")
