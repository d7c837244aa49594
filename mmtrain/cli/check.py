"""Report every mistake in a config, without training."""

from argparse import ArgumentParser, Namespace

from mmtrain.cli._options import add_config_arguments, load_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)


def run(args: Namespace) -> None:
    from mmtrain.engine.runner import Runner

    Runner.from_cfg(load_config(args)).check()
    print(f"{args.config}: no mistakes found.")
