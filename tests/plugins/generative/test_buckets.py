from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import BucketBatchSampler, GenerativeDataModule, VARTransformEngine
from mmtrain.plugins.generative.pixels import random_crop
from tests.plugins.generative.helpers import write_images

ENGINE = dict(type="VARTransformEngine", num_aspect_ratios=4, min_aspect_ratio=0.5, max_aspect_ratio=2.0)


def test_bucket_sizes_are_as_worked_out_on_paper():
    engine = VARTransformEngine(256, 4, 0.5, 2.0)
    assert engine.sizes == [(176, 352), (256, 256), (304, 208), (352, 176)]
    assert [engine.bucket(width, 100) for width in (10, 76, 124, 126, 900)] == [
        engine.sizes[index] for index in (0, 1, 1, 2, 3)
    ]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(1, 6), st.integers(1, 5), st.integers(0, 3))
def test_ranks_get_equally_many_pure_batches_that_cover_every_sample(buckets, batch_size, world, epoch):
    samplers = [BucketBatchSampler(buckets, batch_size, seed=0, rank=rank, world_size=world) for rank in range(world)]
    for sampler in samplers:
        sampler.set_epoch(epoch)
    shares = [list(sampler) for sampler in samplers]
    assert {len(share) for share in shares} == {len(sampler) for sampler in samplers} == {len(shares[0])}
    batches = [batch for share in shares for batch in share]
    assert all(len({buckets[index] for index in batch}) == 1 and len(batch) <= batch_size for batch in batches)
    uses = Counter(index for batch in batches for index in batch)
    assert set(uses) == set(range(len(buckets)))
    assert uses.total() == max(len(buckets), len(batches))


def test_the_order_depends_on_the_seed_and_the_epoch_alone():
    def order(seed, epoch):
        sampler = BucketBatchSampler([0, 1, 2] * 9, 4, seed=seed)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert order(0, 1) == order(0, 1)
    assert order(0, 0) != order(0, 1) != order(1, 1)


def test_the_crop_moves_and_is_mirrored_half_the_time():
    ramp = Image.fromarray(np.tile(np.arange(20, dtype=np.uint8), (16, 1)))
    torch.manual_seed(0)
    rows = np.array([np.array(random_crop(ramp, 16, 16))[0] for _ in range(200)])
    assert set(rows.min(1)) == {0, 1, 2, 3, 4}
    assert 80 < (rows[:, 0] > rows[:, 1]).sum() < 120


@pytest.mark.parametrize("dataset", ["pix_imagenet64", "ImageFolder"])
def test_training_gets_the_buckets_and_validation_does_not(tmp_path, dataset):
    write_images(tmp_path, [(100, 50), (30, 60), (50, 50), (200, 90), (70, 72)])
    data = GenerativeDataModule(dataset, tmp_path, 64, num_classes=2, var_transform_engine=ENGINE)
    shapes = sorted(tuple(batch[1].shape) for batch in data.train_dataloader())
    assert shapes == [(1, 3, 80, 32), (2, 3, 32, 80), (2, 3, 64, 64)]
    assert next(iter(data.val_dataloader()))[0].shape == (32, 3, 64, 64)


def test_latents_are_refused():
    with pytest.raises(ConfigError, match=r"var_transform_engine.*latents"):
        GenerativeDataModule("imagenet256", "anywhere", var_transform_engine=ENGINE)


def test_a_bucket_of_no_size_is_refused():
    with pytest.raises(ConfigError, match="base_image_size"):
        VARTransformEngine(16)
