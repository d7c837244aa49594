import sys
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import chisquare

from mmtrain.errors import ConfigError, DataError
from mmtrain.plugins.attack import AttackDataset, ImageNetPhotos
from tests.plugins.attack.helpers import tiny_classifier, tiny_images
from tests.plugins.vision.helpers import write_folder

IMAGES = tiny_images(100)


def targets_by_id(dataset):
    return {item[3]: item[2].tolist() for item in (dataset[index] for index in range(len(dataset)))}


@settings(max_examples=20)
@given(st.integers(1, 9), st.integers(0, 2**40))
def test_targets_are_distinct_false_classes_fixed_by_seed_and_id(k, seed):
    whole = targets_by_id(AttackDataset(IMAGES, k, seed))
    for sample_id, targets in whole.items():
        assert len(set(targets) & set(range(10)) - {sample_id % 10}) == k
    part = targets_by_id(AttackDataset(IMAGES, k, [seed + 1, seed], max_samples=9))
    assert len(part) == 9
    assert all(targets[1] == whole[sample_id] for sample_id, targets in part.items())
    assert any(targets[0] != targets[1] for targets in part.values())


def test_every_order_is_as_likely_as_any_other():
    dataset = AttackDataset([(torch.zeros(1, 2, 2), 1)] * 3000, k=2, num_classes=4)
    counts = Counter(map(tuple, targets_by_id(dataset).values()))
    assert len(counts) == 6
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_only_images_that_the_classifier_gets_right_are_kept_with_their_ids():
    images, labels = IMAGES.tensors
    right = (tiny_classifier().eval()(images).argmax(1) == labels).nonzero()[:, 0].tolist()
    whole = targets_by_id(AttackDataset(IMAGES, 3))
    assert targets_by_id(AttackDataset(IMAGES, 3, correct_by=tiny_classifier())) == {i: whole[i] for i in right}
    few = AttackDataset(IMAGES, 3, correct_by=tiny_classifier(), max_samples=2)
    assert len(set(few.ids) & set(right)) == 2


def test_pil_images_become_tensors():
    sample, label, _, sample_id = AttackDataset([(Image.new("RGB", (3, 2), "red"), 1)], k=1)[0]
    assert (sample.shape, sample[:, 0, 0].tolist(), label, sample_id) == ((3, 2, 3), [1, 0, 0], 1, 0)


def test_k_must_be_below_the_number_of_classes():
    with pytest.raises(ConfigError, match=r"k: K is 10.*below the number of classes, 10"):
        AttackDataset(IMAGES, k=10)


def test_foolboxs_photos_are_found_without_importing_it():
    photos = ImageNetPhotos()
    assert (len(photos), len(photos.classes), photos.classes[photos[0][1]]) == (20, 1000, "bull mastiff")
    assert "foolbox" not in sys.modules


def test_part_of_imagenet_keeps_imagenets_indices(tmp_path):
    assert ImageNetPhotos(write_folder(tmp_path / "a", ["n01443537", "n15075141"], 1)).targets == [1, 999]
    with pytest.raises(DataError, match=r"'cat' is not in classes.*such as n01440764"):
        ImageNetPhotos(write_folder(tmp_path / "b"))
