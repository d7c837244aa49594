"""`mmtrain flower local`, with real Flower processes on loopback."""

import subprocess
import sys
import time

from mmtrain.cli import main
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plugins.flower.cluster import Cluster, alive, descendants
from tests.plugins.flower.helpers import assert_same_weights, labs_config, processes_in
from tests.toy import records, train, write_config


def test_two_real_sites_give_the_simulations_run_and_leave_no_process(labs, caplog):
    config = labs_config(labs, holdout=0.2, train_cfg=dict(max_epochs=2, val_interval=2))
    assert main(["flower", "local", write_config(labs, config), "--timeout", "900"]) == 0
    assert processes_in(labs) == []
    assert "Joined by site 1, with 18 training samples" in caplog.text

    expected = train(config, work_dir=str(labs / "simulated")).summary
    assert_same_weights(labs / "simulated", labs / "flower", tolerance=1e-6)
    assert records(labs / "simulated") == records(labs / "flower")
    assert RunFolder.open(labs / "flower").summary()["holdout"] == expected["holdout"]
    assert main(["predict", "flower/latest/checkpoints/last.ckpt", "--input", "lab0.csv", "--out", "y.csv"]) == 0


def test_flowers_calls_out_are_off_whatever_the_user_has_set(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "1")
    monkeypatch.setenv("FLWR_INTERNAL_GRPC_FLEET_API", "1")  # it would listen on every interface
    shown = subprocess.check_output(["env"], env=Cluster(tmp_path).environment, text=True)
    assert {line for line in shown.splitlines() if line.startswith("FLWR_")} == {
        "FLWR_TELEMETRY_ENABLED=0",
        "FLWR_DISABLE_UPDATE_CHECK=1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION=1",
        f"FLWR_HOME={tmp_path}",
    }


def test_a_helper_in_a_session_of_its_own_ends_with_the_cluster(tmp_path):
    # Like Flower, it leaves a finished child as a zombie.
    parent = "from subprocess import *; done = Popen(['true']); run(['sleep', '600'], start_new_session=True)"
    with Cluster(tmp_path) as cluster:
        started = cluster.start([sys.executable, "-c", parent], tmp_path / "log")
        while not (helpers := descendants(started, "sleep 600")):
            time.sleep(0.05)
    assert not any(map(alive, [started, *helpers]))
