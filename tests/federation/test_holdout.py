"""Clients that validate the global model on rows they keep back."""

import pytest
import torch
from sklearn import metrics

from mmtrain.engine.evaluation import Evaluator
from mmtrain.errors import ConfigError
from mmtrain.federation.holdout import hold_out
from mmtrain.federation.pooling import Report, pooled_scores, sums_of
from tests.federation.helpers import Plane, config
from tests.toy import records, train

SIZES = (20, 50)


def holdout_config(work_dir, **changes):
    clients = [dict(type="Plane", size=size, seed=size, offset=size / 20) for size in SIZES]
    federation = dict(clients=clients, local_steps=4, holdout=0.2)
    own = dict(train_dataloader=dict(batch_size=8), val_dataloader=None, federation=federation)
    return config(work_dir, **{**own, **changes})


def pooled(metric, parts):
    evaluator, reports = Evaluator(dict(type=metric), "val_evaluator"), []
    for client, (predictions, targets) in enumerate(parts):
        evaluator.start(None, torch.device("cpu"))
        evaluator.update((predictions, targets))
        reports.append(Report(client, len(targets), evaluator.compute(), sums_of(evaluator)))
    (score,) = pooled_scores(evaluator, reports).values()
    return score


def test_the_held_out_rows_are_not_trained_on_and_a_single_row_is():
    train_part, held = hold_out(range(50), 0.2, seed=0, client=1)
    assert len(held) == 10 and sorted([*train_part, *held]) == list(range(50))
    assert hold_out([7], 0.2, seed=0, client=1) == ([7], None)


def test_the_summary_gives_each_clients_score_and_the_pooled_one_at_the_best_round(tmp_path):
    hooks = dict(checkpoint=dict(save_best="rmse", rule="greater"))  # so that the best is not the last
    runner = train(holdout_config(tmp_path, default_hooks=hooks))
    errors = []
    for client, size in enumerate(SIZES):
        data = Plane(size, seed=size, offset=size / 20)
        rows = hold_out(data, 0.2, seed=0, client=client)[1].indices
        errors.append((runner.module.cpu().model(data.inputs[rows]) - data.targets[rows]).detach())
    rmse = [pytest.approx(float(each.square().mean().sqrt()), rel=1e-5) for each in (*errors, torch.cat(errors))]
    assert runner.summary["holdout"] == {
        "overall": {"size": 14, "rmse": rmse[2]},
        "clients": [dict(client=n, name=str(n), size=size, rmse=rmse[n]) for n, size in enumerate((4, 10))],
    }
    assert runner.summary["val"]["rmse"] == records(tmp_path, "val")[0]["rmse"] == rmse[2]
    assert [record["size"] for record in records(tmp_path, "client")] == [16, 40] * 3


def test_beside_the_servers_validation_the_overall_scores_have_a_prefix(tmp_path):
    changes = dict(
        val_dataloader=config(tmp_path)["val_dataloader"], default_hooks=dict(checkpoint=dict(save_best="holdout/rmse"))
    )
    summary = train(holdout_config(tmp_path, **changes)).summary
    assert summary["val"]["holdout/rmse"] == summary["holdout"]["overall"]["rmse"] != summary["val"]["rmse"]


def test_with_no_evaluator_the_clients_report_their_loss(tmp_path):
    loss = train(holdout_config(tmp_path, val_evaluator=None)).summary["val"]["loss"]
    assert loss == pytest.approx(train(holdout_config(tmp_path)).summary["val"]["rmse"] ** 2, rel=1e-5)


def test_a_misspelt_score_is_found_before_training(tmp_path):
    with pytest.raises(ConfigError, match="No metric gives 'mse'"):
        train(holdout_config(tmp_path, default_hooks=dict(checkpoint=dict(save_best="mse"))))


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [("RMSE", metrics.root_mean_squared_error), ("MAE", metrics.mean_absolute_error), ("R2", metrics.r2_score)],
)
def test_regression_scores_are_those_of_the_pooled_rows_whatever_the_gaps(metric, oracle):
    targets, noise = torch.randn(2, 30, 2, generator=torch.Generator().manual_seed(0)).double()
    targets[8:] += 3
    predictions = targets + noise * torch.linspace(0.1, 2, 30)[:, None]
    targets[:8, 1] = targets[20:25, 0] = torch.nan
    known = ~targets.isnan()
    expected = sum(oracle(targets[known[:, t], t], predictions[known[:, t], t]) for t in range(2)) / 2
    parts = [(predictions[:8], targets[:8]), (predictions[8:], targets[8:])]
    assert pooled(metric, parts) == pytest.approx(expected)


def test_a_torchmetric_made_of_sums_is_pooled_exactly():
    parts = [(torch.tensor([1, 1, 1, 0]), torch.tensor([1, 0, 0, 0])), (torch.tensor([1, 0]), torch.tensor([1, 0]))]
    assert pooled("BinaryPrecision", parts) == pytest.approx(2 / 4)


def test_roc_auc_is_the_mean_by_size_over_the_clients_that_have_one():
    perfect = torch.tensor([0.1, 0.2, 0.8, 0.9]), torch.tensor([0.0, 0, 1, 1])
    backwards = torch.tensor([0.9, 0.1]), torch.tensor([0.0, 1])
    one_class = torch.tensor([0.5, 0.6]), torch.tensor([1.0, 1])
    assert pooled("ROCAUC", [perfect, backwards, one_class]) == pytest.approx(4 / 6)
