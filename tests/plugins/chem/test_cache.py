import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np
import pytest

from mmtrain.plugins.chem import MoleculeDataset, cache, molecules
from tests.plugins.chem.helpers import series, write_assay

SMILES = [*series(30), "not a molecule", "C"]


@pytest.fixture
def featurized(tmp_path, monkeypatch):
    """The size of each list that was featurised, and not read from the cache."""
    sizes = []
    monkeypatch.setenv("MMTRAIN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "CACHE_FROM", 1)
    monkeypatch.setattr(cache, "featurize", lambda smiles: sizes.append(len(smiles)) or molecules.featurize(smiles))
    return sizes


def test_a_second_run_reads_the_same_molecules_from_the_cache(featurized):
    first, second = (cache.cached_molecules(SMILES, "assay.csv") for _ in range(2))
    np.testing.assert_equal(asdict(first), asdict(second))
    assert featurized == [32]


def test_a_change_is_noticed_at_the_same_size_and_time(featurized, tmp_path):
    path = write_assay(tmp_path / "assay.csv", ["CCO", "CCC"])
    MoleculeDataset(path, "y")
    before = path.stat()
    path.write_text(path.read_text().replace("CCO,0.3333", "CCN,7.0000"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    dataset = MoleculeDataset(path, "y")
    assert dataset.sample_keys == ["CCN", "CCC"] and dataset.targets.tolist() == [[7], [0]]
    assert len(list(tmp_path.rglob("*.npz"))) == 1


def test_new_labels_need_no_featurising(featurized, tmp_path):
    path = write_assay(tmp_path / "assay.csv", ["CCO"])
    MoleculeDataset(path, "y")
    path.write_text(path.read_text().replace("0.3333", "7"))
    assert MoleculeDataset(path, "y").targets.tolist() == [[7]] and featurized == [1]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the cache was unpickled",)


@pytest.mark.parametrize("damage", ["cut", "empty", "bit", "pickle", "format"])
def test_a_damaged_or_old_cache_is_made_again(featurized, tmp_path, monkeypatch, damage):
    expected = cache.cached_molecules(SMILES, "assay.csv")
    (path,) = tmp_path.rglob("*.npz")
    data = path.read_bytes()
    if damage == "pickle":
        np.savez(path, stamp=np.array([Trap()]))
    elif damage == "format":
        monkeypatch.setattr(cache, "FORMAT", 0)
    else:
        path.write_bytes({"cut": data[:2000], "empty": b"", "bit": data[:1500] + b"\xff" + data[1501:]}[damage])
    np.testing.assert_equal(asdict(cache.cached_molecules(SMILES, "assay.csv")), asdict(expected))
    assert featurized == [32, 32]


def test_loaders_that_start_together_featurise_once(featurized):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: cache.cached_molecules(SMILES, "assay.csv"), range(4)))
    assert featurized == [32] and all(result.keys == results[0].keys for result in results)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(featurized, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert len(cache.cached_molecules(SMILES, "assay.csv").keys) == 32
    assert "cannot be cached" in caplog.text


def test_workers_give_the_same_molecules_in_the_same_order(monkeypatch):
    alone = molecules.featurize(SMILES)
    monkeypatch.setattr(molecules, "PARALLEL_FROM", 1)
    monkeypatch.setattr(molecules, "CHUNK", 5)
    np.testing.assert_equal(asdict(molecules.featurize(SMILES)), asdict(alone))
