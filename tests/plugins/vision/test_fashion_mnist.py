import shutil

import numpy as np
import pytest
import torch

from mmtrain.errors import DataError
from mmtrain.plugins.vision import FashionMNIST, fashion_mnist
from tests.plugins.vision.helpers import write_fashion, write_idx


def test_items_are_the_files_pixels_over_255(tmp_path):
    pixels = np.arange(2 * 28 * 28).reshape(2, 28, 28) % 256
    write_idx(tmp_path / "t10k-images-idx3-ubyte.gz", pixels)
    write_idx(tmp_path / "t10k-labels-idx1-ubyte.gz", np.array([9, 2]))
    expected = torch.tensor(pixels[1:] / 255, dtype=torch.float32)
    torch.testing.assert_close(FashionMNIST(False, tmp_path)[1], (expected, 2))
    flipped = FashionMNIST(False, tmp_path, [dict(type="RandomVerticalFlip", p=1.0)])
    torch.testing.assert_close(flipped[1][0], expected.flip(1))


def test_files_are_taken_from_the_data_folder_then_debians_and_then_downloaded(tmp_path, monkeypatch):
    server = write_fashion(tmp_path / "server", train=10)

    def download(url, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(server / url.rpartition("/")[2], target)

    monkeypatch.setattr(fashion_mnist, "download", download)
    monkeypatch.setattr(fashion_mnist, "DEBIAN_FOLDER", write_fashion(tmp_path / "debian", train=20))
    monkeypatch.setenv("MMTRAIN_DATA", str(tmp_path / "data"))
    assert len(FashionMNIST()) == 20
    (tmp_path / "debian").rename(tmp_path / "away")
    assert len(FashionMNIST()) == 10
    (tmp_path / "away").rename(tmp_path / "debian")
    assert len(FashionMNIST()) == 10


def test_a_cut_file_is_named(tmp_path):
    path = write_fashion(tmp_path) / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(DataError, match=r"train-images-idx3-ubyte\.gz: not a whole IDX file"):
        FashionMNIST(root=tmp_path)
