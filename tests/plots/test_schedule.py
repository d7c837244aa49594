import pytest

from mmtrain import Config
from mmtrain.cli import main
from mmtrain.plots.schedule import scheduled_rates
from tests.plots.figures import panels, points
from tests.toy import ToyData, records, toy_config, train, write_config

WARM_UP = dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=8)
COSINE = dict(type="CosineAnnealingLR")
FEDERATION = dict(partition=dict(type="IIDPartition", num_clients=2))
NO_DATA = dict(dataset=dict(type="MoleculeDataset", path="not_here.csv", target_columns=["y"]))


@pytest.mark.parametrize(
    "changes",
    [
        dict(param_scheduler=[WARM_UP, COSINE]),
        dict(param_scheduler=dict(COSINE, convert_to_iter_based=True)),
        dict(param_scheduler=dict(type="OneCycleLR", eta_max=0.1, by_epoch=False), train_cfg=dict(max_iters=9)),
        dict(param_scheduler=[WARM_UP], auto_scale_lr=dict(enable=True, base_batch_size=16)),
        dict(param_scheduler=[COSINE], federation=FEDERATION),
    ],
)
def test_the_schedule_is_the_one_that_a_run_records(tmp_path, figures, changes):
    config = toy_config(tmp_path, default_hooks=dict(logger=dict(interval=1), checkpoint=None), **changes)
    train(config, test_dataloader=None, test_evaluator=None)
    recorded = [record["lr"] for record in records(tmp_path, "train")]
    assert scheduled_rates(Config(config)).values["lr"].tolist() == pytest.approx(recorded, rel=1e-12)


def test_the_command_draws_rate_and_momentum_and_trains_nothing(tmp_path, figures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    schedulers = [dict(type="StepLR", step_size=1), dict(type="ExponentialMomentum", gamma=0.5)]
    path = write_config(".", toy_config("runs", param_scheduler=schedulers))
    ToyData.loaded.clear()
    assert main(["plot", path, "--cfg-options", "optim_wrapper.optimizer.lr=1"]) == 0
    rate, momentum = (points(axes.lines[0])[:3] for axes in panels(figures[0]).values())
    assert rate == [(0, 1), (1, 0.1), (2, pytest.approx(0.01))]
    assert momentum == [(0, 0.9), (1, 0.45), (2, 0.225)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["schedule.png", "toy_config.py"]
    assert ToyData.loaded == []


def test_an_epoch_is_shorter_on_more_devices(tmp_path):
    config = toy_config(tmp_path, param_scheduler=[WARM_UP], lightning=dict(accelerator="cpu", devices=4))
    assert scheduled_rates(Config(config)).steps_per_unit == 2  # 22 samples: 6 to a rank, in batches of 4


def test_missing_data_matters_only_if_the_schedule_counts_batches(tmp_path, figures, capsys):
    def plot(schedulers, *options):
        path = write_config(tmp_path, toy_config("runs", train_dataloader=NO_DATA, param_scheduler=schedulers))
        return main(["plot", path, "--out", str(tmp_path / "x.png"), *options])

    assert plot([COSINE]) == 0
    assert plot([WARM_UP]) == 2
    assert "--epoch-length" in capsys.readouterr().err
    assert plot([WARM_UP], "--epoch-length", "100") == 0
    assert len(points(figures[-1].axes[0].lines[0])) == 301


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(param_schedular=[COSINE]), "Did you mean 'param_scheduler'?"),
        (dict(param_scheduler=[dict(COSINE, etamin=0)]), "Did you mean 'eta_min'?"),
        (dict(train_cfg=dict(max_iters=10**9)), "too many to draw"),
    ],
)
def test_a_mistake_is_reported_and_not_drawn_as_a_flat_line(tmp_path, capsys, changes, message):
    assert main(["plot", write_config(tmp_path, toy_config("runs", **changes))]) == 2
    assert message in capsys.readouterr().err


def test_a_plateau_scheduler_is_said_to_be_left_out(tmp_path, caplog):
    config = toy_config(tmp_path, param_scheduler=[dict(type="ReduceOnPlateauLR", monitor="rmse")])
    assert scheduled_rates(Config(config)).values["lr"].tolist() == [0.05] * 3
    assert "plateau" in caplog.text
