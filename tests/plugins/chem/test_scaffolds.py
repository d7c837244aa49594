import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles
from torch.utils.data import ConcatDataset, Subset

from mmtrain.errors import ConfigError
from mmtrain.plugins.chem import MoleculeDataset, ScaffoldSplit
from mmtrain.plugins.chem.scaffolds import scaffolds_of
from tests.plugins.chem.helpers import DRUGS, write_assay


class Labelled(list):
    """A data set whose samples are their own scaffolds."""

    scaffolds = property(list)


def test_scaffolds_are_rdkits_through_any_wrapper(tmp_path):
    smiles = [*DRUGS, "CCO", "Cn1cccc1"]
    dataset = MoleculeDataset(write_assay(tmp_path / "assay.csv", smiles), "y")
    wrapped = ConcatDataset([Subset(dataset, [8, 1]), dataset])
    assert scaffolds_of(wrapped) == [MurckoScaffoldSmiles(text) for text in ["CCO", DRUGS[1], *smiles]]


@settings(max_examples=100)
@given(
    sizes=st.lists(st.integers(1, 40), min_size=3, max_size=20),
    fractions=st.sampled_from([(0.8, 0.1, 0.1), (0.9, 0.1), (0.5, 0, 0.5), (0.1, 0.1, 0.8)]),
    seed=st.integers(0, 9),
)
def test_every_molecule_and_scaffold_is_in_one_part_and_no_part_is_empty(sizes, fractions, seed):
    dataset = Labelled(str(scaffold) for scaffold, size in enumerate(sizes) for _ in range(size))
    parts = ScaffoldSplit(fractions, seed)(dataset)
    assert sorted(index for part in parts for index in part) == list(range(len(dataset)))
    assert sum(len({dataset[index] for index in part}) for part in parts) == len(sizes)
    assert [bool(part) for part in parts] == [share > 0 for share in (*fractions, 0)[:3]]


def test_the_shares_are_met_and_the_seed_decides():
    dataset = Labelled(["benzene"] * 200 + [str(number // (1 + number % 3)) for number in range(800)])
    parts = ScaffoldSplit(seed=1)(dataset)
    assert [len(part) for part in parts] == pytest.approx([800, 100, 100], abs=5)
    assert 0 in parts[0]
    assert parts == ScaffoldSplit(seed=1)(dataset) != ScaffoldSplit(seed=2)(dataset)


def test_data_with_too_few_scaffolds_or_none_is_refused():
    with pytest.raises(ConfigError, match="too few for 3 parts"):
        ScaffoldSplit()(Labelled("ab" * 10))
    with pytest.raises(ConfigError, match="data set of molecules"):
        ScaffoldSplit()([1, 2, 3])
