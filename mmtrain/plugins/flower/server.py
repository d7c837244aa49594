"""The server app: the ordinary Runner, with a federation whose clients are remote."""

from functools import partial
from pathlib import Path
from typing import Any

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from mmtrain.config import Config
from mmtrain.engine.runner import Runner
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import ConfigError, Mistake, RunError
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.flower.post import Post
from mmtrain.plugins.flower.relay import relayed
from mmtrain.plugins.flower.remote import RemoteFederation
from mmtrain.plugins.flower.roles import for_server


class ServerRunner(Runner):
    def mistakes(self, command: str) -> list[Mistake]:
        """Each site checks its own data. The rest is raised here, or the Runner would wait for the sites."""
        if found := [m for m in super().mistakes(command) if not m.key.startswith("federation.clients.")]:
            raise ConfigError(*found)
        return []


def server_app(config: str | Path, sites: int) -> ServerApp:
    """Flower's server app for a federated config file with so many clients."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        try:
            with relayed():
                _serve(grid, Config.fromfile(config), sites, context.run_config)
        except Interrupted as stop:
            # Flower records how a run ended only for an Exception.
            raise RunError("The run was stopped. Go on with --run-config resume=true.") from stop

    return app


def _serve(grid: Grid, cfg: Config, sites: int, options: dict[str, Any]) -> None:
    timeout = require_number("timeout", options["timeout"], above=0)
    min_replies = require_count("min-replies", options["min-replies"], least=0)
    cfg = for_server(cfg, sites)
    cfg.work_dir = options["work-dir"]
    if options["resume"]:
        cfg.resume = "auto" if options["resume"] is True else options["resume"]
    runner = ServerRunner(cfg)
    runner.federation_class = partial(RemoteFederation, Post(grid, float(timeout)), sites, min_replies)
    runner.train()
