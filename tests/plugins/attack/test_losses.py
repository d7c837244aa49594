import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from mmtrain.errors import ConfigError
from mmtrain.plugins.attack import AttackOutputs
from mmtrain.registry import LOSSES

LOGITS = torch.tensor([[1.0, 4.0, 2.0, 3.0]])
LABELS = torch.tensor([1])


def test_cw_is_the_mean_shortfall_of_each_prefix():
    loss = LOSSES.build(dict(type="TopKCWLoss"))
    # {3} is 4 − 3 short, {3, 0} is 4 − 1 short, and so is {3, 0, 2}.
    assert loss(LOGITS, torch.tensor([[3, 0, 2]]), LABELS).item() == pytest.approx(7 / 3)
    # {3} is 1 short of a later target, and {3, 1} leads.
    assert loss(LOGITS, torch.tensor([[3, 1]]), LABELS).item() == pytest.approx(1 / 2)


def test_distillation_equals_scipys_divergence(tmp_path):
    similarity = np.arange(16).reshape(4, 4) / 16
    np.save(tmp_path / "words.npy", similarity)
    for source, others in ((None, (0, 0)), (tmp_path / "words.npy", (7 / 16, 8 / 16))):
        loss = LOSSES.build(dict(type="DistillationLoss", similarity=source))
        expected = entropy(softmax([9.7, *others, 10]), softmax(LOGITS[0].numpy()))
        assert loss(LOGITS, torch.tensor([[3, 0]]), LABELS).item() == pytest.approx(expected, rel=1e-5)


def test_distillation_refuses_a_ladder_that_ends_below_the_rest():
    with pytest.raises(ConfigError, match="At K = 40"):
        LOSSES.build(dict(type="DistillationLoss"))(torch.zeros(1, 50), torch.arange(40)[None], LABELS)


def test_the_quadratic_loss_is_a_squared_distance_with_the_true_gradient():
    loss = LOSSES.build(dict(type="QuadraticLoss"))

    def value(features):
        return loss(AttackOutputs(features, features, torch.eye(4).double()), torch.tensor([[3]]), LABELS)

    features = LOGITS.double().requires_grad_()
    assert value(features).item() == pytest.approx(2 * 0.6**2)
    assert torch.autograd.gradcheck(value, features)
