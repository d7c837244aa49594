"""mmtrain as users get it: from a wheel or a git URL, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--no-cache-dir"]

THEIR_MODULE = """
import torch
from mmtrain.registry import DATASETS, MODELS

@MODELS.register_module()
class Line(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)

@DATASETS.register_module()
def points():
    x = torch.linspace(-1, 1, 40)[:, None]
    return torch.utils.data.TensorDataset(x, 3 * x + 1)
"""
THEIR_CONFIG = """
custom_imports = dict(imports=["their_module"])
model = dict(type="Line")
trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss"))
datamodule = dict(
    type="SplitDataModule", dataset=dict(type="points"), split=dict(type="RandomSplit"), batch_size=8
)
val_evaluator = test_evaluator = [dict(type="RMSE")]
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.4))
param_scheduler = [dict(type="CosineAnnealingLR")]
train_cfg = dict(max_epochs=10)
randomness = dict(seed=0)
lightning = dict(accelerator="cpu")
"""
THEIR_SESSION = """
from importlib.util import find_spec
from mmtrain.cli import main

assert not any(map(find_spec, ["rdkit", "torchvision", "timm", "scipy", "diffusers", "flwr", "tensorboard"]))
assert main(["train", "their_config.py"]) == 0
assert main(["list", "DATASETS"]) == 0
assert main(["check", "mmtrain::quickstart.py"]) == 2
"""


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository with the working tree's files, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("source")
    for name in ("mmtrain", "configs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Start"]):
        call(*git, *arguments)
    return folder


@pytest.fixture(scope="module")
def from_wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, source)
    call(*PIP, "--target", folder / "site", *folder.glob("*.whl"))
    return folder / "site"


@pytest.fixture(scope="module")
def from_git(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("git")
    call(*PIP, "--no-build-isolation", "--target", folder, f"git+{source.as_uri()}")
    return folder


def environment_with(site, folder, extra=""):
    """Variables under which `python -S` finds `site`, what it declares that it needs, and nothing else.

    cv2 fails as it does on a server with no libGL.
    """
    folder.mkdir()
    (folder / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    waiting, seen = [(next(distributions(path=[str(site)])), extra)], set()
    while waiting:
        package, extra = waiting.pop()
        for need in map(Requirement, package.requires or ()):
            if "opencv" in need.name or (need.marker and not need.marker.evaluate({"extra": extra})):
                continue
            for wanted in {(need.name, name) for name in ("", *need.extras)} - seen:
                seen.add(wanted)
                with suppress(PackageNotFoundError):  # an optional part of a dependency
                    waiting.append((link(distribution(need.name), folder), wanted[1]))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [site, folder]))}


def link(package, folder):
    tops = {line.partition(",")[0].partition("/")[0] for line in package.read_text("RECORD").splitlines()}
    for top in tops - {"..", "__pycache__"}:
        if not (folder / top).is_symlink():
            (folder / top).symlink_to(package.locate_file(top))
    return package


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_wheel_and_a_git_url_install_the_same_package_with_its_configs(source, from_wheel, from_git):
    configs = {f"configs/{name}": text for name, text in contents(source / "configs").items()}
    assert contents(from_wheel / "mmtrain") == contents(source / "mmtrain") | configs
    assert contents(from_git / "mmtrain") == contents(from_wheel / "mmtrain")
    assert (from_wheel / "mmtrain/py.typed").exists()


def test_the_installed_command_trains_the_quickstart_with_only_the_chem_extra(from_git, tmp_path):
    environment = environment_with(from_git, tmp_path / "packages", extra="chem")
    shorter = ["--cfg-options", "train_cfg.max_epochs=2", "federation.local_steps=1"]
    command = [sys.executable, "-S", from_git / "bin/mmtrain", "train", "mmtrain::quickstart.py", *shorter]
    assert call(*command, cwd=tmp_path, env=environment).stderr == ""
    summary = json.loads((tmp_path / "work_dirs/quickstart/latest/summary.json").read_text())
    assert summary["status"] == "finished"
    assert summary["test"]["rmse"] > 0


def test_the_core_trains_a_third_partys_model_with_no_extra_and_no_cv2(from_wheel, tmp_path):
    environment = environment_with(from_wheel, tmp_path / "packages")
    (tmp_path / "their_module.py").write_text(THEIR_MODULE)
    (tmp_path / "their_config.py").write_text(THEIR_CONFIG)
    done = call(sys.executable, "-S", "-c", THEIR_SESSION, cwd=tmp_path, env=environment)
    run = tmp_path / "work_dirs/their_config/latest"
    assert json.loads((run / "summary.json").read_text())["test"]["rmse"] < 0.01
    assert sorted(path.name for path in run.glob("*.png")) == ["curves.png", "parity.png"]
    assert "[chem]" in done.stderr
