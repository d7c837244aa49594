import re
from pathlib import Path

import pytest

from mmtrain import Config
from mmtrain.cli import main
from tests.toy import toy_config, train, write_config


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(write_config(tmp_path, toy_config("work"))).name


def test_check_passes_a_good_config_and_writes_nothing(config, capsys):
    assert main(["check", config]) == 0
    assert "no mistakes" in capsys.readouterr().out
    assert [path.name for path in Path().iterdir()] == [config]


def test_check_reports_static_mistakes_together_with_those_of_a_trial_batch(config, capsys):
    overrides = [
        "randomness.sead=1",
        "default_hooks.checkpoint.save_best=rsme",
        "default_hooks.checkpoint.rule=less",
    ]
    assert main(["check", config, "--cfg-options", *overrides]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert first.startswith("--cfg-options randomness.sead=1  randomness.sead: ")
    assert "Did you mean 'rmse'?" in second


def test_config_prints_a_runnable_config_that_says_who_set_each_value(config, capsys):
    assert main(["config", config, "--cfg-options", "optim_wrapper.optimizer.lr=0.5"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"lr=0\.5, +# --cfg-options optim_wrapper\.optimizer\.lr=0\.5\n", text)
    assert re.search(r"momentum=0\.9, +# toy_config\.py:9\n", text)
    Path("again.py").write_text(text)
    assert Config.fromfile("again.py").optim_wrapper.optimizer == dict(type="SGD", lr=0.5, momentum=0.9)


def test_config_of_two_runs_shows_only_where_they_differ(config, capsys):
    train(toy_config("a"), train_cfg=dict(max_epochs=1))
    train(toy_config("b"), train_cfg=dict(max_epochs=1), model=dict(type="ToyNet", dropout=0.1))
    capsys.readouterr()
    assert main(["config", "a", "b/latest"]) == 0
    assert [re.split(r"  +", line) for line in capsys.readouterr().out.splitlines()] == [
        ["key", "a", "b/latest"],
        ["model.dropout", "(not set)", "0.1"],
        ["work_dir", '"a"', '"b"'],
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], ["TRAINERS", "SupervisedTrainer", "MPNN", "AdamW"]),
        (["hooks"], ["EMAHook", "Stops after"]),
        (["EarlyStoppingHook"], ["monitor: str,", "patience: int = 5,", "The validations to wait."]),
        (["MultiStepLR"], ["milestones", "gamma"]),
    ],
)
def test_list_shows_registries_types_and_arguments(arguments, words, capsys):
    assert main(["list", *arguments]) == 0
    text = capsys.readouterr().out
    assert [word for word in words if word not in text] == []


def test_list_suggests_the_nearest_name(capsys):
    assert main(["list", "EMAHok"]) == 2
    assert "Did you mean 'EMAHook'?" in capsys.readouterr().err
