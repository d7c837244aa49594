import os
import subprocess
import sys
from pathlib import Path

from mmtrain.engine.run_folder import RunFolder

ROOT = Path(__file__).parents[1]
PLUGIN = ROOT / "docs/example_plugin"


def test_an_installed_plugin_is_found_by_its_entry_point_and_trains_quietly(tmp_path):
    site = tmp_path / "site"
    install = ["install", "-q", "--no-deps", "--no-index", "--no-build-isolation", "--target", site, PLUGIN]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (tmp_path / "sine.py").write_text((PLUGIN / "sine.py").read_text())

    done = subprocess.run(
        [sys.executable, ROOT / "tools/train.py", "sine.py"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join([str(site), *sys.path])},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    assert all(" - mmtrain - INFO - " in line for line in done.stdout.splitlines())
    run = RunFolder.open(tmp_path / "work_dirs/sine")
    assert run.summary()["test"]["rmse"] < 0.1
    assert run.summary()["val"]["weight_norm"] > 0
    first = run.records()[0]
    assert abs(first["loss"] - first["fit"] - first["smooth"]) < 1e-6
