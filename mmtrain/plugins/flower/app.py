"""Writing the folder that `flwr run` takes."""

import io
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import tomli_w
from flwr.cli.build import build_fab_from_disk

import mmtrain
from mmtrain.config import Config, check_config
from mmtrain.engine.runner import Runner
from mmtrain.errors import ConfigError, Mistake, UserError
from mmtrain.files import write_text
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.flower.own_modules import own_modules
from mmtrain.plugins.flower.roles import count_sites, on_one_device

_ENTRY, _CONFIG = "mmtrain_app.py", "mmtrain_config.py"
_ENTRY_SOURCE = '''"""Written by `mmtrain flower app`."""

import gc
from pathlib import Path

# Flower starts a process for each message, and the collector would take much of its short life.
gc.disable()
try:
    from mmtrain.plugins.flower import client_app, server_app
finally:
    gc.freeze()
    gc.enable()

config = Path(__file__).with_name("{config}")
server = server_app(config, sites={sites})
client = client_app(config)
'''


def check_federated(cfg: Config, needs_files: bool) -> int:
    """Raise every mistake that this machine can find, and return the number of sites."""
    if not cfg.get("federation"):
        message = "Flower runs a federated config. Add federation = dict(clients=[...]), or a partition."
        raise ConfigError(*cfg.locate([Mistake(message, "federation")]))
    if mistakes := check_config(cfg, files=needs_files):
        raise ConfigError(*mistakes)
    if needs_files or not check_config(cfg):
        Runner(on_one_device(cfg)).check()
    return count_sites(cfg)


def run_options(cfg: Config, timeout: float, min_replies: int) -> dict[str, Any]:
    """The app's settings, which `flwr run --run-config` may change."""
    return {
        "work-dir": str(Runner(cfg).work_dir),
        "resume": False,
        "timeout": require_number("--timeout", timeout, above=0),
        "min-replies": require_count("--min-replies", min_replies, least=0),
    }


def write_app(cfg: Config, out: Path, sites: int, options: dict[str, Any]) -> None:
    """Write an app for a checked config. `out` is new, empty, or an app that was written before."""
    if out.exists() and not (out.is_dir() and ((out / _ENTRY).exists() or not any(out.iterdir()))):
        raise UserError(f"{out} is in use, and Flower would send its files to every site. Give a new folder.")
    # Flower wants a letter, then at most 31 letters, digits and hyphens.
    name = "-".join(["mmtrain", *re.findall("[a-z0-9]+", Path(cfg.filename or "").stem.lower())])
    project = {
        "name": name[:32].rstrip("-"),
        "version": "1.0.0",
        "description": f"A federated run of mmtrain {mmtrain.__version__}, which every machine must have.",
        "license": "LicenseRef-Private",
    }
    components = {"serverapp": "mmtrain_app:server", "clientapp": "mmtrain_app:client"}
    app = {"publisher": "mmtrain", "components": components, "config": options}
    try:
        write_text(out / _ENTRY, _ENTRY_SOURCE.format(config=_CONFIG, sites=sites))
        write_text(out / _CONFIG, cfg.to_source())
        write_text(out / "pyproject.toml", tomli_w.dumps({"project": project, "tool": {"flwr": {"app": app}}}))
    except OSError as error:
        raise UserError(f"{out}: the app cannot be written here ({error}). Give another --out.") from error


def bundle_modules(cfg: Config, out: Path) -> list[str]:
    """Copy the config's own modules into the app, and return the names of all that Flower will send."""
    modules = own_modules(cfg)
    for name, source in modules.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        if source.resolve() != (out / name).resolve():
            shutil.copyfile(source, out / name)
    with zipfile.ZipFile(io.BytesIO(build_fab_from_disk(out))) as bundle:
        sent = [name for name in bundle.namelist() if not name.startswith(".info/")]
    if dropped := [name for name in modules if name not in sent]:
        raise UserError(
            f"{modules[dropped[0]]}: Flower leaves out files named like tests, and folders such as lib "
            "and build. Rename it, or install it on every machine."
        )
    return sent
