import math

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from mmtrain.errors import ConfigError
from mmtrain.metrics import MAE, R2, RMSE, ROCAUC, Accuracy


def score(metric, predictions, targets):
    for pair in zip(predictions.split(7), targets.split(7), strict=True):
        metric.update(*pair)
    return metric.compute().item()


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        (RMSE, sk.root_mean_squared_error),
        (MAE, sk.mean_absolute_error),
        (R2, sk.r2_score),
        (ROCAUC, sk.roc_auc_score),
        (Accuracy, lambda y, p: sk.accuracy_score(y, p > 0.5)),
    ],
)
def test_tasks_with_gaps_score_as_in_scikit_learn(metric, theirs):
    predictions = torch.rand(60, 3).round(decimals=1)  # with ties
    targets = (predictions + torch.randn(60, 3) > 0.5).float()
    for task in range(3):
        targets[task::4, task] = torch.nan
    expected = np.mean([theirs(y[~y.isnan()], p[~y.isnan()]) for y, p in zip(targets.T, predictions.T, strict=True)])
    assert score(metric(), predictions, targets) == pytest.approx(expected, abs=1e-6)


def test_several_classes_score_as_in_scikit_learn():
    scores, labels = torch.randn(50, 4).softmax(1), torch.randint(4, (50,))
    assert score(Accuracy(), scores, labels) == pytest.approx(sk.accuracy_score(labels, scores.argmax(1)))
    assert score(Accuracy(top_k=2), scores, labels) == pytest.approx(sk.top_k_accuracy_score(labels, scores, k=2))
    assert score(ROCAUC(), scores, labels) == pytest.approx(sk.roc_auc_score(labels, scores, multi_class="ovr"))


@pytest.mark.parametrize("metric", [Accuracy, ROCAUC])
def test_a_classification_metric_refuses_regression_targets(metric):
    with pytest.raises(ConfigError, match="needs labels of 0 and 1"):
        score(metric(), torch.rand(3, 1), torch.tensor([[0.3], [-2.0], [4.0]]))


def test_a_column_of_predictions_is_not_broadcast_against_a_row_of_targets():
    assert score(RMSE(), torch.tensor([[1.0], [2.0]]), torch.tensor([1.0, 2.0])) == 0


def test_a_task_with_one_class_is_left_out_with_a_warning(capsys):
    metric = ROCAUC()
    metric.target_names = ["mixed", "inert"]
    assert score(metric, torch.tensor([[0.1, 0.3], [0.9, 0.2]]), torch.tensor([[0.0, 0.0], [1.0, 0.0]])) == 1
    assert "leaves out task 'inert', which has only one class" in capsys.readouterr().out
    assert math.isnan(score(ROCAUC(), torch.rand(3), torch.ones(3)))
