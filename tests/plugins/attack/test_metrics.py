import math

import pytest
import torch

from mmtrain.plugins.attack import AttackMetrics, AttackOutputs

HIT, SWAPPED, TIED = [3.0, 2.0, 1.0], [2.0, 3.0, 1.0], [3.0, 2.0, 2.0]


def measure(outputs, sizes):
    """The targets are (0, 1), and a perturbation of size s is (3s, −4s)."""
    sizes = torch.tensor(sizes, dtype=torch.float32)
    perturbations = sizes[..., None, None, None] * torch.tensor([3.0, -4.0])
    metric = AttackMetrics()
    metric.update(outputs, torch.tensor([0, 1]).expand(*sizes.shape, 2), torch.tensor([2]), perturbations)
    return metric.compute()


def test_three_seeds_worked_out_on_paper():
    logits = torch.tensor([[HIT, HIT, SWAPPED], [TIED, HIT, SWAPPED]])
    rounded = torch.tensor([[HIT, HIT, SWAPPED], [TIED, SWAPPED, SWAPPED]])
    result = measure(AttackOutputs(logits, rounded_logits=rounded), [[1, 2, 9], [9, 4, 9]])
    mean = dict(asr=0.5, asr_uint8=1 / 3, l1=14, l2=10, linf=8)
    best = dict(asr_best=1, asr_uint8_best=0.5, l1_best=21, l2_best=15, linf_best=12)
    worst = dict(asr_worst=0, asr_uint8_worst=0, l1_worst=math.nan, l2_worst=math.nan, linf_worst=math.nan)
    assert result == pytest.approx(mean | best | worst, nan_ok=True)


def test_the_smaller_perturbation_wins_a_tie():
    result = measure(torch.tensor([[HIT, HIT]]), [[2, 1]])
    assert (result["l2_best"], result["l2_worst"]) == (5, 10)


def test_there_is_a_result_when_nothing_succeeds():
    outputs = AttackOutputs(torch.tensor([SWAPPED, TIED]), feasible=torch.tensor([True, False]))
    result = measure(outputs, [1, 1])
    assert (result["asr"], result["infeasible"]) == (0, 0.5)
    assert math.isnan(result["l2"])
    assert "asr_uint8" not in result
