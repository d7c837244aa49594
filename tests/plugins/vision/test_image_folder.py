import shutil
import unicodedata
from pathlib import Path

import pytest
import torch
import torchvision
from torchvision import transforms as theirs

from mmtrain.errors import ConfigError, DataError
from mmtrain.plugins.vision import ImageFolder
from tests.plugins.vision.helpers import write_folder


@pytest.fixture
def root(tmp_path):
    return write_folder(tmp_path / "pets")


def names(dataset, root):
    return [Path(path).relative_to(root).as_posix() for path in dataset.paths]


def test_items_equal_torchvisions(root):
    steps = [
        dict(type="Resize", size=12, interpolation="bicubic"),
        dict(type="CenterCrop", size=8),
        dict(type="Normalize", mean=[0.5] * 3, std=[0.2] * 3),
    ]
    ours = ImageFolder(f"{root}/", steps)
    steps = [theirs.Resize(12, theirs.InterpolationMode.BICUBIC), theirs.CenterCrop(8), theirs.ToTensor()]
    reference = torchvision.datasets.ImageFolder(root, theirs.Compose([*steps, theirs.Normalize(0.5, 0.2)]))
    assert (ours.classes, ours.targets) == (reference.classes, reference.targets)
    for index in range(len(reference)):
        torch.testing.assert_close(ours[index], reference[index])


def test_strays_are_ignored_and_odd_names_are_kept(root):
    for stray in (
        "cat/._0.png",
        "cat/Thumbs.db",
        "cat/.cache/1.png",
        ".git/a.png",
        "__MACOSX/a.png",
        "a.txt",
    ):
        (root / stray).parent.mkdir(exist_ok=True)
        (root / stray).write_bytes(b"junk")
    (root / "dog/more").mkdir()
    (root / "dog/more/loop").symlink_to(root / "dog")
    shutil.copy(root / "dog/0.png", root / "dog/more/Élan.JPEG")
    dataset = ImageFolder(root)
    assert dataset.classes == ["cat", "dog"]
    assert names(dataset, root)[2:] == [
        "cat/2.png",
        "dog/0.png",
        "dog/1.png",
        "dog/2.png",
        "dog/more/Élan.JPEG",
    ]
    torch.testing.assert_close(dataset[6], dataset[3])


def test_accents_give_the_same_classes_however_they_are_stored(tmp_path):
    for form in ("NFC", "NFD"):
        root = write_folder(tmp_path / form, [unicodedata.normalize(form, "été"), "fall"], per_class=1)
        assert ImageFolder(root).classes == ["fall", "été"]


def test_a_truncated_file_is_named_and_can_be_skipped(root, caplog):
    (root / "cat/1.png").write_bytes((root / "cat/1.png").read_bytes()[:200])
    with pytest.raises(DataError, match=r"1\.png: the image is truncated.*skip_damaged=True"):
        ImageFolder(root)[1]
    dataset = ImageFolder(root, skip_damaged=True)
    assert names(dataset, root)[:3] == ["cat/0.png", "cat/2.png", "dog/0.png"]
    assert dataset.targets == [0, 0, 1, 1, 1]
    assert "1.png" in caplog.text


def test_classes_keep_their_index_in_a_folder_that_lacks_some(root, caplog):
    assert set(ImageFolder(root, classes=["ant", "dog", "cat"]).targets[:3]) == {2}
    with pytest.raises(DataError, match=r"'dog' is not in classes. Did you mean 'dogs'"):
        ImageFolder(root, classes=["cat", "dogs"])
    (root / "ant").mkdir()
    assert ImageFolder(root).targets == [1, 1, 1, 2, 2, 2]
    assert "hold no images: ant" in caplog.text


def test_images_that_are_left_out_are_reported(root, caplog):
    shutil.copy(root / "dog/0.png", root / "loose.png")
    (root / "dog/phone.HEIC").touch()
    assert len(ImageFolder(root)) == 6
    assert "1 images lie in no class folder" in caplog.text
    assert "phone.HEIC" in caplog.text


def test_a_flat_folder_is_one_class(root):
    dataset = ImageFolder(root / "dog")
    assert (dataset.classes, dataset.targets) == (["dog"], [0, 0, 0])


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(DataError, match="no such folder"):
        ImageFolder(tmp_path / "gone")
    with pytest.raises(DataError, match="holds no images"):
        ImageFolder(tmp_path)


def test_nested_transforms_are_built_and_count_as_random(root):
    flip = dict(type="RandomApply", p=1.0, transforms=[dict(type="RandomHorizontalFlip", p=1.0)])
    plain, flipped = ImageFolder(root), ImageFolder(root, [flip, dict(type="ToTensor")])
    assert torch.equal(flipped[0][0], plain[0][0].flip(2))
    assert plain.deterministic
    assert not flipped.deterministic


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (dict(type="Resise", size=3), "transforms.0.type: .*Did you mean 'Resize'"),
        (dict(type="Resize", sise=3), "transforms.0.sise: .*Did you mean 'size'"),
        (dict(type="Resize", size=3, interpolation="cubic"), "interpolation: .*'bicubic'"),
        (dict(type="RandomHorizontalFlip", p=2), "transforms.0: RandomHorizontalFlip"),
    ],
)
def test_a_wrong_transform_names_its_key(root, transform, message):
    with pytest.raises(ConfigError, match=message):
        ImageFolder(root, [transform])
