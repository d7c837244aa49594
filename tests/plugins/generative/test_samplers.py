import math

import pytest
import torch

from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import EulerSampler, HeunSampler

MEANS, DEVIATION, NULL = torch.tensor([-2.0, 3.0]), 0.5, 2
NOISE, LABELS = torch.tensor([-1.5, 0.0, 0.7, 2.0]).double(), torch.tensor([0, 1, 0, 1])


def gaussian_flow(x, t, labels):
    """The exact velocity towards N(mean, σ²). It carries the noise ε to mean + σ·ε."""
    mean = MEANS[labels]
    variance = (t * DEVIATION) ** 2 + (1 - t) ** 2
    return mean + (t * DEVIATION**2 - (1 - t)) / variance * (x - t * mean)


def error(sampler):
    exact = MEANS[LABELS] + DEVIATION * NOISE
    return float((sampler(gaussian_flow, NOISE, LABELS, NULL) - exact).abs().max())


def constant_flow(x, t, labels):
    """v_c = 3 and v_u = 1."""
    return torch.where(labels == NULL, 1.0, 3.0)


@pytest.mark.parametrize("time_shift", [1, 3])
@pytest.mark.parametrize(("kind", "order"), [(EulerSampler, 1), (HeunSampler, 2)])
def test_samplers_reach_the_known_solution_at_their_order(kind, order, time_shift):
    coarse, fine = (error(kind(steps, time_shift=time_shift)) for steps in (200, 400))
    assert math.log2(coarse / fine) == pytest.approx(order, abs=0.15)
    assert fine < 10 / 400**order


@pytest.mark.parametrize("kind", [EulerSampler, HeunSampler])
@pytest.mark.parametrize(("guidance", "moved"), [(1, 3), (0, 1), (2.5, 6)])
def test_guidance_extrapolates_from_the_null_class(kind, guidance, moved):
    torch.testing.assert_close(kind(4, guidance)(constant_flow, NOISE, LABELS, NULL), NOISE + moved)


def test_guidance_applies_only_inside_its_interval():
    # Of the steps at 0, 0.25, 0.5 and 0.75, two go at 1 + 2·(3 − 1) = 5, and two at 3.
    sampler = EulerSampler(4, guidance=2, guidance_interval=(0.25, 0.6))
    torch.testing.assert_close(sampler(constant_flow, NOISE, LABELS, NULL), NOISE + 4)


def test_the_time_shift_moves_steps_towards_the_noise():
    times = []
    HeunSampler(2, time_shift=3)(lambda x, t, y: times.append(float(t[0])) or x, NOISE, LABELS, NULL)
    assert times == [0, 0.25, 0.25, 1]


@pytest.mark.parametrize(
    "wrong", [dict(num_steps=0), dict(guidance=-1), dict(time_shift=0), dict(guidance_interval=(0.8, 0.2))]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(ConfigError, match=next(iter(wrong))):
        EulerSampler(**wrong)
