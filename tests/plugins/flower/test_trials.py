"""Faults, TLS and node authentication with real processes on loopback. They are slow, so they are opt-in.

MMTRAIN_FLOWER_TRIALS=1 pytest tests/plugins/flower/test_trials.py
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from mmtrain.cli import main
from mmtrain.engine.run_folder import RunFolder
from mmtrain.plugins.flower.cluster import CONNECTION, HOST, Cluster, alive, descendants, kill_tree
from tests.plugins.flower.helpers import (
    assert_same_weights,
    labs_config,
    pooled_config,
    processes_in,
    trainer,
)
from tests.toy import records, stored, train, write_config

pytestmark = pytest.mark.skipif("MMTRAIN_FLOWER_TRIALS" not in os.environ, reason="slow: set MMTRAIN_FLOWER_TRIALS")
MMTRAIN = [sys.executable, "-m", "mmtrain"]
TIMEOUT = 300  # so that on a busy machine only the site that hangs is late


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def faulty_config(labs, rounds):
    """A config file in a folder of its own, with its own module beside it."""
    (labs / "author").mkdir()
    shutil.copyfile(Path(__file__).with_name("faults.py"), labs / "author/lab_faults.py")
    faulty = dict(
        custom_imports=dict(imports=["lab_faults"]),
        trainer=trainer("FaultyTrainer"),
        custom_hooks=[dict(type="FaultyServer")],
    )
    return write_config(labs / "author", labs_config(labs, train_cfg=dict(max_epochs=rounds), **faulty))


def test_flit_on_a_partition_gives_the_simulations_weights_and_test_score(labs):
    config = pooled_config(labs, trainer=trainer("FLITTrainer"), train_cfg=dict(max_epochs=2))
    assert main(["flower", "local", write_config(labs, config)]) == 0
    assert (
        train(config, work_dir=str(labs / "simulated")).summary["test"]
        == (RunFolder.open(labs / "flower").summary()["test"])
    )
    assert_same_weights(labs / "simulated", labs / "flower")


@pytest.fixture
def attempt(labs):
    """Runs `flower local` until a fault in round 2, and gives the status and the error output."""
    command = [*MMTRAIN, "flower", "local", faulty_config(labs, rounds=2), "--resume", "--min-replies", "2"]

    def run_until(fault=None, strike=None):
        marker = labs / (fault or "no_fault")
        marker.touch()
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
            try:
                if strike:
                    wait_for(lambda: marker.read_text() or run.poll() is not None)
                    strike(run)
                errors = run.communicate(timeout=600)[1]
            finally:
                kill_tree(run)
        marker.unlink()
        if run.returncode == -signal.SIGKILL:
            wait_for(lambda: not processes_in(labs), seconds=60)
        assert processes_in(labs) == []
        assert stored(labs / "flower")["position"]["epoch"] == (1 if fault else 2)
        return run.returncode, errors

    return run_until


def test_ctrl_c_a_server_crash_and_too_few_replies_each_leave_a_checkpoint_and_no_process(labs, attempt):
    def ctrl_c(run):
        tree = run.children(recursive=True)
        assert {end.laddr.ip for process in filter(alive, tree) for end in process.net_connections()} == {HOST}
        os.killpg(run.pid, signal.SIGINT)

    assert attempt("hang_1_2", ctrl_c) == (130, "")
    assert RunFolder.open(labs / "flower").summary()["status"] == "interrupted"
    status, errors = attempt("crash_server_2")
    assert status == 1 and "ZeroDivisionError: server was told to crash" in errors
    status, errors = attempt("crash_1_2")
    assert status == 1 and "Round 2: 1 of 2 sites answered" in errors


def test_flit_plus_gives_the_simulations_weights_after_the_server_and_the_launcher_were_killed(labs, attempt):
    status, errors = attempt("hang_server_2", lambda run: descendants(run, "flwr-serverapp")[0].kill())
    assert status == 1 and "The server app died" in errors
    assert attempt("hang_1_2", lambda run: run.kill())[0] == -signal.SIGKILL
    assert attempt() == (0, "")
    train(labs_config(labs, trainer=trainer("FLITPlusTrainer"), train_cfg=dict(max_epochs=2), work_dir="simulated"))
    assert_same_weights(labs / "simulated", labs / "flower")


class Deployment(Cluster):
    """The steps of docs/flower.md, with 127.0.0.1 as the server's address."""

    def __init__(self, home):
        super().__init__(home)
        self.connect({"root-certificates": str(home / "ca.crt")})
        new_key = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -nodes -days 365"
        for command in (
            f"{new_key} -subj /CN=consortium -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
            f"{new_key} -subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key"
            f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{HOST}",
            *(f"ssh-keygen -q -t ecdsa -b 384 -N '' -f {name}" for name in ("north", "south", "stranger")),
        ):
            subprocess.run(command, shell=True, cwd=home, check=True, capture_output=True)

    def flwr(self, *arguments):
        command = ["flwr", *arguments, "--format", "json"]
        answer = json.loads(subprocess.check_output(command, env=self.environment, timeout=300))
        assert answer["success"], answer
        return answer

    def start_secure_link(self):
        files = {"ca-certfile": "ca.crt", "certfile": "server.crt", "keyfile": "server.key"}
        tls = [f"--ssl-{option}={self.home / file}" for option, file in files.items()]
        self.link = self.start_link([*tls, "--enable-supernode-auth", f"--database={self.home / 'state.db'}"])
        wait_for(lambda: self.listening(self.link))

    def node(self, name, settings):
        keys = [
            f"--root-certificates={self.home / 'ca.crt'}",
            f"--auth-supernode-private-key={self.home / name}",
        ]
        return self.start_node(f'name="{name}" {settings}', self.home / f"{name}.log", keys)

    def run(self, options=""):
        return self.flwr("run", "app", CONNECTION, "--run-config", f"timeout={TIMEOUT} {options}")["run-id"]

    def outcome(self, run_id):
        while not (run := self.flwr("ls", "--run-id", run_id)["runs"][0])["status"].startswith("finished"):
            time.sleep(30)
        return run["status"], run["status-details"]


@pytest.fixture
def flower(labs):
    """A deployment whose app has been written elsewhere, with the keys of north and south registered."""
    subprocess.run([*MMTRAIN, "flower", "app", faulty_config(labs, rounds=5), "--out", "app"], check=True)
    shutil.rmtree(labs / "author")
    for lab, name in enumerate(["north", "south"]):
        (labs / f"lab{lab}.csv").rename(f"{name}.csv")
    (labs / "home").mkdir()
    with Deployment(labs / "home") as deployment:
        deployment.start_secure_link()
        for name in ("north", "south"):
            deployment.flwr("supernode", "register", f"home/{name}.pub")
        yield deployment
    assert processes_in(labs) == []


def test_an_unknown_node_is_turned_away_and_sites_that_do_not_fit_are_refused_by_name(labs, flower):
    assert flower.node("stranger", "client=0").wait(timeout=300) != 0
    assert "Failed to activate SuperNode" in (labs / "home/stranger.log").read_text()

    (labs / "other.csv").write_text((labs / "south.csv").read_text().replace("smiles,y", "smiles,z"))
    flower.node("north", 'client=0 data="north.csv" options="model.width=4"')
    flower.node("south", 'client=1 data="other.csv"')
    status, details = flower.outcome(flower.run())
    assert status == "finished:failed"
    assert "Refused site 'north' (client 0): its model has another shape" in details
    assert "Refused site 'south' (client 1): its data lacks" in details


def test_a_deployment_lives_through_a_slow_site_a_dead_site_and_a_dead_server(labs, flower):
    def logged(text):
        return text in (labs / "flower/latest/train.log").read_text()

    slow, killed, waiting, server = markers = [labs / f"hang_{at}" for at in ("1_1", "1_2", "0_3", "server_5")]
    for marker in markers:
        marker.touch()
    flower.node("north", 'client=0 data="north.csv"')
    south = flower.node("south", 'client=1 data="south.csv"')
    flower.run()
    wait_for(slow.read_text)
    wait_for(lambda: logged("Round 1 leaves out"))
    slow.unlink()

    wait_for(killed.read_text)
    kill_tree(south)
    wait_for(lambda: logged("Round 2 leaves out"))
    flower.node("south", 'client=1 data="south.csv"')
    wait_for(lambda: logged("Joined by site 'south'"))
    waiting.unlink()

    wait_for(server.read_text)
    kill_tree(flower.link)
    server.unlink()
    assert RunFolder.open(labs / "flower").summary()["status"] != "finished"
    flower.start_secure_link()
    assert flower.outcome(flower.run("resume=true"))[0] == "finished:completed"

    assert logged("after step 4") and stored(labs / "flower")["position"]["epoch"] == 5
    missed = [each.get("left_out") for each in records(labs / "flower", "client") if each["client"] == 1]
    assert missed == [f"it did not answer within {TIMEOUT} s", "it went offline", "it is not connected", None, None]
