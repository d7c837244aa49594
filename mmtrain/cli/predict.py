"""Predict from a checkpoint alone."""

from argparse import ArgumentParser, Namespace

from mmtrain.cli._options import add_overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CKPT", help="a checkpoint, which holds its config")
    parser.add_argument("--input", metavar="FILE", help="a table or image folder (default: the config's own data)")
    parser.add_argument("--out", metavar="PATH", required=True, help="the table to write, or a folder for images")
    add_overrides(parser)


def run(args: Namespace) -> None:
    from mmtrain import Runner

    Runner.from_checkpoint(args.checkpoint, args.cfg_options).predict(input=args.input, out=args.out)
