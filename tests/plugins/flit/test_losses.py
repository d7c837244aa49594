import math

import pytest
import torch
import torch.nn.functional as F

from mmtrain.errors import ConfigError
from mmtrain.registry import LOSSES

NAMES = ["FedFocalLoss", "FLITLoss", "FedVATLoss", "FLITPlusLoss"]
OTHERS = dict(global_loss=torch.tensor([2.0, 1.0]), vat=torch.tensor([0.4, 0.2]), global_vat=torch.tensor([0.1, 0.5]))


def by_hand(difficulties, objectives, mean, gamma=0.5):
    pairs = zip(difficulties, objectives, strict=True)
    return sum((1 - math.exp(-d / (mean + 1e-7)) + 1e-7) ** gamma * t for d, t in pairs) / len(objectives)


@pytest.mark.parametrize(
    ("name", "difficulties", "objectives"),
    [
        ("FedFocalLoss", [1, 3], [1, 3]),
        ("FLITLoss", [1, 5], [1, 3]),
        ("FedVATLoss", [1.2, 3.1], [1.4, 3.2]),
        ("FLITPlusLoss", [1.35, 5.1], [1.4, 3.2]),
    ],
)
def test_the_value_is_the_one_worked_out_on_paper(name, difficulties, objectives):
    value = LOSSES.build(dict(type=name))(torch.tensor([1.0, 3.0]), **OTHERS)
    assert value.item() == pytest.approx(by_hand(difficulties, objectives, sum(difficulties) / 2))


def test_the_running_mean_moves_before_it_is_used_and_reset_forgets_it():
    loss = LOSSES.build(dict(type="FedFocalLoss", gamma=2))
    loss(torch.tensor([1.0, 3.0]))
    assert loss(torch.tensor([7.0])).item() == pytest.approx(by_hand([7], [7], 0.8 * 2 + 0.2 * 7, gamma=2))
    loss.reset()
    assert loss(torch.tensor([7.0])).item() == pytest.approx(by_hand([7], [7], 7, gamma=2))


def test_a_missing_label_counts_in_no_mean_and_its_task_keeps_its_own():
    loss, nan = LOSSES.build(dict(type="FedFocalLoss")), math.nan
    for rows, means in [
        ([[1, nan], [3, nan]], [2, nan]),
        ([[nan, 5], [nan, nan]], [2, 5]),
        ([[nan, nan], [nan, nan]], [2, 5]),
        ([[7, 10], [nan, nan]], [3, 6]),
    ]:
        values = torch.tensor(rows, requires_grad=True)
        total = loss(values, mask=~values.isnan())
        total.backward()
        torch.testing.assert_close(loss.running_mean, torch.tensor(means).float(), equal_nan=True)
        assert values.grad.isfinite().all() and not values.grad[values.isnan()].any()
    assert total.item() == pytest.approx((by_hand([7], [7], 3) + by_hand([10], [10], 6)) / 2)


def test_no_focus_and_no_vat_weight_is_the_plain_loss():
    loss = LOSSES.build(dict(type="FLITPlusLoss", gamma=0, vat_weight=0))
    assert loss(torch.tensor([1.0, 3.0]), **OTHERS).item() == 2


def test_gradient_flows_through_the_weight_but_not_the_mean_or_the_global_model():
    own, of_global = torch.tensor([2.0], requires_grad=True), torch.tensor([1.0], requires_grad=True)
    LOSSES.build(dict(type="FLITLoss", gamma=1))(own, global_loss=of_global).backward()
    # φ = 2ℓ − ℓᴳ = 3 = m, so dL/dℓ = (1 − 1/e) + ℓ · (2/m) / e.
    assert own.grad.item() == pytest.approx(1 - 1 / math.e + 4 / 3 / math.e)
    assert of_global.grad is None


@pytest.mark.parametrize("name", NAMES)
def test_the_weighting_turns_the_gradient(name):
    torch.manual_seed(0)
    labels = torch.randint(3, (64,))
    logits = (torch.randn(64, 3) + F.one_hot(labels)).requires_grad_()
    losses = F.cross_entropy(logits, labels, reduction="none")
    others = {key: torch.rand(64) for key in OTHERS}
    (weighted,) = torch.autograd.grad(LOSSES.build(dict(type=name))(losses, **others), logits, retain_graph=True)
    (plain,) = torch.autograd.grad(losses.mean(), logits)
    assert 0.8 < F.cosine_similarity(weighted.flatten(), plain.flatten(), dim=0) < 0.999


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("values", [[0.0, 0.0], [0.0, 1.0], [-1.0, 2.0]])
def test_losses_of_zero_or_below_give_a_finite_gradient(values, dtype):
    own = torch.tensor(values, dtype=dtype, requires_grad=True)
    LOSSES.build(dict(type="FedFocalLoss"))(own).backward()
    assert own.grad.isfinite().all()


def test_a_loss_already_reduced_to_its_mean_is_refused():
    with pytest.raises(ConfigError, match="per-sample losses"):
        LOSSES.build(dict(type="FedFocalLoss"))(torch.tensor(1.0))


@pytest.mark.parametrize("missing", list(OTHERS))
def test_a_missing_term_is_named(missing):
    with pytest.raises(ConfigError, match=f"FLITPlusLoss needs {missing},"):
        LOSSES.build(dict(type="FLITPlusLoss"))(torch.ones(2), **{**OTHERS, missing: None})
