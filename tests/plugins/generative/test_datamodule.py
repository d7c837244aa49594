import numpy as np
import pytest
import torch
from PIL import Image

from mmtrain.engine import ranks
from mmtrain.errors import ConfigError, DataError
from mmtrain.plugins.generative import GenerativeDataModule, PixelFolder
from tests.plugins.generative.helpers import write_images
from tests.plugins.vision.helpers import write_fashion


@pytest.fixture
def root(tmp_path):
    return write_images(tmp_path / "train", [(40, 30)] * 10)


def module(root, **changes):
    return GenerativeDataModule(**{"train_dataset": "pix_imagenet64", "train_root": root, "num_classes": 2, **changes})


def of_items(items, **settings):
    return GenerativeDataModule(dict(type=lambda: items), **{"num_classes": 2, "latent_shape": (3, 4, 4), **settings})


def test_no_workers_and_a_second_setup_both_work(root):
    data = module(root, train_num_workers=0, train_prefetch_factor=3, train_batch_size=4)
    data.setup("fit")
    data.setup("fit")
    assert [len(labels) for *_, labels in data.train_dataloader()] == [4, 4, 2]


def test_each_loader_takes_its_own_settings(root):
    data = module(
        root,
        **dict(train_num_workers=1, train_prefetch_factor=5, eval_num_workers=2, pred_num_workers=0),
        **dict(eval_batch_size=4, eval_max_num_instances=6, pred_batch_size=3, pred_max_num_instances=7),
        test_gen_root=root.parent / "samples",
    )
    train, *others = (data.train_dataloader(), data.val_dataloader(), data.test_dataloader(), data.predict_dataloader())
    assert (train.num_workers, train.prefetch_factor) == (1, 5)
    assert [loader.num_workers for loader in others] == [2, 2, 0]
    assert [list(map(len, loader.batch_sampler)) for loader in others] == [[4, 2], [4, 2], [3, 3, 1]]


def test_seeds_and_selected_classes_reach_prediction_only():
    data = GenerativeDataModule(latent_shape=(4, 2, 2), pred_seeds="1, 2,3", pred_selected_classes=[9, 5])
    ((noise, labels, names),) = data.predict_dataloader()
    assert (noise.shape, labels.tolist(), type(names)) == ((6, 4, 2, 2), [9, 5] * 3, list)
    assert next(iter(data.val_dataloader()))[1].tolist() == list(range(32))


@pytest.mark.parametrize("stage", ["val", "predict"])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_ten_items_on_four_ranks_yield_ten(monkeypatch, stage, batch_size):
    sizes = dict(eval_max_num_instances=10, pred_max_num_instances=10)
    data = GenerativeDataModule(latent_shape=(1, 2, 2), eval_batch_size=batch_size, pred_batch_size=batch_size, **sizes)
    make = getattr(data, f"{stage}_dataloader")
    alone, shared = [batch[2] for batch in make()], []
    monkeypatch.setattr(ranks, "world_size", lambda: 4)
    for rank in range(4):
        monkeypatch.setattr(ranks, "rank", lambda rank=rank: rank)
        shared += [batch[2] for batch in make()]
    assert sorted(shared) == alone
    assert sum(map(len, shared)) == 10


def test_ranks_train_on_different_samples(root, monkeypatch):
    monkeypatch.setattr(ranks, "world_size", lambda: 2)
    seen = []
    for rank in range(2):
        monkeypatch.setattr(ranks, "rank", lambda rank=rank: rank)
        seen += module(root).train_dataloader().sampler
    assert sorted(seen) == list(range(10))


def test_unequal_shapes_are_an_error():
    data = of_items([(torch.rand(3, 4, 4), 0), (torch.rand(3, 4, 5), 1)])
    with pytest.raises(DataError, match=r"\(3, 4, 4\) and \(3, 4, 5\)"):
        list(data.train_dataloader())


def test_a_registered_data_set_gives_both_ranges_at_the_size_asked_for(tmp_path):
    settings = dict(train_dataset="FashionMNIST", train_root=write_fashion(tmp_path, 10, 10), num_classes=10)
    for size, side in ((None, 28), (16, 16)):
        data = GenerativeDataModule(**settings, train_image_size=size, latent_shape=(1, side, side))
        ((unit, signed, labels),) = data.train_dataloader()
        assert (unit.shape, sorted(labels.tolist())) == ((10, 1, side, side), list(range(10)))
        torch.testing.assert_close(signed, 2 * unit - 1)


def test_the_vision_folder_gets_the_same_crop_as_the_factories(root):
    adapted = module(root, train_dataset="ImageFolder", train_image_size=16).train_dataloader().dataset
    torch.testing.assert_close(adapted[3], PixelFolder(root, 16)[3], rtol=0, atol=0)


@pytest.mark.parametrize(
    "image",
    [
        Image.new("RGB", (4, 4), (51, 51, 51)),
        np.full((4, 4, 3), 51, np.uint8),
        np.full((4, 4, 3), 0.2),
        torch.full((3, 4, 4), 51, dtype=torch.uint8),
    ],
)
def test_images_may_be_pictures_arrays_or_tensors(image):
    ((_, signed, _),) = of_items([(image, np.int64(1))]).train_dataloader()
    torch.testing.assert_close(signed, torch.full((1, 3, 4, 4), -0.6))


@pytest.mark.parametrize(
    ("item", "said"),
    [
        ((torch.full((3, 4, 4), -1.0), 0), "not normalised"),
        ((torch.zeros(5), 0), "1 or 3 channels"),
        ((torch.zeros(3, 4, 4), 0.5), "no class index"),
        (dict(image=0), "must be"),
    ],
)
def test_items_that_are_no_labelled_images_are_refused(item, said):
    with pytest.raises(ConfigError, match=said):
        of_items([item]).setup("fit")


def test_the_batch_transform_changes_training_only(root):
    data = module(root, batch_transform=lambda batch: [batch[0], 0 * batch[1], batch[2]])
    assert not next(iter(data.train_dataloader()))[1].any()
    assert next(iter(data.val_dataloader()))[1].any()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        (dict(train_image_size=32), "train_image_size: It is 32"),
        (dict(train_root=None), "train_root"),
        (dict(train_dataset="pix_imagenet46"), "Did you mean 'pix_imagenet64'"),
        (dict(train_dataset=dict(type="pix_imagenet64", root="other")), "train_root"),
        (dict(num_classes=1), "num_classes.*0 to 1"),
        (dict(latent_shape=(4, 8, 8)), r"latent_shape.*\(3, 64, 64\)"),
        (dict(pred_selected_classes=[2]), "pred_selected_classes"),
        (dict(eval_batch_size=0), "eval_batch_size"),
    ],
)
def test_a_clash_is_refused_by_its_key(root, changes, said):
    with pytest.raises(ConfigError, match=said):
        module(root, **changes).setup("fit")


def test_a_size_that_finished_items_do_not_have_is_refused():
    with pytest.raises(ConfigError, match=r"train_image_size.*\(4, 4\)"):
        of_items([(torch.zeros(3, 4, 4), torch.zeros(3, 4, 4), 0)], train_image_size=8).setup("fit")


def test_reference_images_are_cropped_to_the_samples_and_can_be_skipped(root):
    (root / "cat/0.png").write_bytes(b"no image")
    settings = dict(test_nature_root=root, eval_max_num_instances=2)
    with pytest.raises(DataError, match=r"0\.png"):
        list(module(root, **settings).test_dataloader())
    skipping = dict(type="imagenet256", skip_damaged=True)
    real, noise = module(root, train_dataset=skipping, **settings).test_dataloader()
    assert (real.images.shape, noise[0].shape) == ((9, 3, 256, 256), (2, 4, 32, 32))


def test_classes_with_no_images_are_warned_of(root, capsys):
    module(root, num_classes=1000).setup("fit")
    assert "images of 2 classes" in capsys.readouterr().out
