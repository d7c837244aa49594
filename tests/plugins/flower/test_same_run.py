"""A run on Flower is the simulation's run."""

import csv

import pytest
import torch

from mmtrain.cli import main
from mmtrain.engine.run_folder import RunFolder
from mmtrain.registry import TRAINERS
from mmtrain.trainers.supervised import SupervisedTrainer
from tests.federation import helpers as planes
from tests.plugins.flower.helpers import assert_same_weights, labs_config, pooled_config, run_app, trainer
from tests.toy import records, stored, train


@TRAINERS.register_module()
class CountingTrainer(SupervisedTrainer):
    """Uses Lightning's counters, and statistics that are in no buffer."""

    def use_statistics(self, total):
        super().use_statistics(total)
        self.labels = float(total["count"].sum())

    def compute_losses(self, batch):
        self.log("seen_epoch", self.current_epoch)
        self.log("seen_step", self.global_step)
        self.log("labels", self.labels)
        return {"loss": super().compute_losses(batch)["loss"] * (1 + self.current_epoch)}


def simulate_and_run(config, folder, **options):
    train(config, work_dir=str(folder / "simulated"))
    run_app({**config, "work_dir": str(folder / "flower")}, **options)
    assert_same_weights(folder / "simulated", folder / "flower")
    assert records(folder / "simulated") == records(folder / "flower")


@pytest.mark.parametrize("kind", ["SupervisedTrainer", "FLITTrainer", "FLITPlusTrainer"])
def test_a_partitioned_config_gives_the_simulations_weights_records_and_files(labs, kind):
    simulate_and_run(pooled_config(labs, trainer=trainer(kind)), labs)
    simulated, flower = (RunFolder.open(labs / name) for name in ("simulated", "flower"))
    assert {**simulated.summary(), "seconds": 0} == {**flower.summary(), "seconds": 0}
    one, other = ({file.relative_to(run.path) for file in run.path.rglob("*")} for run in (simulated, flower))
    assert one == other


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "bf16-true", "64-true"])
def test_sampling_dropout_server_momentum_and_ema_are_the_simulations(tmp_path, precision):
    clients = [dict(type="Plane", size=size, seed=size, jitter=0.1) for size in (20, 30, 40)]
    federation = dict(clients=clients, clients_per_round=2, proximal_mu=0.1, holdout=0.2)
    config = planes.config(
        tmp_path,
        model=dict(type="PlaneNet", noisy=True),
        train_dataloader=dict(batch_size=8),
        federation=dict(federation, aggregator=dict(type="FedAvgM")),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.05), accumulative_counts=2),
        param_scheduler=[dict(type="OneCycleLR", eta_max=0.1, by_epoch=True)],
        custom_hooks=[dict(type="EMAHook", momentum=0.3)],
        lightning=dict(accelerator="cpu", precision=precision),
    )
    simulate_and_run(config, tmp_path, nodes=3)


def test_log_and_the_counters_work_at_a_site(labs):
    simulate_and_run(labs_config(labs, trainer=trainer("CountingTrainer")), labs)
    seen = [(each["seen_epoch"], each["seen_step"], each["labels"]) for each in records(labs / "flower", "train")]
    assert seen == [(0, 0, 36), (1, 1, 36), (2, 2, 36)]


def test_sites_use_the_seed_that_the_server_drew(labs):
    run_app(labs_config(labs, holdout=0.2, randomness=dict(seed=None)))
    seed = RunFolder.open(labs / "flower").summary()["seed"]
    train(labs_config(labs, holdout=0.2, randomness=dict(seed=seed)), work_dir=str(labs / "simulated"))
    assert_same_weights(labs / "simulated", labs / "flower")


def test_sites_name_their_own_files_and_nobody_has_the_configs(labs):
    config = labs_config(labs, holdout=0.2, default_hooks=dict(checkpoint=dict(save_best="rmse")))
    expected = train(config, work_dir=str(labs / "simulated")).summary["holdout"]
    names = ["north", "south"]
    nodes = [
        dict(client=lab, name=name, data=str((labs / f"lab{lab}.csv").rename(f"{name}.csv")))
        for lab, name in enumerate(names)
    ]
    run_app(config, nodes)
    assert_same_weights(labs / "simulated", labs / "flower")
    found = RunFolder.open(labs / "flower").summary()["holdout"]
    assert found["overall"] == expected["overall"]
    assert found["clients"] == [{**site, "name": names[site["client"]]} for site in expected["clients"]]

    assert main(["predict", "flower/latest/checkpoints/best.ckpt", "--input", "north.csv", "--out", "y.csv"]) == 0
    with (labs / "y.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 14


def test_without_the_pooled_table_each_site_holds_out_the_splits_validation_share(labs):
    (labs / "pooled.csv").unlink()
    run_app(pooled_config(labs), [dict(client=lab, data=f"lab{lab}.csv") for lab in range(2)])
    train(labs_config(labs, holdout=0.1), work_dir=str(labs / "simulated"))
    assert_same_weights(labs / "simulated", labs / "flower")
    assert main(["predict", "flower/latest/checkpoints/best.ckpt", "--input", "lab0.csv", "--out", "y.csv"]) == 0


def test_a_column_partition_names_the_sites(labs):
    header, *rows = (labs / "pooled.csv").read_text().splitlines()
    labelled = [f"{row},{'ab'[number % 2]}" for number, row in enumerate(rows)]
    (labs / "pooled.csv").write_text("\n".join([f"{header},lab", *labelled]))
    federation = dict(partition=dict(type="ColumnPartition", column="lab"), local_steps=1)
    simulate_and_run(pooled_config(labs, federation=federation, train_cfg=dict(max_epochs=1)), labs)
    assert [record["name"] for record in records(labs / "flower", "client")] == ["a", "b"]


def test_flower_goes_on_with_a_simulations_checkpoint(labs):
    config = labs_config(labs)
    config["federation"]["aggregator"] = dict(type="FedAdam")
    train(config, work_dir=str(labs / "simulated"))
    run_app(config, resume=str(labs / "simulated/latest/checkpoints/epoch_1.ckpt"))
    assert_same_weights(labs / "simulated", labs / "flower")
    first = stored(labs / "simulated", "epoch_1.ckpt")["state_dict"]
    assert not all(torch.equal(value, first[name]) for name, value in stored(labs / "flower")["state_dict"].items())
