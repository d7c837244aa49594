import copy

import pytest
import torch
from torch import nn
from torch.distributions import Bernoulli, Categorical, kl_divergence

from mmtrain.errors import ConfigError
from mmtrain.plugins.flit.vat import adversarial_outputs, divergence


def predict_with_vat(model, inputs, task, **options):
    outputs, moved = adversarial_outputs(model, inputs, task, **options)
    return outputs, divergence(outputs.detach(), moved, task)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(("task", "distribution"), [("binary", Bernoulli), ("multiclass", Categorical)])
def test_the_divergence_of_logits_is_torchs_kl(task, distribution):
    clean, moved = torch.randn(2, 5, 3)
    expected = kl_divergence(distribution(logits=clean), distribution(logits=moved)).reshape(5, -1)
    torch.testing.assert_close(divergence(clean, moved, task), expected)


@pytest.mark.parametrize("scale", [1.0, 1e-12])
def test_a_linear_model_is_moved_along_its_weights(scale):
    model = nn.Sequential(nn.Flatten(), nn.Linear(12, 1, bias=False))
    model[1].weight.data *= scale
    inputs = torch.randn(8, 3, 2, 2)
    outputs, vat = predict_with_vat(model, inputs, "regression", eps=2.5)
    assert torch.equal(outputs, model(inputs))
    torch.testing.assert_close(vat, (2.5 * model[1].weight.norm()).square().expand(8, 1), rtol=1e-3, atol=0)


def test_dropout_does_not_drown_the_probe():
    model = nn.Sequential(nn.Dropout(0.5), nn.Linear(30, 1))
    masks = []
    model[0].register_forward_hook(lambda _, __, out: masks.append(out != 0))
    _, vat = predict_with_vat(model, torch.randn(8, 30), "regression", eps=0.1)
    steepest = (2 * masks[0] * model[1].weight).norm(dim=1, keepdim=True)
    torch.testing.assert_close(vat, (0.1 * steepest).square(), rtol=1e-3, atol=0)


def test_half_precision_does_not_drown_the_probe():
    model = nn.Linear(30, 1)
    with torch.autocast("cpu", torch.bfloat16):
        _, vat = predict_with_vat(model, torch.randn(8, 30), "regression", eps=2.5)
    torch.testing.assert_close(vat, (2.5 * model.weight.norm()).square().expand(8, 1), rtol=0.05, atol=0)


def test_batch_norm_statistics_move_as_in_one_plain_pass():
    model, inputs = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 3)), torch.randn(8, 4)
    plain = copy.deepcopy(model)
    plain(inputs)
    outputs, vat = predict_with_vat(model, inputs, "multiclass", eps=2.5)
    (outputs.sum() + vat.sum()).backward()
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)


def test_a_named_layer_is_changed_where_the_input_cannot_be():
    model, tokens = nn.Sequential(nn.Embedding(9, 5), nn.Linear(5, 1)), torch.arange(9)
    with pytest.raises(ConfigError, match=r"vat_layer: .* got torch\.int64"):
        predict_with_vat(model, tokens, "regression", eps=1.0)
    _, vat = predict_with_vat(model, tokens, "regression", eps=1.0, layer="0")
    torch.testing.assert_close(vat, model[1].weight.norm().square().expand(9, 1), rtol=1e-3, atol=0)
    assert not model[0]._forward_hooks
