"""Score a checkpoint on a config's test data."""

from argparse import ArgumentParser, Namespace

from mmtrain.cli._options import add_config_arguments, add_launcher, load_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("checkpoint", nargs="?", metavar="CKPT", help="the weights (default: the config's load_from)")
    add_launcher(parser)


def run(args: Namespace) -> None:
    cfg = load_config(args)

    from mmtrain import Runner

    Runner.from_cfg(cfg).test(args.checkpoint)
