"""The arguments that several commands share."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mmtrain.config import Config


def add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override values of the config, as in optim_wrapper.optimizer.lr=0.01",
    )


def add_config_arguments(parser: ArgumentParser, work_dir: bool = True) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a config file, or a built-in one: mmtrain::quickstart.py")
    add_overrides(parser)
    if work_dir:
        parser.add_argument("--work-dir", metavar="DIR", help="where run folders go (default: work_dirs/<config name>)")


def add_launcher(parser: ArgumentParser) -> None:
    """OpenMMLab's launch scripts pass these. The environment says all that they would."""
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        help="accepted for OpenMMLab's scripts; it is detected",
    )
    parser.add_argument("--local-rank", "--local_rank", help=SUPPRESS)


def load_config(args: Namespace) -> "Config":
    from mmtrain.config import Config

    cfg = Config.fromfile(args.config, args.cfg_options)
    if getattr(args, "work_dir", None):
        cfg.work_dir = args.work_dir
    return cfg
