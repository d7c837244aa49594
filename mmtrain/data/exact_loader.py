"""Makes any `DataLoader` repeatable, resumable in mid-epoch, and rightly shared between ranks."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import count, islice
from typing import Any

import torch
from mmengine.dataset import DefaultSampler
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, IterableDataset

from mmtrain.data.collate import stack_collate
from mmtrain.data.fields import is_deterministic
from mmtrain.data.sampler import ShardSampler
from mmtrain.engine import ranks, signals
from mmtrain.errors import UserError
from mmtrain.rng import derive_seed, drop_spare_normal, run_seed, seeded, seeded_batch

_WORKER_OPTIONS = (
    "num_workers pin_memory timeout multiprocessing_context prefetch_factor persistent_workers".split()  # noqa: SIM905
)


def exact(loader: Any, train: bool) -> "ExactLoader":
    """The loader that the engine runs in place of `loader`."""
    if isinstance(loader, ExactLoader):
        return loader
    by_index = (
        isinstance(loader, DataLoader)
        and not isinstance(loader.dataset, IterableDataset)
        and type(loader).__iter__ is DataLoader.__iter__
        and loader.batch_sampler is not None
        and hasattr(loader.batch_sampler, "__len__")
    )
    return IndexedLoader(loader, train) if by_index else ExactLoader(loader, train)


class ExactLoader:
    """Wraps any iterable. To resume, it must read the batches that it skips, and it shards nothing."""

    def __init__(self, loader: Any, train: bool) -> None:
        self.loader = loader
        self.train = train
        self._epoch = self._skip = 0

    def __getattr__(self, name: str) -> Any:
        if name in ("dataset", "batch_size", "sampler", "batch_sampler", "collate_fn"):
            return getattr(self.loader, name)
        raise AttributeError(name)

    def __len__(self) -> int:
        return len(self.loader)

    def seek(self, epoch: int, batch: int) -> None:
        """Start the next pass at this batch of this epoch."""
        self._epoch, self._skip = epoch, batch

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that nothing is read when Lightning makes an iterator ahead of time.
        skip, self._skip = self._skip, 0
        for sampler in self._samplers():
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(self._epoch)
        yield from self._read(skip)

    def _read(self, skip: int) -> Iterator[Any]:
        with seeded(self._seed("start")):
            batches = iter(self.loader)
        for number in count():
            with seeded(self._seed(number)):
                found = list(islice(batches, 1))
            if not found:
                return
            if number >= skip:
                yield found[0]

    def _seed(self, batch: int | str) -> int:
        return derive_seed(run_seed(), self.train, self._epoch, batch, ranks.rank())

    def _samplers(self) -> list[Any]:
        batcher = getattr(self.loader, "batch_sampler", None)
        return [batcher, getattr(batcher, "sampler", getattr(self.loader, "sampler", None))]


class IndexedLoader(ExactLoader):
    """Wraps a `DataLoader` that reads by index: it lists a pass's batches first, and loads those still due.

    Attributes:
        batches: The indices of each batch of this rank's current pass.
    """

    def __init__(self, loader: DataLoader, train: bool) -> None:
        super().__init__(loader, train)
        self.batches = self._plan()
        self._reader = _BatchReader(loader.dataset, loader.collate_fn)
        self._jobs: list[tuple[int, list[int]]] = []
        self._workers: DataLoader | None = None
        if loader.num_workers:
            self._workers = DataLoader(
                self._reader,  # type: ignore[arg-type]
                batch_size=None,
                sampler=self._jobs,
                collate_fn=_unchanged,
                worker_init_fn=partial(_start_worker, loader.worker_init_fn),
                generator=torch.Generator(),
                **{name: getattr(loader, name) for name in _WORKER_OPTIONS},
            )

    def __len__(self) -> int:
        # Lightning skips the hooks of an empty evaluation, and the other ranks would wait for this one.
        return len(self.batches) if self.train else max(len(self.batches), 1)

    def load(self, indices: list[int]) -> Any:
        """One batch of these samples, outside the plan."""
        return _or_raise(self._reader[self._seed("extra"), indices])

    def _read(self, skip: int) -> Iterator[Any]:
        self.batches = self._plan()
        self._jobs[:] = [(self._seed(number), batch) for number, batch in enumerate(self.batches)][skip:]
        if self._workers is None:
            loaded: Iterator[Any] = map(self._reader.__getitem__, self._jobs)
        else:
            with signals.held_back():
                loaded = iter(self._workers)
        for batch in map(_or_raise, loaded):
            drop_spare_normal()  # as loading in this process does, so that workers change nothing
            yield batch

    def _plan(self) -> list[list[int]]:
        batcher, sampler = self._samplers()
        ordinary = type(batcher) is BatchSampler
        order_seed = derive_seed(run_seed(), "order", self._epoch)
        if isinstance(getattr(sampler, "generator", None), torch.Generator):
            sampler.generator.manual_seed(order_seed)
        with seeded(order_seed):
            if ordinary and not self.train and isinstance(sampler, DistributedSampler | DefaultSampler):
                order = list(range(len(self.loader.dataset)))  # these pad, which would count samples twice
            elif any(hasattr(part, name) for part in (batcher, sampler) for name in ("world_size", "num_replicas")):
                return [list(batch) for batch in islice(batcher, len(batcher))]
            elif ordinary:
                order = list(islice(sampler, len(sampler)))
            else:
                return self._share([list(batch) for batch in batcher])
        return list(BatchSampler(self._share(order), batcher.batch_size, batcher.drop_last))

    def _share(self, items: list[Any]) -> list[Any]:
        return [items[place] for place in ShardSampler(len(items), shuffle=False, pad=self.train)]


class _BatchReader:
    """Loads and collates a batch under its own seed, so augmentation is the same in any worker, or in none."""

    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Any]) -> None:
        self.dataset = dataset
        self.collate = collate
        self.draws = collate is not stack_collate or not is_deterministic(dataset)

    def __getattr__(self, name: str) -> Any:
        """A `worker_init_fn` reaches the data set through `get_worker_info().dataset`, which is this."""
        if name.startswith("__") or name == "dataset":
            raise AttributeError(name)
        return getattr(self.dataset, name)

    def __getitem__(self, job: tuple[int, list[int]]) -> Any:
        seed, indices = job
        read_many = getattr(self.dataset, "__getitems__", None)
        try:
            with seeded_batch(seed) if self.draws else nullcontext():
                return self.collate(read_many(indices) if read_many else [self.dataset[i] for i in indices])
        except UserError as error:
            return error  # raised in a worker, its message would be buried in a traceback


def _or_raise(batch: Any) -> Any:
    if isinstance(batch, UserError):
        raise batch
    return batch


def _unchanged(batch: Any) -> Any:
    return batch


def _start_worker(then: Callable[[int], None] | None, worker: int) -> None:
    signals.obey_parent_only()
    if then is not None:
        then(worker)
