import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import RandomNDataset
from mmtrain.registry import DATASETS

SHAPE = (1, 2, 2)


def test_the_length_is_exact_and_the_classes_take_turns():
    items = list(DATASETS.build(dict(type="RandomNDataset", latent_shape=SHAPE, num_classes=3, max_num_instances=7)))
    assert [label for _, label, _ in items] == [0, 1, 2, 0, 1, 2, 0]
    names = [name for *_, name in items]
    assert names == sorted(set(names))


def test_noise_depends_on_the_seed_and_the_index_alone():
    state = torch.get_rng_state()
    noise = RandomNDataset(SHAPE, 3, 7)[5][0]
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(noise, RandomNDataset(SHAPE, 10, 99, selected_classes=[4])[5][0])
    assert not torch.equal(noise, RandomNDataset(SHAPE, 3, 7)[4][0])
    assert not torch.equal(noise, RandomNDataset(SHAPE, 3, 7, seed=1)[5][0])


def test_noise_is_standard_normal_and_never_repeats():
    noise = torch.stack([item[0] for item in RandomNDataset((1, 4, 4), 10, 2000)]).flatten(1)
    assert len(noise.unique(dim=0)) == 2000
    torch.testing.assert_close(noise.T.cov(), torch.eye(16), atol=0.12, rtol=0)


def test_each_class_gets_each_seed():
    items = list(RandomNDataset(SHAPE, 10, 1, seeds="1, 2,3", selected_classes=[7, 4]))
    assert [label for _, label, _ in items] == [7, 4] * 3
    assert items[3][2] == "000003_class4_seed2.png"
    for (noise, _, _), seed in zip(items, [1, 1, 2, 2, 3, 3], strict=True):
        assert torch.equal(noise, torch.randn(SHAPE, generator=torch.Generator().manual_seed(seed)))


@given(st.lists(st.integers(0, 2**40), min_size=1, max_size=5), st.sampled_from([",", ", ", " ,"]))
def test_seeds_as_text_equal_seeds_as_a_list(seeds, comma):
    assert RandomNDataset(SHAPE, seeds=comma.join(map(str, seeds))).seeds == seeds


@pytest.mark.parametrize(
    "wrong",
    [dict(seeds="1;2"), dict(seeds=[]), dict(seeds=[-1]), dict(selected_classes=[3]), dict(latent_shape=(4, 4))],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        RandomNDataset(**{"latent_shape": SHAPE, "num_classes": 3, **wrong})
