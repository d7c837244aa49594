import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from mmengine.model import BaseModel

from mmtrain import Config
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import ConfigError, RunError
from mmtrain.registry import MODELS
from tests.federation.helpers import (
    Plane,
    PlaneNet,
    TerminateInRound,
    assert_same_bits,
    config,
    last_checkpoint,
    noisy_config,
    records,
    train,
    weights_of,
)

SITES = [dict(type="Plane", size=size, seed=size, offset=size / 10) for size in (3, 20, 37)]


@MODELS.register_module()
class OpenMMLabNet(BaseModel):
    def __init__(self):
        super().__init__()
        self.net = PlaneNet()

    def forward(self, inputs, targets, mode):
        return {"loss_mse": (self.net(torch.stack(inputs)) - torch.stack(targets)).square().mean()}


def of_sites(work_dir, clients=SITES, federation=None, **changes):
    federation = dict(clients=clients, **(federation or {}))
    return config(work_dir, **{"train_dataloader": dict(batch_size=64), "federation": federation, **changes})


@pytest.fixture(scope="module")
def noisy_run(tmp_path_factory):
    return train(noisy_config(tmp_path_factory.mktemp("noisy")))


def test_one_full_batch_step_a_round_is_pooled_gradient_descent_at_the_scheduled_rate(tmp_path):
    shared = dict(
        trainer=dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), normalize_targets=True),
        param_scheduler=[dict(type="ExponentialLR", gamma=0.5)],
        train_dataloader=dict(dataset=dict(type="Plane", size=60, offset=5.0), batch_size=60),
    )
    partition = dict(type="DirichletPartition", num_clients=4, alpha=0.3)
    federated = train(config(tmp_path / "a", federation=dict(partition=partition, local_steps=1), **shared))
    pooled = train(config(tmp_path / "b", federation=None, **shared))
    assert len({record["size"] for record in records(federated, "client")}) > 1
    torch.testing.assert_close(weights_of(federated), weights_of(pooled))


def test_each_round_records_its_sampled_clients_and_their_weighted_loss(noisy_run):
    rounds = [[r for r in records(noisy_run, "client") if r["epoch"] == number] for number in (1, 2, 3, 4)]
    chosen = [tuple(record["client"] for record in clients) for clients in rounds]
    assert all(len(set(clients)) == 3 for clients in chosen) and len(set(chosen)) > 1
    assert sum({r["client"]: r["size"] for clients in rounds for r in clients}.values()) == 90
    for clients, record in zip(rounds, records(noisy_run, "train"), strict=True):
        mean = sum(r["loss"] * r["size"] for r in clients) / sum(r["size"] for r in clients)
        assert record["loss"] == pytest.approx(mean)
    assert (noisy_run.path / "partition.png").read_bytes().startswith(b"\x89PNG")


def test_the_checkpoint_counts_rounds_as_steps_and_holds_no_global_model(noisy_run):
    checkpoint = last_checkpoint(noisy_run)
    assert checkpoint["global_step"] == 4
    assert not [name for name in checkpoint["state_dict"] if "global" in name]
    assert_same_bits(checkpoint["state_dict"]["model.1.num_batches_tracked"], torch.tensor(20))


def test_a_resumed_run_ends_with_the_same_bits_and_records(noisy_run, tmp_path, monkeypatch):
    cfg = noisy_config(tmp_path, custom_hooks=[dict(type="TerminateInRound")])
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(TerminateInRound, "round", 1)
        train(cfg)
    resumed = train({**cfg, "resume": True})
    assert_same_bits(weights_of(resumed), weights_of(noisy_run))
    for stage in ("client", "val"):
        assert records(resumed, stage) == records(noisy_run, stage)


def test_two_ranks_give_the_same_bits_as_one(noisy_run, tmp_path):
    cfg = noisy_config(
        tmp_path / "run",
        lightning=dict(accelerator="cpu", devices=2),
        custom_imports=dict(imports=["tests.federation.helpers"]),
    )
    (tmp_path / "two.py").write_text(Config(cfg).to_source())
    environment = dict(os.environ, OMP_NUM_THREADS=str(torch.get_num_threads()), GLOO_SOCKET_IFNAME="lo")
    command = [sys.executable, "-m", "mmtrain", "train", str(tmp_path / "two.py")]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, check=True, timeout=600)
    run = RunFolder.open(tmp_path / "run")
    assert_same_bits(weights_of(run), weights_of(noisy_run))
    assert records(run, "client") == records(noisy_run, "client")


def test_bf16_mixed_learns(tmp_path):
    lightning = dict(accelerator="cpu", precision="bf16-mixed")
    federation = dict(partition=dict(type="IIDPartition", num_clients=2), local_steps=20)
    run = train(config(tmp_path, lightning=lightning, federation=federation))
    assert records(run, "val")[-1]["rmse"] < 0.25 * Plane(20, seed=9).targets.std()


def test_an_mmengine_model_is_federated_by_the_same_key(tmp_path):
    cfg = config(tmp_path, model=dict(type="OpenMMLabNet"))
    run = train({key: value for key, value in cfg.items() if not key.startswith(("trainer", "val_"))})
    first, _, last = (record["loss_mse"] for record in records(run, "train"))
    assert last < first / 2


def test_a_client_with_nan_is_left_out_and_named(tmp_path):
    run = train(of_sites(tmp_path / "a", [*SITES, dict(type="Plane", size=9, broken=True)]))
    assert_same_bits(weights_of(run), weights_of(train(of_sites(tmp_path / "b"))))
    assert [r["client"] for r in records(run, "client") if "left_out" in r] == [3, 3, 3]
    assert "Round 1: client 3 has NaN" in (run.path / "train.log").read_text()


def test_a_round_with_no_sound_update_stops_the_run(tmp_path):
    with pytest.raises(RunError, match=r"Round 1 .* no sound update: client 2 has NaN .* 'model\.0\.weight'"):
        train(of_sites(tmp_path, optim_wrapper=dict(optimizer=dict(type="SGD", lr=float("inf")))))


def test_a_client_alone_uses_neither_the_samples_nor_the_statistics_of_the_others(tmp_path):
    trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), normalize_targets=True)
    alone = train(of_sites(tmp_path / "a", federation=dict(only_client=1), trainer=trainer))
    torch.testing.assert_close(
        weights_of(alone), weights_of(train(of_sites(tmp_path / "b", SITES[1:2], trainer=trainer)))
    )


@pytest.mark.parametrize(
    ("federation", "message"),
    [
        (dict(partition=dict(type="IIDPartition", num_clients=2)), "either partition"),
        (dict(local_steps=2, local_epochs=1), "either local_steps or local_epochs"),
        (dict(local_steps=0), r"federation\.local_steps: Expected a whole number"),
        (dict(clients_per_round=4), r"federation\.clients_per_round: .* at most 3"),
        (dict(only_client=3), r"federation\.only_client: .* below 3"),
        (dict(aggregator=dict(type="FedAvgN")), r"federation\.aggregator\.type: .* Did you mean"),
    ],
)
def test_a_mistake_is_refused_by_its_key(tmp_path, federation, message):
    with pytest.raises(ConfigError, match=message):
        train(of_sites(tmp_path, federation=federation))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(train_cfg=dict(by_epoch=False, max_iters=5)), "train_cfg"),
        (dict(param_scheduler=[dict(type="ExponentialLR", gamma=0.5, by_epoch=False)]), "param_scheduler"),
    ],
)
def test_counting_by_iteration_is_refused(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        train(config(tmp_path, **changes))
