import csv
import json

import pytest

from mmtrain.cli import main
from mmtrain.plugins.vision import read_image
from tests.plugins.vision.helpers import write_fashion, write_folder

CONFIG = "mmtrain::vision/fashion_mnist.py"


def predict(run, images, out):
    assert main(["predict", str(run / "checkpoints/best.ckpt"), "--input", str(images), "--out", str(out)]) == 0
    with out.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_fashion_config_learns_and_predicts_on_photos_of_any_size(tmp_path, monkeypatch):
    write_fashion(tmp_path / "fashion-mnist", train=400)
    monkeypatch.setenv("MMTRAIN_DATA", str(tmp_path))
    options = ["--work-dir", str(tmp_path / "work"), "--cfg-options", "datamodule.batch_size=16"]
    assert main(["train", CONFIG, *options]) == 0
    run = tmp_path / "work/latest"
    assert json.loads((run / "summary.json").read_text())["test"]["accuracy"] > 0.9

    photos = write_folder(tmp_path / "photos", [str(label) for label in range(10)], 1, size=(28, 28))
    read_image(photos / "1/0.png").resize((90, 60)).save(photos / "1/0.png")
    (photos / "0/0.png").write_bytes(b"junk")
    rows = predict(run, photos, tmp_path / "out.csv")
    assert [row["file"] for row in rows] == [f"{label}/0.png" for label in range(10)]
    assert "not a JPEG" in " ".join(rows[0].values())
    assert "Trouser" in rows[1].values()
    assert "Ankle boot" in rows[9].values()


def test_a_misspelt_transform_is_found_with_the_other_mistakes(capsys):
    options = ["datamodule.dataset.transforms=[dict(type='RandomCorp', size=28)]", "model.hiden=3"]
    assert main(["check", CONFIG, "--cfg-options", *options]) == 2
    message = capsys.readouterr().err
    assert "Did you mean 'RandomCrop'" in message
    assert "Did you mean 'hidden'" in message


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_folder_config_trains_a_timm_model_and_predicts_with_no_augmentation(tmp_path, monkeypatch):
    write_folder(tmp_path / "images/train", per_class=8)
    write_folder(tmp_path / "images/val")
    monkeypatch.chdir(tmp_path)
    options = [
        "model.name=test_resnet",
        "model.pretrained=False",
        "model.num_classes=2",
        "train_cfg.max_epochs=1",
    ]
    workers = ["train_dataloader.num_workers=0", "val_dataloader.num_workers=0"]
    assert main(["train", "mmtrain::vision/image_folder.py", "--cfg-options", *options, *workers]) == 0
    run = tmp_path / "work_dirs/image_folder/latest"
    (tmp_path / "images/val/dog/1.png").write_bytes((tmp_path / "images/val/dog/0.png").read_bytes())
    rows = predict(run, tmp_path / "images/val/dog", tmp_path / "out.csv")
    assert [row.pop("file") for row in rows] == ["0.png", "1.png", "2.png"]
    assert rows[0] == rows[1]
    assert {"cat", "dog"} & set(rows[0].values())
