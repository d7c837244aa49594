"""Real processes on gloo."""

import csv
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.stored import load_trainer
from tests.toy import ToyData, assert_same_run, hard_config, records, write_config

ROOT = Path(__file__).parents[2]


def start(*arguments, launcher=(), **environment):
    return subprocess.Popen(
        [sys.executable, *launcher, "-m", "mmtrain", *map(str, arguments)],
        cwd=ROOT,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, status=0):
    try:
        output = process.communicate(timeout=300)[0]  # the pipe closes when every rank and worker has gone
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == status, output
    return output


def two_rank_config(work_dir):
    """One validation sample, so that a rank gets none, and nine test samples, so that the ranks differ."""
    return hard_config(
        work_dir,
        train_dataloader=dict(dataset=dict(type="ToyData", size=43, jitter=0.1), batch_size=4, num_workers=1),
        val_dataloader=dict(dataset=dict(type="ToyData", size=1, seed=1), sampler=dict(type="DefaultSampler")),
        val_evaluator=[dict(type="RMSE"), dict(type="MeanAbsoluteError")],
        randomness=dict(seed=0, diff_rank_seed=True),
        lightning=dict(accelerator="cpu", devices=2),
        custom_hooks=[dict(type="EMAHook", momentum=0.1), dict(type="SignalAt"), dict(type="WaitAt")],
    )


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    output = finish(start("train", write_config(folder, two_rank_config(folder))))
    return folder, output


class TestTwoRanks:
    def test_only_one_rank_speaks_and_writes(self, alone):
        folder, output = alone
        assert all(" - mmtrain - INFO - " in line for line in output.splitlines()), output
        assert output.count("Finished") == 1
        assert len(list(folder.glob("2*"))) == 1
        assert [record["step"] for record in records(folder, "val")] == [6, 12, 18]

    def test_every_sample_counts_once_even_with_fewer_samples_than_ranks(self, alone):
        folder, _ = alone
        module, summary = (
            load_trainer(folder / "latest/checkpoints/best.ckpt"),
            RunFolder.open(folder).summary(),
        )
        for stage, data in {"val": ToyData(size=1, seed=1), "test": ToyData(size=9, seed=2)}.items():
            rmse = (module.predict_step(data.inputs) - data.targets).square().mean().sqrt().item()
            assert summary[stage]["rmse"] == pytest.approx(rmse, abs=1e-5)
        assert summary["val"]["mean_absolute_error"] == pytest.approx(summary["val"]["rmse"])

    def test_predictions_come_back_whole_and_in_order(self, alone, tmp_path):
        checkpoint, out = alone[0] / "latest/checkpoints/last.ckpt", tmp_path / "out.csv"
        finish(
            start(
                "predict",
                checkpoint,
                "--out",
                out,
                "--cfg-options",
                "lightning.devices=2",
                "lightning.accelerator=cpu",
            )
        )
        with out.open(encoding="utf-8-sig") as file:
            predicted = torch.tensor([[float(row["prediction"])] for row in csv.DictReader(file)])
        torch.testing.assert_close(predicted, load_trainer(checkpoint).predict_step(ToyData(size=9, seed=2).inputs))

    def test_signals_and_a_kill_end_without_a_hang_and_two_nodes_resume_exactly(self, alone, tmp_path):
        config = write_config(tmp_path, two_rank_config(tmp_path))
        finish(start("train", config, SIGNAL_AT=f"3,{int(signal.SIGTERM)},1"), status=143)

        # As Ctrl-C on a terminal does: to both ranks, and to their workers.
        process = start("train", config, "--resume", WAIT_AT=f"9,{tmp_path / 'waiting'}")
        while not (tmp_path / "waiting").exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        (tmp_path / "waiting").unlink()
        assert "Stopped after step 9" in finish(process, status=130)

        finish(
            start("train", config, "--resume", SIGNAL_AT=f"17,{int(signal.SIGKILL)},0"),
            status=-signal.SIGKILL,
        )

        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        torchrun = [
            "-m",
            "torch.distributed.run",
            "--nnodes=2",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        arguments = ("train", config, "--resume", "--cfg-options", "lightning.devices=1")
        for node in [start(*arguments, launcher=[*torchrun, f"--node-rank={rank}"]) for rank in (0, 1)]:
            finish(node)
        assert_same_run(alone[0], tmp_path)
