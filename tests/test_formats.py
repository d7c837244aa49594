"""Run folders as a release wrote them. Never write these again: a new format gets folders of its own.

Each is `hard_config` of tests/toy.py, stopped by SIGTERM: `pooled` after step 9, and `federated` after round 2.
`final.json` holds the test score that the same run reached when it was left alone.
"""

import json
import shutil
from pathlib import Path

import pytest

from mmtrain import Runner
from mmtrain.cli import main
from mmtrain.engine.run_folder import RunFolder

RUNS = sorted(Path(__file__).parent.glob("formats/*/*/config.py"))


@pytest.mark.parametrize("config", RUNS, ids=lambda path: "-".join(path.parts[-3:-1]))
def test_a_released_run_folder_predicts_and_resumes_to_the_same_end(tmp_path, config):
    run = RunFolder(shutil.copytree(config.parent, tmp_path / "20260101_000000"))
    before = run.records()
    assert Runner.from_checkpoint(run.checkpoints / "last.ckpt").predict().shape == (9, 1)

    assert main(["train", str(run.path / "config.py"), "--work-dir", str(tmp_path), "--resume"]) == 0
    assert run.records()[: len(before)] == before
    assert run.summary()["test"] == pytest.approx(json.loads((run.path / "final.json").read_text()), rel=1e-3)
