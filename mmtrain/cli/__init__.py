"""The `mmtrain` command. Each public module here is a subcommand, with `add_arguments(parser)` and `run(args)`."""

import argparse
import pkgutil
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

from termcolor import colored

import mmtrain
from mmtrain.engine.signals import exiting_on_sigterm
from mmtrain.errors import RunError, UserError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="mmtrain", description=mmtrain.__doc__)
    parser.add_argument("--version", action="version", version=f"mmtrain {mmtrain.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            command = import_module(f"{__name__}.{found.name}")
            summary = (command.__doc__ or "").partition("\n")[0]
            subparser = commands.add_parser(found.name.replace("_", "-"), help=summary, description=command.__doc__)
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if done, 2 for a mistake, 1 for a failure, and 130 or 143 if stopped."""
    try:
        args = build_parser().parse_args(argv)
        with exiting_on_sigterm():
            return args.run(args) or 0
    except UserError as error:
        print(colored(str(error), "red", no_color=not sys.stderr.isatty()), file=sys.stderr)
        return 2
    except RunError:
        traceback.print_exc()
        return 1
    except KeyboardInterrupt:
        return 130
    except SystemExit as stop:
        if not isinstance(stop.code, int):
            raise
        return stop.code
