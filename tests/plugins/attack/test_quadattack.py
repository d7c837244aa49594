import pytest
import torch
from torch import nn

from mmtrain.errors import ConfigError
from mmtrain.plugins.attack import QuadAttack, TopKCWLoss
from tests.plugins.attack.helpers import ranks_first, tiny_batch, tiny_classifier

IMAGES, LABELS, TARGETS, _ = tiny_batch()


def attack(images=IMAGES, targets=TARGETS, labels=LABELS, classifier=None, **settings):
    with torch.no_grad():
        return QuadAttack(classifier or tiny_classifier(), **{"lr": 0.01, **settings})(images, targets, labels)


@pytest.mark.parametrize("loss", ["QuadraticLoss", "TopKCWLoss", "DistillationLoss"])
def test_each_loss_puts_the_targets_first_in_order(loss):
    outputs, delta = attack(loss=dict(type=loss))
    assert ranks_first(tiny_classifier(), IMAGES + delta, TARGETS).all()
    assert torch.equal((IMAGES + delta).clamp(0, 1), IMAGES + delta)
    torch.testing.assert_close(outputs.logits, tiny_classifier().eval()(IMAGES + delta), atol=1e-4, rtol=0)


def test_on_a_linear_classifier_the_search_comes_close_to_the_least_distance():
    # Logits (w·x, 0) with w·x = 2: the boundary is 2 / ‖w‖ away, and ‖w‖ is √(10·11·21 / 6).
    linear = nn.Linear(10, 2)
    linear.weight.data = torch.stack([torch.arange(1.0, 11.0), torch.zeros(10)])
    linear.bias.data = torch.tensor([2 - 27.5, 0])
    images, least = torch.full((1, 1, 2, 5), 0.5), 2 / 385**0.5
    classifier = nn.Sequential(nn.Flatten(), linear)
    norms = [
        attack(images, torch.tensor([[1]]), torch.tensor([0]), classifier, lr=0.0022, rounds=rounds)[1].norm()
        for rounds in (1, 4)
    ]
    assert least < norms[1] <= norms[0]
    assert norms[1] < 1.05 * least


def test_c_is_bisected_for_each_image_and_widened_until_one_round_succeeds(monkeypatch):
    tried = []

    def descend(self, images, targets, labels, c, round_, best):
        tried.append(c.tolist())
        success = c >= torch.tensor([4, 500])
        best.update(images, c, success)
        yield success

    monkeypatch.setattr(QuadAttack, "_descend", descend)
    attack(IMAGES[:2], TARGETS[:2], LABELS[:2], rounds=4)
    assert tried == [[10, 10], [5, 105], [2.5, 1052.5], [3.75, 578.75]]


def test_widening_rescues_a_range_that_is_too_weak():
    def successes(widen):
        _, delta = attack(steps=40, rounds=4, c_range=(0, 1e-3), widen=widen)
        return ranks_first(tiny_classifier(), IMAGES + delta, TARGETS).sum()

    assert (successes(1), successes(30)) == (0, len(IMAGES))


def test_rounding_in_the_loop_keeps_only_what_survives_8_bits():
    def survivors(uint8):
        _, delta = attack(uint8=uint8, steps=100)
        saved = ((IMAGES + delta) * 255).round().to(torch.uint8)
        return ranks_first(tiny_classifier(), saved / 255, TARGETS).sum()

    assert survivors(False) < survivors(True) == len(IMAGES)


def test_a_success_in_mixed_precision_holds_in_full_precision():
    with torch.autocast("cpu", torch.bfloat16):
        outputs, delta = attack()
    assert outputs.logits.dtype == delta.dtype == torch.float32
    assert ranks_first(tiny_classifier(), IMAGES + delta, TARGETS).all()


def test_an_image_is_attacked_alike_in_any_batch():
    together, alone = attack(steps=10)[1], attack(IMAGES[3:4], TARGETS[3:4], LABELS[3:4], steps=10)[1]
    torch.testing.assert_close(alone[0], together[3], atol=1e-4, rtol=0)


def test_impossible_orders_are_reported_with_no_nan():
    outputs, delta = attack(classifier=tiny_classifier(features=3), steps=5)
    assert 0 < outputs.feasible.sum() < len(IMAGES)
    assert delta.isfinite().all()


def test_mistakes_are_explained():
    class MeanLoss(TopKCWLoss):
        def forward(self, *args):
            return super().forward(*args).mean()

    with pytest.raises(ConfigError, match=r"images in \[0, 1\], but these run from -1 to 1.*Normalize"):
        attack(IMAGES * 2 - 1)
    with pytest.raises(ConfigError, match=r"K is 10.*below the number of classes, 10"):
        attack(targets=torch.arange(10).repeat(7, 1))
    with pytest.raises(ConfigError, match="one value per image"):
        attack(loss=dict(type=MeanLoss))
    with pytest.raises(ConfigError, match="c_range must be"):
        attack(c_range=(5, 1))
