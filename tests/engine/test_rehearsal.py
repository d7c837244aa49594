import pytest

from mmtrain import Runner
from mmtrain.cli import main
from mmtrain.engine.rehearsal import Rehearsal
from mmtrain.errors import ConfigError, DataError
from tests.toy import ToyData, assert_same_run, hard_config, toy_config, train, write_config

CLASSES = dict(dataset=dict(type="ToyData", classes=5), batch_size=22)
SGD = dict(type="SGD", lr=0.1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            dict(default_hooks=dict(checkpoint=dict(save_best="rsme", rule="less"))),
            r"save_best: .*'rsme'.*'rmse'",
        ),
        (
            dict(custom_hooks=[dict(type="EarlyStoppingHook", monitor="mae")]),
            r"custom_hooks.0.monitor: No metric",
        ),
        (
            dict(custom_hooks=[dict(type="EarlyStopping", monitor="val_loss")]),
            r"custom_hooks.0.monitor: No metric",
        ),
        (
            dict(param_scheduler=[dict(type="ReduceOnPlateauLR")]),
            r"param_scheduler.0.monitor: No metric gives 'loss'",
        ),
        (
            dict(default_hooks=dict(checkpoint=dict(save_best="rmse")), val_dataloader=None, val_evaluator=None),
            "no validation data",
        ),
        (
            dict(optim_wrapper=dict(optimizer=SGD, paramwise_cfg=dict(custom_keys={"wieght": dict(lr_mult=2)}))),
            r"custom_keys.wieght: 'wieght' matches no parameter.*'weight'",
        ),
        (dict(model=dict(type="ToyNet", outputs=3)), r"model: .*\(4, 3\).*\(4, 1\)"),
        (dict(model=dict(type="MLP", num_inputs=5, num_outputs=1)), "model: The model does not fit the data"),
        (
            dict(
                model=dict(type="ToyNet", outputs=2),
                trainer=dict(type="SupervisedTrainer", loss=dict(type="CrossEntropyLoss")),
                train_dataloader=CLASSES,
            ),
            "model: The model has 2 outputs, but the data has 5 classes",
        ),
        (
            dict(trainer=dict(type="SupervisedTrainer", loss=dict(type="BCEWithLogitsLoss"))),
            "needs labels of 0 and 1",
        ),
        (
            dict(train_dataloader=dict(dataset=dict(type="ToyData"), batch_size=50, drop_last=True)),
            "no training batch",
        ),
        (
            dict(param_scheduler=dict(type="StepLR", step_size=1, begin=3, end=2)),
            "param_scheduler: StepLR cannot",
        ),
    ],
)
def test_what_would_fail_late_is_refused_before_anything_is_written(tmp_path, changes, message):
    for command in (Runner.check, Runner.train):
        with pytest.raises(ConfigError, match=message):
            command(Runner.from_cfg(toy_config(tmp_path, **changes)))
    assert not list(tmp_path.iterdir())


def test_mistakes_found_by_reading_and_by_trying_come_in_one_report(tmp_path, capsys):
    config = toy_config(
        tmp_path,
        model=dict(type="ToyNet", outputs=3),
        optim_wrapper=dict(
            optimizer={**SGD, "momentom": 0.9}, paramwise_cfg=dict(custom_keys={"head": dict(lr_mult=2)})
        ),
        param_schedular=dict(type="StepLR", step_size=1),
    )
    path = write_config(tmp_path, config)
    for command in ("check", "train"):
        assert main([command, path]) == 2
        report = capsys.readouterr().err
        for expected in ("'momentum'", "'param_scheduler'", "'head' matches no", "toy_config.py:2  model: "):
            assert expected in report
        assert len(report.splitlines()) == 4


def test_a_class_with_two_numbers_is_refused(tmp_path, monkeypatch):
    classes = property(lambda data: ["cat", "dog"] if len(data) == 7 else ["ant", "cat", "dog"])
    monkeypatch.setattr(ToyData, "classes", classes, raising=False)
    with pytest.raises(DataError, match="'cat' is label 1 in the training data, but 0 in another"):
        train(toy_config(tmp_path))


def test_trying_a_batch_leaves_no_trace_on_the_run(tmp_path, monkeypatch):
    train(hard_config(tmp_path / "tried"))
    monkeypatch.setattr(Rehearsal, "run", lambda *args: None)
    train(hard_config(tmp_path / "untried"))
    assert_same_run(tmp_path / "tried", tmp_path / "untried")
