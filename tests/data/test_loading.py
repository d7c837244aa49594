import random
from collections import Counter, namedtuple
from collections.abc import Sequence

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmengine.dataset import DefaultSampler
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset, WeightedRandomSampler

from mmtrain.data.collate import stack_collate
from mmtrain.data.exact_loader import exact
from mmtrain.data.fields import is_deterministic, per_sample, targets_of
from mmtrain.data.loader import build_loader
from mmtrain.data.modules import SplitDataModule
from mmtrain.data.sampler import ShardSampler
from mmtrain.data.splits import RandomSplit
from mmtrain.engine import ranks
from mmtrain.errors import ConfigError, DataError
from mmtrain.registry import DATASETS
from mmtrain.rng import seed_all
from tests.toy import ToyData


def on_each_rank(world, make, train):
    passes = []
    for rank in range(world):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ranks, "rank", lambda rank=rank: rank)
            patch.setattr(ranks, "world_size", lambda: world)
            passes.append([batch.tolist() for batch in exact(make(), train)])
    return passes


LOADERS = {
    "ours": lambda data, train: build_loader(data, train=train, batch_size=3),
    "mmengine": lambda data, train: build_loader(data, train=train, batch_size=3, sampler=dict(type="DefaultSampler")),
    "plain": lambda data, train: DataLoader(data, 3, shuffle=train),
    "generator": lambda data, train: DataLoader(data, 3, shuffle=train, generator=torch.Generator()),
    "padding": lambda data, train: DataLoader(
        data, 3, sampler=DistributedSampler(data, ranks.world_size(), ranks.rank(), shuffle=train)
    ),
}


@given(size=st.integers(1, 30), world=st.integers(1, 4), kind=st.sampled_from(list(LOADERS)))
def test_evaluation_sees_each_sample_once_and_training_gives_ranks_equal_work(size, world, kind):
    data = list(range(size))
    evaluated = on_each_rank(world, lambda: LOADERS[kind](data, False), train=False)
    assert sorted(item for batches in evaluated for batch in batches for item in batch) == data
    trained = on_each_rank(world, lambda: LOADERS[kind](data, True), train=True)
    assert len({tuple(map(len, batches)) for batches in trained}) == 1
    seen = Counter(item for batches in trained for batch in batches for item in batch)
    assert set(seen) == set(data)
    assert seen.total() < size + world


def test_the_shuffle_is_mmengines():
    ours, theirs = ShardSampler(20, shuffle=True, pad=True, seed=3), DefaultSampler(range(20), seed=3)
    for sampler in (ours, theirs):
        sampler.set_epoch(2)
    assert list(ours) == list(theirs)


def test_any_sampler_gives_an_order_that_depends_on_the_epoch_alone():
    loader = exact(DataLoader(range(50), 5, sampler=WeightedRandomSampler([1.0] * 50, 50)), train=True)

    def read(epoch, batch=0):
        loader.seek(epoch, batch)
        return [batch.tolist() for batch in loader]

    assert read(1) != read(2)
    assert read(1)[4:] == read(1, batch=4)


def test_workers_change_neither_the_batches_nor_the_draws_between_them():
    def read(workers):
        seed_all(0)
        loader = exact(build_loader(ToyData(size=8, jitter=1.0), train=True, batch_size=2, num_workers=workers), True)
        return [(batch[0].tolist(), np.random.randn(), random.random(), torch.rand(()).item()) for batch in loader]

    assert read(0) == read(1)


class Unreadable:
    def __len__(self):
        return 1

    def __getitem__(self, index):
        raise DataError("cat.jpg is cut short.")


def test_a_data_error_in_a_worker_keeps_its_message():
    with pytest.raises(DataError, match=r"^cat\.jpg is cut short\.$"):
        list(exact(build_loader(Unreadable(), train=True, num_workers=1), train=True))


@given(size=st.integers(3, 200), val=st.integers(0, 45), test=st.integers(0, 45), seed=st.integers(0, 99))
def test_a_split_puts_each_sample_in_one_part_of_the_asked_size(size, val, test, seed):
    fractions = ((100 - val - test) / 100, val / 100, test / 100)
    parts = RandomSplit(fractions, seed)(range(size))
    assert sorted(index for part in parts for index in part) == list(range(size))
    for part, share in zip(parts, fractions, strict=True):
        assert bool(part) == bool(share)
        assert abs(len(part) - share * size) <= 2


@pytest.mark.parametrize("fractions", [(80, 10, 10), (0.8, 0.1), (1.0,), (1.2, -0.2), 0.8])
def test_fractions_that_do_not_add_up_are_refused(fractions):
    with pytest.raises(ConfigError, match="add up to 1"):
        RandomSplit(fractions)


def test_a_split_module_can_keep_augmentation_out_of_validation_and_take_its_own_test_set():
    data = SplitDataModule(
        dict(type="ToyData", size=20, jitter=1.0),
        eval_dataset=dict(type="ToyData", size=20),
        test_dataset=dict(type="ToyData", size=5),
    )
    assert [len(data.dataset(stage)) for stage in ("train", "val", "test")] == [18, 2, 5]
    assert (data.dataset("train").dataset.jitter, data.dataset("val").dataset.jitter) == (1.0, 0.0)


def test_targets_are_found_through_subsets_and_concatenations_without_loading():
    part = dict(type="Subset", dataset=dict(type="ToyData"), indices=[5, 2])
    dataset = DATASETS.build(dict(type="ConcatDataset", datasets=[part, dict(type="ToyData", size=1)]))
    ToyData.loaded.clear()
    targets = targets_of(dataset)
    assert not ToyData.loaded
    assert torch.equal(targets.float(), torch.stack([target for _, target in dataset]))
    assert per_sample(dataset, "sample_keys") is None


@given(st.data(), st.sampled_from([list, tuple, np.array, torch.tensor]))
def test_the_targets_of_nested_subsets_are_those_of_their_items(data, container):
    dataset = TensorDataset(torch.arange(10, 22))
    dataset.targets = container(list(range(10, 22)))
    for _ in range(3):
        indices = data.draw(st.lists(st.integers(-len(dataset), len(dataset) - 1), min_size=1, max_size=8))
        dataset = Subset(dataset, container(indices))
    assert per_sample(dataset, "targets") == [int(dataset[index][0]) for index in range(len(dataset))]
    assert per_sample(Subset(dataset, []), "targets") == []


def test_a_subset_reads_only_its_own_rows():
    read = []

    class Keys(Sequence):
        def __len__(self):
            return 1000

        def __getitem__(self, row):
            read.append(row)
            return f"key {range(1000)[row]}"

    whole = TensorDataset(torch.ones(1000))
    whole.sample_keys = Keys()
    assert per_sample(Subset(Subset(whole, range(500, 1000)), [7, 2]), "sample_keys") == ["key 507", "key 502"]
    assert read == [507, 502]


def test_a_subclass_that_adds_augmentation_is_not_taken_for_deterministic():
    class Shaken(TensorDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] + torch.rand(())

    assert is_deterministic(Subset(TensorDataset(torch.ones(3)), [0]))
    assert not is_deterministic(Subset(Shaken(torch.ones(3)), [0]))


def test_collation_stacks_tensors_and_keeps_the_rest_as_lists():
    Item = namedtuple("Item", "x extra")
    batch = stack_collate([Item(torch.ones(2), {"name": name, "n": 1, "gap": None}) for name in "ab"])
    assert batch.x.shape == (2, 2)
    assert (batch.extra["name"], batch.extra["n"].tolist(), batch.extra["gap"]) == (
        ["a", "b"],
        [1, 1],
        [None, None],
    )
    with pytest.raises(DataError, match=r"\(2,\) and \(3,\)"):
        stack_collate([torch.ones(2), torch.ones(3)])
