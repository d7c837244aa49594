import pytest
import torch

from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import DiT

TIMES, LABELS = torch.tensor([0.2, 0.9]), torch.tensor([0, 2])


@pytest.fixture
def model():
    torch.manual_seed(0)
    model = DiT(in_channels=3, num_classes=2, patch_size=4, width=16, depth=2, num_heads=2)
    for parameter in model.parameters():  # it starts at zero everywhere
        parameter.data.normal_(std=0.3)
    return model


@pytest.mark.parametrize("size", [(16, 16), (16, 48), (32, 8)])
def test_any_height_and_width_come_back(model, size):
    assert model(torch.randn(2, 3, *size), TIMES, LABELS).shape == (2, 3, *size)


def test_with_no_attention_a_pixel_moves_only_its_own_patch(model):
    for block in model.blocks:
        block.projection.weight.data.zero_()
    x = torch.randn(2, 3, 8, 12)
    moved = x.clone()
    moved[0, 1, 5, 9] += 1
    expected = torch.zeros_like(x, dtype=torch.bool)
    expected[0, :, 4:8, 8:12] = True
    assert torch.equal(model(x, TIMES, LABELS) != model(moved, TIMES, LABELS), expected)


def test_the_time_the_label_and_the_place_all_matter(model):
    x = torch.zeros(2, 3, 8, 8)
    output = model(x, TIMES, LABELS)
    assert not torch.allclose(output, model(x, TIMES.flip(0), LABELS))
    assert not torch.allclose(output, model(x, TIMES, LABELS.flip(0)))
    assert not torch.allclose(output[..., :4], output[..., 4:])


def test_the_attention_used_in_training_equals_torchs(model):
    x = torch.randn(2, 3, 8, 12)
    with torch.no_grad():
        fused = model(x, TIMES, LABELS)
    torch.testing.assert_close(model(x, TIMES, LABELS), fused, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("shape", "key"), [((1, 8, 8), "in_channels"), ((3, 8, 10), "patch_size")])
def test_an_input_that_does_not_fit_names_the_argument(model, shape, key):
    with pytest.raises(ConfigError, match=key):
        model(torch.zeros(2, *shape), TIMES, LABELS)
