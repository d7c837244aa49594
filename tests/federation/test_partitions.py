import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import Subset

from mmtrain.errors import ConfigError
from mmtrain.federation import ColumnPartition, DirichletPartition, IIDPartition
from mmtrain.federation.roster import listed_clients, partitioned_clients
from mmtrain.plugins.chem import ScaffoldPartition


class Rows:
    def __init__(self, values, **attributes):
        self.targets = self.values = values
        self.scaffolds = list(map(str, values))
        vars(self).update(attributes)

    def __len__(self):
        return len(self.values)

    def column(self, name):
        return self.values


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    labels=st.lists(st.sampled_from([0.0, 1.0, 2.0, 0.5, np.nan]), min_size=1, max_size=40),
    alpha=st.sampled_from([1e-320, 1e-9, 0.1, 1.0, 1e308]),
    seed=st.integers(0, 99),
    data=st.data(),
)
def test_every_sample_lands_in_exactly_one_client_and_none_is_empty(labels, alpha, seed, data):
    clients = data.draw(st.integers(1, len(labels)))
    for partition in (
        IIDPartition(clients, seed=seed),
        DirichletPartition(clients, alpha, seed=seed),
        ScaffoldPartition(clients, alpha, seed=seed),
    ):
        parts = partition(Rows(labels))
        assert len(parts) == clients and all(parts)
        assert sorted(index for part in parts for index in part) == list(range(len(labels)))


def test_the_last_scaffold_is_kept():
    parts = ScaffoldPartition(2, 0.1, seed=0)(Rows([0] * 9 + [1] * 9 + [2]))
    assert sum(18 in part for part in parts) == 1


def test_scaffolds_of_one_molecule_are_spread_over_all_clients():
    sizes = list(map(len, ScaffoldPartition(4, alpha=100, seed=0)(Rows(range(2000)))))
    assert max(abs(size - 500) for size in sizes) < 80  # four standard deviations


@pytest.mark.parametrize(("alpha", "low", "high"), [(1e-3, 0.95, 1.0), (1e3, 0.25, 0.35)])
def test_alpha_sets_how_much_of_a_label_one_client_holds(alpha, low, high):
    labels = np.arange(6000) % 30
    counts = [np.bincount(labels[part], minlength=30) for part in DirichletPartition(4, alpha, seed=0)(Rows(labels))]
    assert low <= np.max(counts, axis=0).mean() / 200 <= high


def test_real_targets_are_dealt_in_bins_of_the_chosen_task():
    targets = np.stack([np.zeros(100), np.linspace(0, 1, 100)], axis=1)
    parts = DirichletPartition(2, alpha=1e-9, task=1, bins=10, seed=0)(Rows(targets))
    assert all(set(np.bincount(np.array(part) // 10)) <= {0, 10} for part in parts)


def test_the_seed_alone_decides_the_partition():
    first, again, other = (DirichletPartition(3, seed=seed)(Rows(np.arange(60) % 5)) for seed in (1, 1, 2))
    assert first == again != other


def test_more_clients_than_groups_are_filled_with_a_warning(caplog):
    parts = DirichletPartition(1000, alpha=1e-6, seed=0)(Rows([0, 1] * 1000))
    assert all(parts)
    assert "clients drew no sample" in caplog.text


def test_more_clients_than_samples_are_refused():
    with pytest.raises(ConfigError, match="num_clients: 3 training samples cannot fill 1000000000 clients"):
        DirichletPartition(10**9)(Rows([0, 1, 2]))


@pytest.mark.parametrize("alpha", [0, -1, float("nan"), float("inf"), "0.1"])
def test_an_alpha_that_is_no_positive_number_is_refused(alpha):
    with pytest.raises(ConfigError, match="alpha: Expected a number that is above 0"):
        DirichletPartition(2, alpha)


def test_a_site_column_gives_named_clients_of_the_training_rows():
    train = Subset(Rows(["Oslo", "Bern ", "Lima", "Oslo", "Bern"]), [4, 3, 1, 0])
    datasets, names = partitioned_clients(ColumnPartition("site"), train)
    assert names == ["Bern", "Oslo"]
    assert [dataset.indices for dataset in datasets] == [[0, 2], [1, 3]]


def test_a_row_with_no_site_is_refused():
    with pytest.raises(ConfigError, match="'site' is empty in 2 of the training rows"):
        ColumnPartition("site")(Rows(["a", " ", None]))


@pytest.mark.parametrize("parts", [[[0], [1]], [[0, 1], [1, 2]], [[0, 1, 2], []]])
def test_a_partition_that_loses_or_doubles_a_sample_is_refused(parts):
    with pytest.raises(ConfigError, match="exactly one client"):
        partitioned_clients(lambda dataset: parts, Rows([0, 1, 2]))


def test_listed_clients_must_have_the_same_targets():
    with pytest.raises(ConfigError, match=r"^1: .*\['logP'\].*\['logS'\]"):
        listed_clients([Rows([0], target_names=["logS"]), Rows([0], target_names=["logP"])])
