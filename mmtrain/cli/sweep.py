"""Train configs over a grid of values, and compare the settings in a table.

Run it again to go on: what has finished is skipped, and the rest is resumed.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmtrain.cli._options import add_overrides
from mmtrain.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "configs", nargs="+", metavar="CONFIG", help="config files, or built-in ones: mmtrain::quickstart.py"
    )
    parser.add_argument(
        "--grid",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=A,B",
        help="the values to try, as in optim_wrapper.optimizer.lr=0.01,0.001 randomness.seed=0,1,2",
    )
    parser.add_argument(
        "--jobs", type=int, metavar="N", help="how many runs at a time (default: 1, or one for each of --gpus)"
    )
    parser.add_argument("--gpus", metavar="0,1", help="deal the jobs out to these GPUs, one for each job")
    add_overrides(parser)
    parser.add_argument(
        "--work-dir", metavar="DIR", help="where the runs and the table go (default: work_dirs/<first config>_sweep)"
    )


def run(args: Namespace) -> int:
    from mmtrain.sweep.grid import parse_grid, plan
    from mmtrain.sweep.sweep import Sweep

    gpus = [] if args.gpus is None else [gpu.strip() for gpu in args.gpus.split(",")]
    if not all(gpus):
        raise UserError(f"--gpus {args.gpus}: list them as CUDA_VISIBLE_DEVICES does, as in --gpus 0,1.")
    jobs = max(1, len(gpus)) if args.jobs is None else args.jobs
    if jobs < 1:
        raise UserError(f"--jobs must be at least 1, not {jobs}.")
    settings = plan(args.configs, parse_grid(args.grid), args.cfg_options)
    work_dir = args.work_dir or Path("work_dirs", f"{Path(settings[0].config_name).name}_sweep")
    sweep = Sweep(settings, Path(work_dir).expanduser())
    sweep.run(jobs, gpus)
    return 1 if sweep.failures else 0
