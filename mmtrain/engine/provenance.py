"""What a run was made with: the command line, the git commit and the packages."""

import json
import platform
import subprocess
import sys
import time
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import mmtrain
from mmtrain.files import write_text


def record_environment(run: Path, config_file: str | None, world_size: int) -> None:
    """Write `environment.json`. A resume adds its own under `resumes`, as it may run on other versions."""
    path = run / "environment.json"
    environment: dict[str, Any] = {
        "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
        "command": sys.orig_argv,
        "folder": str(Path.cwd()),
        "git": (config_file and _git(Path(config_file).parent)) or _git(Path.cwd()),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "processes": world_size,
        "packages": _packages(),
    }
    if path.exists():
        first = json.loads(path.read_text("utf-8"))
        environment = {**first, "resumes": [*first.get("resumes", []), environment]}
    write_text(path, json.dumps(environment, indent=2) + "\n")


def _git(folder: Path) -> dict[str, Any] | None:
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
    try:
        lines = subprocess.run(command, cwd=folder, capture_output=True, check=True, timeout=10).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return None
    return {"commit": lines[0].split()[-1].decode(), "dirty": any(not line.startswith(b"#") for line in lines)}


def _packages() -> dict[str, str]:
    versions = {"mmtrain": mmtrain.__version__}
    for distribution in distributions():
        # A folder's name holds both, and is far quicker to read than its metadata.
        name, _, version = Path(str(getattr(distribution, "_path", ""))).stem.partition("-")
        if version:
            versions.setdefault(name.lower().replace("_", "-"), version)
    return dict(sorted(versions.items()))
