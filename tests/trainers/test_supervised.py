import math

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from mmtrain import Runner
from mmtrain.errors import ConfigError
from mmtrain.trainers import SupervisedTrainer
from tests.toy import ToyData, ToyNet, stored, toy_config, train

NAN = torch.nan


def loaders(**data):
    stages = {"train": dict(size=200), "val": dict(seed=1), "test": dict(seed=2)}
    return {
        f"{stage}_dataloader": dict(dataset=dict(type="ToyData", **own, **data), batch_size=16)
        for stage, own in stages.items()
    }


@pytest.mark.parametrize("loss", [dict(type="MSELoss"), nn.MSELoss()], ids=["per sample", "scalar"])
def test_missing_targets_add_nothing_to_the_loss_or_its_gradient(loss):
    outputs = torch.tensor([[1.0, 5.0], [2.0, 7.0]], requires_grad=True)
    value = SupervisedTrainer(nn.Identity(), loss).step_loss([outputs, torch.tensor([[0.0, NAN], [0.0, 4.0]])])
    value.backward()
    assert value.item() == pytest.approx((1 + 4 + 9) / 3)
    torch.testing.assert_close(outputs.grad, torch.tensor([[2.0, 0.0], [4.0, 6.0]]) / 3)


@pytest.mark.parametrize(
    ("loss", "outputs", "targets", "expected"),
    [
        ("L1Loss", [[1.0], [3.0]], [0.0, 1.0], 1.5),
        ("BCEWithLogitsLoss", [[0.0, 9.0]], [[1.0, NAN]], math.log(2)),
        ("BCEWithLogitsLoss", [[0.0]], [[NAN]], 0.0),
        ("CrossEntropyLoss", [[0.0, 0.0, 0.0], [5.0, 0.0, 0.0]], [[2.0], [NAN]], math.log(3)),
        ("CrossEntropyLoss", [[0.0, 0.0]], [[0.5, 0.5]], math.log(2)),
    ],
)
def test_losses_match_values_worked_out_on_paper(loss, outputs, targets, expected):
    module = SupervisedTrainer(nn.Identity(), dict(type=loss))
    assert module.step_loss([torch.tensor(outputs), torch.tensor(targets)]).item() == pytest.approx(expected)


def test_a_scalar_loss_is_refused_where_each_sample_needs_its_own():
    with pytest.raises(ConfigError, match="needs a loss for each sample"):
        SupervisedTrainer(nn.Identity(), nn.MSELoss()).sample_losses(torch.ones(2, 1), torch.ones(2, 1))


def test_statistics_skip_gaps_and_leave_a_constant_target_unscaled():
    module = SupervisedTrainer(nn.Identity(), dict(type="MSELoss"), normalize_targets=True)
    targets = torch.tensor([[1.0, 0.1], [5.0, 0.1], [NAN, 0.1]])
    module.use_statistics(module.data_statistics(TensorDataset(targets, targets)))
    assert module.target_mean.tolist() == pytest.approx([3, 0.1])
    assert module.target_std.tolist() == pytest.approx([2, 1])


def test_normalised_training_reports_and_predicts_in_the_original_units(tmp_path):
    config = toy_config(
        tmp_path,
        model=dict(type="ToyNet", outputs=2),
        trainer=dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), normalize_targets=True),
        **loaders(tasks=2, scale=100.0, shift=5000.0),
    )
    rmse = train(config).summary["test"]["rmse"]
    predictions = Runner.from_checkpoint(tmp_path / "latest/checkpoints/last.ckpt").predict()
    errors = predictions - ToyData(seed=2, tasks=2, scale=100.0, shift=5000.0).targets
    assert errors.square().mean(0).sqrt().mean().item() == pytest.approx(rmse, rel=1e-3)
    assert 1 < rmse < 50


def test_it_learns_several_classes_and_predicts_probabilities(tmp_path):
    config = toy_config(
        tmp_path,
        model=dict(type="ToyNet", outputs=3),
        trainer=dict(type="SupervisedTrainer", loss=dict(type="CrossEntropyLoss")),
        val_evaluator=dict(type="Accuracy"),
        test_evaluator=[dict(type="Accuracy"), dict(type="MulticlassF1Score", num_classes=3)],
        **loaders(classes=3),
    )
    runner = train(config)
    assert runner.summary["test"]["accuracy"] > 0.8
    assert "multiclass_f1_score" in runner.summary["test"]
    torch.testing.assert_close(runner.predict().sum(1), torch.ones(22))


def test_overfit_trains_the_weights_in_eval_mode(tmp_path):
    trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), overfit=True)
    train(toy_config(tmp_path, model=dict(type="ToyNet", norm=True, dropout=0.5), trainer=trainer))
    weights = stored(tmp_path)["state_dict"]
    assert weights["model.1.num_batches_tracked"] == 0
    assert not torch.equal(weights["model.1.weight"], ToyNet(norm=True)[1].weight)
