import pytest
import torch
from mmengine.evaluator import Evaluator

from mmtrain.engine import ranks
from mmtrain.metrics.mmengine_adapter import wrap_mmengine_metric
from tests.mmengine_toy import TheirMetric

SCORES = torch.arange(14.0).reshape(7, 2)
LABELS = torch.tensor([0, 1, 1, 0, 0, 1, 0])


def fed(rows):
    metric = wrap_mmengine_metric(TheirMetric())
    metric.dataset_meta = dict(classes="ab")
    metric.update(SCORES[rows], LABELS[rows])
    return metric


def test_tensors_of_a_supervised_trainer_reach_the_metric_as_data_samples():
    metric = fed(slice(None))
    metric.reset()
    metric.update(SCORES[:3], LABELS[:3])
    assert metric.compute() == {"their/ordered": 0 * 0 + 1 * 3 + 2 * 5, "their/count": 3, "their/classes": 2}


@pytest.mark.parametrize("world", [2, 3, 9])
def test_unequal_shares_of_the_ranks_are_counted_once_and_in_order(world, monkeypatch):
    expected = fed(slice(None)).compute()
    shares = [fed(slice(rank, None, world)) for rank in range(world)]
    results = [share.evaluator.metrics[0].results for share in shares]
    monkeypatch.setattr(ranks, "world_size", lambda: world)
    monkeypatch.setattr(ranks, "gather_objects", lambda own: results if isinstance(own, list) else [own])
    assert shares[0].compute() == expected


def test_only_mmengines_metrics_are_wrapped():
    other = object()
    assert wrap_mmengine_metric(other) is other
    evaluator = Evaluator([TheirMetric()])
    assert wrap_mmengine_metric(evaluator).evaluator is evaluator
