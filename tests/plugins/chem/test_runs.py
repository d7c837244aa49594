import csv

import pytest

from mmtrain import Config
from mmtrain.cli import main
from mmtrain.config import check_config
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plugins.chem.moleculenet import SETS
from tests.device import ACCELERATOR
from tests.plugins.chem.helpers import series, write_assay

CONFIG = """
_base_ = ["mmtrain::_base_/mpnn.py", "mmtrain::_base_/molecules/{task}.py"]
model = dict(width=16, steps=2, num_outputs={outputs})
dataset = dict(type="MoleculeDataset", path={path!r}, target_columns={targets})
datamodule = dict(dataset=dataset, batch_size=16)
optim_wrapper = dict(optimizer=dict(lr=1e-2))
train_cfg = dict(max_epochs={epochs})
lightning = dict(accelerator={accelerator!r})
"""


def train(folder, *options, task="regression", targets=("y",), epochs=1):
    """Train on `folder / "assay.csv"`, and return the test scores."""
    fields = dict(task=task, targets=targets, outputs=len(targets), epochs=epochs, accelerator=ACCELERATOR)
    (folder / "run.py").write_text(CONFIG.format(path=str(folder / "assay.csv"), **fields))
    assert main(["train", str(folder / "run.py"), "--work-dir", str(folder), *options]) == 0
    return RunFolder.open(folder).summary()["test"]


def predict(folder, content):
    (folder / "new.csv").write_text(content)
    files = ["--input", str(folder / "new.csv"), "--out", str(folder / "out.csv")]
    assert main(["predict", str(folder / "latest/checkpoints/best.ckpt"), *files]) == 0
    return list(csv.DictReader((folder / "out.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run whose training table is gone, as when the checkpoint has been passed on."""
    folder = tmp_path_factory.mktemp("molecules")
    path = write_assay(folder / "assay.csv", series(160))
    scores = train(folder, epochs=12)
    path.unlink()
    return folder, scores


def test_the_network_learns_from_a_table(trained):
    assert trained[1]["r2"] > 0.7


def test_predict_keeps_every_row_and_gives_reasons(trained):
    rows = predict(trained[0], "name;SMILES\n=1+1;OCOCOCC1CC1\nb;C1CC\nc;\nd;CCCCc1ccccc1\ne;C\n")
    assert [row["name"] for row in rows] == ["'=1+1", "b", "c", "d", "e"]
    assert [bool(row["y"]) for row in rows] == [True, False, False, True, True]
    assert [bool(row["reason"]) for row in rows] == [False, True, True, False, False]
    assert [float(rows[0]["y"]), float(rows[3]["y"])] == pytest.approx([3 / 11, 0], abs=0.07)


def test_predict_on_no_valid_molecule_still_answers_each_row(trained):
    (row,) = predict(trained[0], "smiles\nwater\n")
    assert row["y"] == "" and "not a SMILES" in row["reason"]


def test_several_tasks_with_gaps_train_on_a_scaffold_split_in_mixed_precision(tmp_path):
    rows = (f"{text},{int('O' in text[:4])},{'' if n % 3 else n % 2}\n" for n, text in enumerate(series(80)))
    (tmp_path / "assay.csv").write_text("smiles,a,b\n" + "".join(rows))
    options = ["--cfg-options", "datamodule.split.type=ScaffoldSplit", "lightning.precision=bf16-mixed"]
    assert 0 <= train(tmp_path, *options, task="classification", targets=("a", "b"))["roc_auc"] <= 1
    (row,) = predict(tmp_path, "CCO\n")
    assert 0 < float(row["a"]) < 1 and 0 < float(row["b"]) < 1


@pytest.mark.parametrize("name", SETS)
def test_each_moleculenet_set_has_a_config_that_fits_it(name):
    cfg, targets = Config.fromfile(f"mmtrain::chem/{name}.py"), SETS[name].targets
    assert check_config(cfg) == [] and cfg.datamodule.dataset.name == name
    assert cfg.model.num_outputs == (targets if isinstance(targets, int) else len(targets))
