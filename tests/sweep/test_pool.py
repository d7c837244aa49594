import json
import os
import signal
import subprocess
import sys

import pytest

from mmtrain.sweep import pool
from mmtrain.sweep.checks import cause_of_failure
from tests.sweep.processes import ROOT, is_alive, wait_until

MODULE = "tests.sweep.processes"


@pytest.fixture
def run_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "LIBRARIES", ())
    monkeypatch.chdir(ROOT)

    def run(actions, size, gpus=()):
        jobs = [pool.Job([MODULE, action, "."], tmp_path / f"{n}.log") for n, action in enumerate(actions)]
        with pool.process_pool(size, gpus) as running:
            statuses = dict(running.run(jobs, lambda indices: run.counts.append(len(indices))))
        return [(statuses[index], job.log) for index, job in enumerate(jobs)]

    run.counts = []
    return run


@pytest.fixture
def started(tmp_path):
    """Starts a pool's owner. Returns it with the ids of its server, its first job and that job's child."""
    owners = []

    def start(action):
        owners.append(subprocess.Popen([sys.executable, "-m", MODULE, action, tmp_path, "lead"], cwd=ROOT))
        wait_until((tmp_path / "pids").exists)
        return owners[0], json.loads((tmp_path / "pids").read_text())

    yield start
    for owner in owners:
        owner.kill()
        owner.wait()


def test_each_job_is_a_fresh_process_with_its_share_of_the_machine(run_jobs, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    ended = run_jobs(["describe"] * 4, size=2, gpus=["3", "5"])
    pids, marks, commands, gpus, threads = zip(*(json.loads(log.read_text()) for _, log in ended), strict=True)
    assert len(set(pids)) == 4
    assert not any(marks)
    assert commands[0] == ["-m", MODULE, "describe", "."]
    assert gpus[:2] == ("3", "5")
    assert 1 <= int(threads[0]) <= max(1, os.cpu_count() // 2)
    assert max(run_jobs.counts) == 2


def test_jobs_go_on_after_one_fails_and_the_cause_is_told(run_jobs):
    raised, killed, sound = run_jobs(["raise", "die", "describe"], size=1)
    assert [raised[0], killed[0], sound[0]] == [1, -signal.SIGKILL, 0]
    assert cause_of_failure(raised[1], raised[0]) == "MemoryError: too little"
    assert "memory runs out" in cause_of_failure(killed[1], killed[0])


@pytest.mark.parametrize(("signum", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_lets_the_jobs_save_and_leaves_no_process(started, tmp_path, signum, status):
    owner, (server, job, straggler) = started("wait")
    owner.send_signal(signum)
    assert owner.wait(300) == status
    assert (tmp_path / "saved").exists()
    assert not (tmp_path / "1.log").exists()
    assert not is_alive(server)
    assert not is_alive(job)
    wait_until(lambda: not is_alive(straggler), 30)


def test_jobs_save_and_end_even_if_the_sweep_is_killed(started, tmp_path):
    owner, pids = started("wait")
    owner.kill()
    wait_until(lambda: not any(map(is_alive, pids)), 30)
    assert (tmp_path / "saved").exists()


def test_a_second_ctrl_c_ends_a_job_that_will_not_stop(started, tmp_path):
    owner, pids = started("stubborn")
    owner.send_signal(signal.SIGINT)
    wait_until((tmp_path / "saved").exists)
    owner.send_signal(signal.SIGINT)
    assert owner.wait(30) == 130
    wait_until(lambda: not any(map(is_alive, pids)), 30)


def test_jobs_do_not_outlive_a_server_that_is_killed(started):
    owner, pids = started("wait")
    os.kill(pids[0], signal.SIGKILL)
    assert owner.wait(300) == 1
    wait_until(lambda: not any(map(is_alive, pids)), 30)
