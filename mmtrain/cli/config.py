"""Show a resolved config and who set each value, or how two configs or runs differ."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtrain.cli._options import add_overrides

if TYPE_CHECKING:
    from mmtrain.config import Config


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, mmtrain::NAME.py, a run folder or a work dir")
    parser.add_argument("other", nargs="?", help="a second one, to show only where the two differ")
    add_overrides(parser)


def run(args: Namespace) -> None:
    first = _load(args.config, args.cfg_options)
    if args.other is None:
        print(first.to_source(origins=True), end="")
    else:
        print(_comparison(first, _load(args.other, args.cfg_options), args.config, args.other))


def _load(name: str, overrides: list[str]) -> "Config":
    from mmtrain.config import Config

    if not Path(name).is_dir():
        return Config.fromfile(name, overrides)
    from mmtrain.engine.run_folder import RunFolder

    return Config.fromfile(RunFolder.open(Path(name)).path / "config.py", overrides)


def _comparison(first: "Config", second: "Config", *names: str) -> str:
    from mmtrain.config.dump import literal
    from mmtrain.config.tree import ABSENT, differences

    def shown(value: Any) -> str:
        return "(not set)" if value is ABSENT else literal(value)

    rows = [(key, shown(old), shown(new)) for key, old, new in differences(first.to_plain(), second.to_plain())]
    if not rows:
        return "The two configs are the same."
    table = [("key", *names), *rows]
    # One long value must not push every other row off the screen.
    widths = [max((len(row[i]) for row in table if len(row[i]) <= 60), default=0) for i in range(2)]
    return "\n".join(f"{row[0]:<{widths[0]}}  {row[1]:<{widths[1]}}  {row[2]}" for row in table)
