from types import SimpleNamespace

import pytest
import torch
from torch import nn

from mmtrain import evaluate_loss_epoch, train_loss_epoch


def arguments(batches=(1.0, 2.0, 3.0)):
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    return dict(
        model=model,
        data_loader=[torch.tensor([value]) for value in batches],
        move_batch=lambda batch, device: batch.to(device),
        compute_losses=lambda model, batch: {"fit": model(batch).sum(), "unnamed": torch.tensor(10.0)},
        loss_names=["fit"],
        device="cpu",
    )


def training(**options):
    given = arguments()
    given["model"].eval()
    return given["model"], train_loss_epoch(
        **given, optimizer=torch.optim.SGD(given["model"].parameters(), 0.1), **options
    )


def test_training_matches_three_steps_worked_out_on_paper():
    model, (totals, steps) = training()
    # The weight goes 1, 0.9, 0.7, 0.4, and fit is weight times input.
    assert (totals, steps) == (pytest.approx({"loss": 34.9, "fit": 1 + 1.8 + 2.1}), 3)
    assert model.weight.item() == pytest.approx(0.4)
    assert model.training


def test_gradients_are_clipped_and_the_scheduler_steps_before_each_batch():
    epochs = []
    scheduler = SimpleNamespace(step=lambda epoch: epochs.append(epoch))
    model, _ = training(grad_clip_norm=0.5, lr_scheduler=scheduler, epoch=7)
    assert model.weight.item() == pytest.approx(0.85)
    assert epochs == [7, 7, 7]


def test_it_logs_at_step_one_and_at_each_multiple():
    lines = []
    training(
        log_interval=3,
        logger=lines.append,
        format_log=lambda e, s, n, totals: f"{e} {s}/{n} {totals['fit']:.1f}",
    )
    assert lines == ["1 1/3 1.0", "1 3/3 4.9"]


def test_evaluation_runs_in_eval_mode_without_gradients():
    given = arguments()
    given["compute_losses"] = lambda model, batch: {
        "fit": model(batch).sum() + torch.is_grad_enabled() + model.training
    }
    assert evaluate_loss_epoch(**given) == ({"loss": 6.0, "fit": 6.0}, 3)


def test_an_empty_loader_is_refused():
    given = arguments(batches=())
    with pytest.raises(ValueError, match="empty"):
        evaluate_loss_epoch(**given)
    with pytest.raises(ValueError, match="empty"):
        train_loss_epoch(**given, optimizer=torch.optim.SGD(given["model"].parameters(), 0.1))
