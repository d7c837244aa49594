"""Lay runs over one another, or draw a config's learning-rate schedule."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mmtrain.cli._options import add_overrides
from mmtrain.errors import UserError
from mmtrain.plots.canvas import FORMATS


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="RUN|CONFIG", help="run folders, work dirs or sweeps; or configs")
    parser.add_argument("--out", metavar="FILE", help="a .png, .pdf or .svg (default: runs.png or schedule.png)")
    parser.add_argument(
        "--keys", nargs="+", default=[], metavar="NAME", help="for runs: the values to draw, as in loss rmse"
    )
    parser.add_argument(
        "--epoch-length", type=int, metavar="N", help="for configs: the batches of an epoch, so that no data is read"
    )
    add_overrides(parser)


def run(args: Namespace) -> None:
    of_runs = _are_runs(args.sources)
    out = Path(args.out or ("runs.png" if of_runs else "schedule.png")).expanduser()
    if out.suffix.lower() not in FORMATS:
        raise UserError(f"--out {out}: the name must end in {', '.join(FORMATS)}.")
    for option in ("cfg_options", "epoch_length") if of_runs else ("keys",):
        if getattr(args, option):
            raise UserError(
                f"--{option.replace('_', '-')} is not for {'runs' if of_runs else 'configs'}. Leave it out."
            )
    try:
        (_plot_runs if of_runs else _plot_configs)(args, out)
    except (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError) as error:
        raise UserError(f"{out} cannot be written ({error}). Give another --out.") from error
    print(f"Wrote {out}")


def _are_runs(sources: list[str]) -> bool:
    runs = [source for source in sources if Path(source).is_dir()]
    for source in sources:
        if source not in runs and not Path(source).suffix:
            raise UserError(f"{source} is not a folder or a config. Name a run folder, a work dir or a config file.")
        if source not in runs and runs:
            raise UserError(f"{runs[0]} is a folder and {source} is not. Plot either runs or configs.")
    return bool(runs)


def _plot_runs(args: Namespace, out: Path) -> None:
    from mmtrain.plots.overlay import draw_runs

    draw_runs(args.sources, out, args.keys)


def _plot_configs(args: Namespace, out: Path) -> None:
    from mmtrain.config import Config

    if args.epoch_length is not None and args.epoch_length < 1:
        raise UserError(f"--epoch-length must be at least 1, not {args.epoch_length}.")
    configs = {source: Config.fromfile(source, args.cfg_options) for source in args.sources}

    from mmtrain.plots.schedule import draw_schedules, scheduled_rates

    draw_schedules({name: scheduled_rates(cfg, args.epoch_length) for name, cfg in configs.items()}, out)
