import pytest
import torch
from torch import nn

from mmtrain.errors import ConfigError, RunError
from mmtrain.plugins.generative import EulerSampler, FlowMatchingTrainer

DATA, LABELS = torch.full((4000, 1, 2, 2), 0.5), torch.arange(4000) % 3


class PointFlow(nn.Module):
    """The exact velocity if every image is `point`, plus an `offset`. It keeps what it was given."""

    num_classes = 3

    def __init__(self, point=0.5, offset=0.0):
        super().__init__()
        self.point, self.offset = point, offset

    def forward(self, x, t, labels):
        self.given = x, t, labels
        return (self.point - x) / (1 - t.view(-1, 1, 1, 1)) + self.offset


def step(model, **settings):
    torch.manual_seed(0)
    return float(FlowMatchingTrainer(model, **settings).step_loss((None, DATA, LABELS)))


def test_the_loss_is_the_squared_error_from_the_exact_velocity():
    assert step(PointFlow()) == pytest.approx(0, abs=1e-8)
    assert step(PointFlow(offset=3)) == pytest.approx(9)


@pytest.mark.parametrize(("sampling", "below_a_quarter"), [("uniform", 0.25), ("logit_normal", 0.136)])
def test_times_follow_their_distribution_and_mix_in_standard_noise(sampling, below_a_quarter):
    step(model := PointFlow(), time_sampling=sampling)
    x, t, _ = model.given
    assert float((t < 0.25).float().mean()) == pytest.approx(below_a_quarter, abs=0.02)
    noise = (x[:, 0, 0, 0] - 0.5 * t) / (1 - t)
    assert [float(noise.mean()), float(noise.std())] == pytest.approx([0, 1], abs=0.05)


def test_a_tenth_of_the_labels_become_the_null_class():
    step(model := PointFlow())
    dropped = model.given[2] == 3
    assert float(dropped.float().mean()) == pytest.approx(0.1, abs=0.015)
    assert torch.equal(model.given[2][~dropped], LABELS[~dropped])


def test_the_exact_flow_generates_its_image():
    images = FlowMatchingTrainer(PointFlow(), EulerSampler(3)).generate(torch.randn(2, 1, 2, 2), LABELS[:2])
    assert torch.equal(images, torch.full((2, 1, 2, 2), 191, dtype=torch.uint8))


def test_samples_that_are_not_finite_are_never_stored_as_black():
    with pytest.raises(RunError, match="not finite"):
        FlowMatchingTrainer(PointFlow(float("nan"))).generate(DATA[:2], LABELS[:2])


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (dict(sampler=dict(type="HuenSampler")), "sampler.type.*HeunSampler"),
        (dict(time_sampling="lognormal"), "logit_normal"),
        (dict(label_dropout=0, sampler=dict(type="EulerSampler", guidance=2)), "null class"),
        (dict(num_classes=5), "has 3 classes"),
    ],
)
def test_a_wrong_setting_is_refused(settings, said):
    with pytest.raises(ConfigError, match=said):
        FlowMatchingTrainer(PointFlow(), **settings)
