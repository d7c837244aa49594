import csv
import json

import pytest
import torch
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from torch.utils.data import DataLoader, IterableDataset, random_split

from mmtrain import BaseTrainer, Config, Runner
from mmtrain.cli import main
from mmtrain.engine.stored import load_trainer
from mmtrain.errors import ConfigError, DataError
from mmtrain.registry import DATAMODULES, DATASETS, TRAINERS
from tests.toy import ToyData, ToyNet, assert_same_run, records, stored, toy_config, train, write_config


def test_a_run_leaves_the_designed_folder_and_its_config_repeats_it(tmp_path):
    train(toy_config(tmp_path / "a", randomness=dict(seed=None), model=dict(type="ToyNet", dropout=0.3)))
    run = tmp_path / "a/latest"
    assert {"config.py", "train.log", "metrics.jsonl", "summary.json", "curves.png"} <= {p.name for p in run.iterdir()}
    assert json.loads((run / "summary.json").read_text())["status"] == "finished"
    assert list(records(run)[0]) == ["stage", "epoch", "step", "rmse"]

    assert main(["train", str(run / "config.py"), "--work-dir", str(tmp_path / "b")]) == 0
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_a_config_made_from_a_dict_has_its_custom_imports_imported(tmp_path, monkeypatch):
    (tmp_path / "parts_of_a_dict.py").write_text("open('imported', 'w').close()")
    monkeypatch.chdir(tmp_path)
    Runner.from_cfg(Config(dict(custom_imports=dict(imports=["parts_of_a_dict"]))))
    assert (tmp_path / "imported").exists()


def test_a_new_run_never_touches_an_old_one(tmp_path):
    first = train(toy_config(tmp_path)).trainer.run.path
    before = {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}
    second = train(toy_config(tmp_path)).trainer.run.path
    assert (tmp_path / "latest").resolve() == second.resolve() != first.resolve()
    assert before == {path: path.read_bytes() for path in first.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("train_cfg", "steps"),
    [
        (dict(max_epochs=5, val_interval=2), [12, 24, 30]),
        (dict(max_epochs=4, val_begin=3), [18, 24]),
        (dict(max_epochs=6, val_interval=3, dynamic_intervals=[(5, 1)]), [18, 24, 30, 36]),
        (dict(by_epoch=False, max_iters=14, val_interval=4), [4, 8, 12, 14]),
    ],
)
def test_validation_comes_at_its_interval_and_at_the_end(tmp_path, train_cfg, steps):
    train(toy_config(tmp_path, train_cfg=train_cfg))
    assert [record["step"] for record in records(tmp_path, "val")] == steps


def test_with_no_evaluator_validation_reports_the_loss_over_samples(tmp_path):
    rmse = train(toy_config(tmp_path)).summary["val"]["rmse"]
    assert train(toy_config(tmp_path, val_evaluator=None)).summary["val"] == {"loss": pytest.approx(rmse**2)}


def test_test_and_predict_give_what_training_gave(tmp_path, capsys):
    config = write_config(tmp_path, toy_config(tmp_path))
    assert main(["train", config]) == 0
    trained = (tmp_path / "latest").resolve()
    checkpoint = str(trained / "checkpoints/last.ckpt")
    score = json.loads((trained / "summary.json").read_text())["test"]["rmse"]

    assert Runner.from_cfg(Config.fromfile(config)).test(checkpoint)["test"] == {"rmse": score}
    assert (tmp_path / "latest").resolve() == trained, "--resume must still find the training run"

    assert main(["predict", checkpoint, "--out", str(tmp_path / "out.csv")]) == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        predicted = torch.tensor([[float(row["prediction"])] for row in csv.DictReader(file)])
    data = ToyData(size=9, seed=2)
    assert (predicted - data.targets).square().mean().sqrt().item() == pytest.approx(score)
    torch.testing.assert_close(load_trainer(checkpoint).model(data.inputs), predicted)


def test_testing_on_another_split_than_the_one_trained_on_is_warned_of(tmp_path, capsys):
    split = dict(type="SplitDataModule", dataset=dict(type="ToyData"), split=dict(type="RandomSplit", seed=None))
    config = toy_config(tmp_path, datamodule=split, train_dataloader=None, val_dataloader=None, test_dataloader=None)
    scores = train(config, randomness=dict(seed=5)).summary["test"]
    checkpoint = tmp_path / "latest/checkpoints/last.ckpt"
    assert Runner.from_cfg({**config, "randomness": None}).test(checkpoint)["test"] == scores
    assert "another split" not in capsys.readouterr().out
    Runner.from_cfg(config).test(checkpoint)
    assert "another split" in capsys.readouterr().out


def test_a_runner_that_kept_no_checkpoint_still_tests_what_it_trained(tmp_path):
    runner = train(toy_config(tmp_path, default_hooks=dict(checkpoint=None), custom_hooks=[dict(type="EMAHook")]))
    assert runner.test()["test"] == runner.summary["test"]


def test_no_validate_skips_validation_even_with_save_best(tmp_path):
    config = write_config(tmp_path, toy_config(tmp_path, default_hooks=dict(checkpoint=dict(save_best="rmse"))))
    assert main(["train", config, "--no-validate"]) == 0
    assert {record["stage"] for record in records(tmp_path)} == {"train", "test"}


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "64-true"])
def test_other_precisions_train_nearly_alike(tmp_path, precision):
    optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05, fused=True), clip_grad=dict(max_norm=0.5))
    config = toy_config(tmp_path, optim_wrapper=optim_wrapper)
    plain = train(config).summary["test"]["rmse"]
    other = train(config, lightning={**config["lightning"], "precision": precision}).summary["test"]["rmse"]
    assert other != plain
    assert other == pytest.approx(plain, rel=0.15)


def test_a_compiled_model_runs_compiled_and_keeps_its_keys(tmp_path):
    train(toy_config(tmp_path / "plain"))
    runner = train(toy_config(tmp_path / "compiled", compile=dict(backend="eager")))
    assert runner.module.model._compiled_call_impl is not None
    torch.testing.assert_close(stored(tmp_path / "plain")["state_dict"], stored(tmp_path / "compiled")["state_dict"])


def test_load_from_takes_what_fits_and_reports_the_rest(tmp_path, capsys):
    weights = ToyNet(outputs=3).state_dict()
    del weights["0.bias"]
    torch.save({**weights, "stray": torch.zeros(1)}, tmp_path / "start.pth")
    frozen = dict(optimizer=dict(type="SGD", lr=0.0))
    runner = train(toy_config(tmp_path, load_from=str(tmp_path / "start.pth"), optim_wrapper=frozen))
    assert torch.equal(runner.module.model[0].weight, weights["0.weight"])
    out = capsys.readouterr().out
    for report in (
        "initialised: 0.bias",
        "another shape, left as initialised: 4.weight, 4.bias",
        "not used: stray",
    ):
        assert report in out


def test_load_from_fails_if_nothing_fits(tmp_path):
    torch.save({"state_dict": {"other.weight": torch.zeros(1)}}, tmp_path / "start.pth")
    with pytest.raises(DataError, match=r"no weight in it fits.*other\.weight"):
        train(toy_config(tmp_path, load_from=str(tmp_path / "start.pth")))


@TRAINERS.register_module()
class ChattyTrainer(BaseTrainer):
    def __init__(self, model):
        super().__init__(model)
        self.calls = []

    def compute_losses(self, batch):
        self.log("epoch_seen", self.current_epoch)
        return {"fit": (self.model(batch[0]) - batch[1]).square().mean(), "constant": torch.tensor(2.0)}

    def on_local_start(self, round, client):
        self.calls.append((round, client))

    def on_local_end(self):
        self.calls.append("end")


def test_a_trainer_needs_only_its_losses_and_each_epoch_is_bracketed(tmp_path):
    config = toy_config(tmp_path, trainer=dict(type="ChattyTrainer"), val_evaluator=None, test_evaluator=None)
    runner = train(config, default_hooks=dict(logger=dict(interval=6)), train_cfg=dict(max_epochs=2))
    assert runner.module.calls == [(0, 0), "end", (1, 0), "end"]
    for record in records(tmp_path, "train") + records(tmp_path, "val"):
        assert record["loss"] == pytest.approx(record["fit"] + 2)
        assert record["epoch_seen"] == record["epoch"] - 1


def test_a_trainer_also_runs_and_logs_under_a_plain_lightning_trainer():
    module = ChattyTrainer(ToyNet())
    module.configure_optimizers = lambda: torch.optim.SGD(module.parameters(), lr=0.1)
    trainer = Trainer(max_epochs=1, accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.fit(module, DataLoader(ToyData(), 4))
    assert trainer.callback_metrics["loss"] == trainer.callback_metrics["fit"] + 2


def test_max_time_stops_a_run_that_more_time_lets_go_on(tmp_path):
    config = toy_config(tmp_path)
    timed = {**config["lightning"], "max_time": dict(microseconds=1)}
    assert train(config, lightning=timed).summary["step"] <= 1
    assert train(config, resume=True).summary["step"] == 18


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(lightning=dict(accelerator="cpu", devices=2, strategy="ddp_spawn")), "spawns or forks"),
        (dict(custom_hooks=[dict(type="LearningRateMonitor")]), "has no logger"),
    ],
)
def test_what_lightning_cannot_do_is_a_mistake_in_the_config(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        train(toy_config(tmp_path, **changes))


@TRAINERS.register_module()
class PlainLightning(LightningModule):
    def __init__(self):
        super().__init__()
        self.net = ToyNet(dropout=0.1)

    def training_step(self, batch, batch_idx):
        loss = (self.net(batch[0]) - batch[1]).square().mean()
        self.log("twice", 2 * loss)
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", (self.net(batch[0]) - batch[1]).square().mean())

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)]


@DATAMODULES.register_module()
class PlainLightningData(LightningDataModule):
    def setup(self, stage):
        self.train_set, self.val_set = random_split(ToyData(size=30, jitter=0.1), [24, 6])

    def train_dataloader(self):
        return DataLoader(self.train_set, batch_size=4, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.val_set, batch_size=4)


def test_a_lightning_module_and_data_module_run_as_they_are_and_resume_exactly(tmp_path):
    def config(name):
        return dict(
            trainer=dict(type="PlainLightning"),
            datamodule=dict(type="PlainLightningData"),
            train_cfg=dict(max_epochs=3),
            default_hooks=dict(
                logger=dict(interval=6), checkpoint=dict(interval=4, by_epoch=False, save_best="val_loss")
            ),
            randomness=dict(seed=0),
            work_dir=str(tmp_path / name),
        )

    train(config("a"))
    assert [record["lr"] for record in records(tmp_path / "a", "train")] == [0.1, 0.05, 0.025]
    assert all(r["twice"] == pytest.approx(2 * r["loss"]) for r in records(tmp_path / "a", "train"))
    train(config("b"), resume=str(tmp_path / "a/latest/checkpoints/iter_8.ckpt"))
    assert_same_run(tmp_path / "a", tmp_path / "b")


@DATASETS.register_module()
class Stream(IterableDataset):
    def __iter__(self):
        for _ in range(10):
            x = torch.randn(4)
            yield x, x.sum(0, keepdim=True)


@pytest.mark.parametrize("train_cfg", [dict(max_epochs=3), dict(max_iters=8, val_interval=4)])
def test_a_stream_with_no_length_trains_and_resumes_exactly(tmp_path, train_cfg):
    changes = dict(
        train_dataloader=dict(dataset=dict(type="Stream"), batch_size=4),
        train_cfg=train_cfg,
        default_hooks=dict(checkpoint=dict(interval=1, by_epoch=False)),
    )
    assert train(toy_config(tmp_path / "a", **changes)).summary["step"] == train_cfg.get("max_iters", 9)
    train(toy_config(tmp_path / "b", **changes), resume=str(tmp_path / "a/latest/checkpoints/iter_4.ckpt"))
    assert_same_run(tmp_path / "a", tmp_path / "b")
