"""Run a federated config on real sites, with Flower."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmtrain.cli._options import add_config_arguments, load_config
from mmtrain.extras import require


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", dest="action", metavar="ACTION", required=True)
    summaries = {
        "app": "Write a Flower app, for `flwr run`.",
        "local": "Run on this machine, with a real SuperLink and one SuperNode for each client.",
    }
    app, local = (actions.add_parser(name, help=text, description=text) for name, text in summaries.items())
    for action in (app, local):
        add_config_arguments(action)
        action.add_argument(
            "--timeout",
            type=float,
            default=600.0,
            metavar="SECONDS",
            help="how long a site may take to connect, or to answer (default: 600)",
        )
        action.add_argument(
            "--min-replies",
            type=int,
            default=0,
            metavar="N",
            help="stop if fewer sites answer in a round (default: half of those asked)",
        )
    app.add_argument("--out", required=True, metavar="DIR", type=Path, help="the app's folder")
    local.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CKPT",
        help="go on from CKPT, or with the work dir's latest run",
    )


def run(args: Namespace) -> int:
    for package in ("flwr", "psutil"):
        require(package, "mmtrain flower")
    cfg = load_config(args)

    from mmtrain.console import logger
    from mmtrain.plugins.flower.app import bundle_modules, check_federated, run_options, write_app
    from mmtrain.plugins.flower.local import run_locally

    options = run_options(cfg, args.timeout, args.min_replies)
    sites = check_federated(cfg, needs_files=args.action == "local")
    if args.action == "local":
        return run_locally(cfg, sites, {**options, "resume": args.resume})
    write_app(cfg, args.out, sites, options)
    logger.info(f"Wrote an app for {sites} sites. Each receives: {', '.join(bundle_modules(cfg, args.out))}")
    logger.info(f"Start each SuperNode with --node-config 'client=N data=\"FILE\"', N from 0 to {sites - 1}.")
    logger.info(f"Then: flwr run {args.out} --stream")
    return 0
