import pickle

import numpy as np
import pytest
import torch
from rdkit import Chem
from torch.utils.data import Subset

from mmtrain.data.collate import stack_collate
from mmtrain.data.fields import per_sample
from mmtrain.errors import ConfigError, DataError
from mmtrain.plugins.chem import ChEMBLSeries, MoleculeDataset, MoleculeNet, moleculenet
from mmtrain.registry import DATASETS
from tests.plugins.chem.helpers import batch_of, series


@pytest.fixture
def table(tmp_path):
    def table(content, name="assay.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return table


def test_items_are_graphs_and_targets_with_gaps(table):
    path = table("site,SMILES,a,b\nBasel,OCC,1.5,\nLyon,C,NA,0\nLyon,[Na+].[Cl-],-2,1\n")
    dataset = DATASETS.build(dict(type="MoleculeDataset", path=path, target_columns=["b", "a"]))
    graph, targets = stack_collate(list(dataset))
    assert graph.batch.tolist() == [0, 0, 0, 1, 2, 2] and graph.edge_index.shape == (2, 4)
    expected = torch.tensor([[torch.nan, 1.5], [0, torch.nan], [1, -2]])
    torch.testing.assert_close(targets, expected, equal_nan=True)
    assert dataset.target_names == ["b", "a"] and dataset.sample_keys == ["CCO", "C", "[Cl-].[Na+]"]
    copy = Subset(pickle.loads(pickle.dumps(dataset)), [2, 0])
    assert per_sample(copy, lambda inner: inner.column("site")) == ["Lyon", "Basel"]


def test_rejected_rows_are_counted_and_listed_with_their_lines(table, caplog, capfd):
    path = table("smiles,y\nC1CC,1\nCCO,2\n\nC(C)(C)(C)(C)C,3\n,4\nCC O,5\nCCN,6\nCC–O,7\nTotal,sum\n")
    dataset = MoleculeDataset(path, "y")
    assert dataset.targets.tolist() == [[2], [6]]
    assert torch.equal(stack_collate(list(dataset))[0].x, batch_of(["CCO", "CCN"]).x)
    assert list(dataset.rejected) == [2, 5, 6, 7, 9, 10]
    assert "left out 6 of 8 rows" in caplog.text and "line 2: 'C1CC'" in caplog.text
    assert "valence" in dataset.rejected[5] and dataset.rejected[6] == "no SMILES"
    assert not capfd.readouterr().err


def test_a_long_list_of_rejected_rows_is_cut_to_line_numbers(table, caplog):
    MoleculeDataset(table("smiles,y\nC,1\n" + "x,1\n" * 23), "y")
    assert "line 22: 'x'" in caplog.text and "and lines 23, 24, 25" in caplog.text


def test_a_molecule_past_a_limit_is_rejected(table):
    rows = "".join(f"{'C' * atoms},1\n" for atoms in (1000, 1001, 10_001))
    dataset = MoleculeDataset(table("smiles,y\n" + rows), "y")
    assert len(dataset) == 1
    assert "limit of 1,000" in dataset.rejected[3] and "limit of 10,000 characters" in dataset.rejected[4]


@pytest.mark.parametrize(
    "content",
    [
        "id,Canonical_SMILES,y\n1,CCO,1\n2,CCN,2",
        "grade,compound,y\nB,CCO,1\nC,CCN,2",
        "mol,structure,y\nethanol,CCO,1\namine,CCN,2",
        "scaffold_smiles,smiles,y\nC,CCO,1\nC,CCN,2",
        "Hits of March\nligand;y\nCCO;1\nCCN;2",
        "Property,y\nYear,2024\n\nligand,y\nCCO,1\nCCN,2",
        "smiles,y\nCCO,1\nCCN,2\n\nNote: values, where known, are means",
    ],
)
def test_the_smiles_column_is_found(table, content):
    assert MoleculeDataset(table(content), "y").sample_keys == ["CCO", "CCN"]


def test_of_two_smiles_columns_the_user_chooses(table):
    path = table("solute,solvent,y\nCCO,CCCC,1\n")
    with pytest.raises(DataError, match=r"line 1: .*'solute' and 'solvent'.*smiles_column"):
        MoleculeDataset(path, "y")
    assert MoleculeDataset(path, "y", smiles_column="Solvent").sample_keys == ["CCCC"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("CCO,1\nCCN,2", "line 1: the table has no header"),
        ("CCO,\nCCN,2", "line 1: the table has no header"),
        ("smiles,logs2\nCCO,1", "line 1: there is no column 'logS'. Did you mean 'logs2'"),
        ("smiles,logS\nCCO,1\nCCN,<0.5", "line 3, column 'logS': '<0.5' is not a number"),
        ("smiles,logS\nethanol,1", "no row has a valid molecule in column 'smiles'.\n  line 2: 'ethanol'"),
        ("name,logS\nethanol,1", "line 1: no column holds a valid molecule"),
        ("smiles,logS\nCCO,\nCCN,NA", "no molecule has a label in 'logS'"),
    ],
)
def test_a_table_that_cannot_be_trained_on_says_why(table, content, message):
    with pytest.raises(DataError, match=message):
        MoleculeDataset(table(content), ["logS"])


def test_classes_become_whole_numbers(table):
    path = table("smiles,y\nC,High\nCC,\nCCC,none\nCCCC,low\n")
    dataset = MoleculeDataset(path, "y", classes=["none", "low", "high"])
    assert [target for _, target in dataset] == [2, 0, 1] and dataset.rejected == {3: "no class"}
    with pytest.raises(DataError, match=r"line 5, column 'y': 'low' is not in `classes`"):
        MoleculeDataset(path, "y", classes=["none", "high"])
    with pytest.raises(ConfigError, match="one target column"):
        MoleculeDataset(path, ["y", "smiles"], classes=[0, 1])


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (MoleculeDataset, dict(path="gone.xlsx", target_columns=["y"], smiles_column="ligand", sheet="March")),
        (MoleculeNet, dict(name="esol")),
        (ChEMBLSeries, {}),
    ],
)
def test_input_to_predict_keeps_every_row_in_order(table, kind, arguments):
    new = kind.read_input(table("id;SMILES\n007;CCO\n2;C1\n3;\n4;C\n4;C\n"), **arguments)
    assert new.columns == ["id", "SMILES"]
    assert new.rows == [["007", "CCO"], ["2", "C1"], ["3", ""], ["4", "C"], ["4", "C"]]
    assert new.problems == {1: "not a SMILES: RDKit cannot parse it", 2: "no SMILES"}
    assert [len(graph.atoms) for (graph,) in new.dataset] == [3, 1, 1]


@pytest.mark.parametrize(
    ("name", "content", "rows", "problems"),
    [
        ("new.csv", "CCO\nCCN\n", ["CCO", "CCN"], []),
        ("new.txt", "CCO\n", ["CCO"], []),
        ("new.csv", "CCO\nCC,ethane\nC,methane\n", ["CCO", "CC", "C"], []),
        ("new.csv", "Hits\nof\nlast\nweek\nligand,id\nCCO,1\nC,2\n", ["CCO", "C"], []),
        ("new.csv", "Parent SMILES\nCCO\nC\n", ["CCO", "C"], []),
        ("new.tsv", "Name\tParent SMILES\nethyl alcohol\tCCO\n", ["ethyl alcohol"], []),
        ("new.csv", "ligand,unit\nCCO,mol\nC,mol\n", ["CCO", "C"], []),
        ("new.txt", "CCO ethanol\nCCN ethyl amine\n", ["CCO", "CCN"], []),
        ("new.smi", "C1 broken\nCCN amine\n", ["C1", "CCN"], [0]),
        ("new.csv", 'smiles\nCCO\n""\nC\n', ["CCO", "", "C"], [1]),
        ("new.csv", "smiles\nwater\n", ["water"], [0]),
    ],
)
def test_a_bare_list_loses_no_row(table, name, content, rows, problems):
    new = MoleculeDataset.read_input(table(content, name))
    assert [row[0] for row in new.rows] == rows and list(new.problems) == problems


def test_the_chembl_series_joins_structures_and_activities_by_name():
    dataset = ChEMBLSeries()
    index = dataset.column("name").index("1520012")
    assert len(dataset) == 1017 and not np.isnan(dataset.targets).any()
    assert dataset.sample_keys[index] == Chem.CanonSmiles("O=S(=O)(Nc1cccs1)c2ccc(Oc3ccccc3c4ccccc4)c(c2)C#N")
    assert dataset[index][1].item() == pytest.approx(5.48)


class TestMoleculeNet:
    @pytest.fixture
    def shelf(self, tmp_path, monkeypatch):
        """A folder that stands in for the download server."""
        monkeypatch.setenv("MMTRAIN_DATA", str(tmp_path / "data"))
        monkeypatch.setattr(moleculenet, "URL", tmp_path.as_uri())
        return tmp_path

    def test_a_missing_set_is_downloaded_once(self, shelf, table):
        source = table("mol,expt,calc\n" + "".join(f"{text},1,2\n" for text in series(642)), "SAMPL.csv")
        assert MoleculeNet("FreeSolv").target_names == ["expt"]
        source.unlink()
        assert len(MoleculeNet("freesolv")) == 642

    def test_an_unpacked_copy_serves_for_a_gzipped_set(self, shelf, table):
        (shelf / "data/moleculenet").mkdir(parents=True)
        tasks = [f"task {number}" for number in range(27)]
        table(f"smiles,{','.join(tasks)}\n" + f"C{',0' * 27}\n" * 1427, "data/moleculenet/sider.csv")
        assert MoleculeNet("sider").target_names == tasks

    def test_another_file_of_that_name_is_refused(self, shelf, table):
        table("smiles,expt\nC,1\n", "SAMPL.csv")
        with pytest.raises(DataError, match=r"has 642 rows .* this file has 1 "):
            MoleculeNet("freesolv")

    def test_a_misspelt_name_gets_the_nearest(self, shelf):
        with pytest.raises(ConfigError, match="Did you mean 'tox21'"):
            MoleculeNet("tox12")
