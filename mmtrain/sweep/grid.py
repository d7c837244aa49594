"""From configs and a grid to settings, each with a run for every seed, and to their folders."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from mmtrain.config.dump import literal
from mmtrain.config.overrides import parse_value, split_items
from mmtrain.config.paths import configs_of, find_config
from mmtrain.errors import UserError

MOST_RUNS = 10_000
_OURS = ("work_dir", "resume")


@dataclass(frozen=True)
class Run:
    """One `mmtrain train` or `mmtrain test`. `name` is its work dir inside the sweep's."""

    config: str
    overrides: tuple[str, ...]
    name: str


@dataclass(frozen=True)
class Setting:
    """A row of the table: a config, a value as typed for each key that is no seed, and its runs."""

    config_name: str
    values: dict[str, str]
    runs: list[Run]
    grid_keys: tuple[str, ...] = ()


def parse_grid(texts: Iterable[str]) -> dict[str, list[str]]:
    """The values of each "key=a,b,c", as typed. A comma inside brackets or quotes is part of a value."""
    grid: dict[str, list[str]] = {}
    for text in texts:
        key, _, rest = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in split_items(rest)]
        if not all(key.split(".")) or not all(values):
            raise UserError(f"--grid {text}: write key=a,b,c with no spaces, as in randomness.seed=0,1,2.")
        if key in grid:
            raise UserError(f"--grid {text}: {key} is in the grid twice. List all its values in one place.")
        try:
            counts = Counter(literal(parse_value(value)) for value in values)
        except UserError as error:
            raise UserError(f"--grid {text}: {error}") from error
        if repeated := [value for value, count in counts.items() if count > 1]:
            raise UserError(f"--grid {text}: the value {repeated[0]} is there twice. Remove one.")
        grid[key] = values
    return grid


def plan(configs: Sequence[str], grid: Mapping[str, list[str]], overrides: Sequence[str] = ()) -> list[Setting]:
    """Every config with every combination. A run's name does not depend on the other runs."""
    fixed = [text.partition("=")[0].strip() for text in overrides]
    for key in (*grid, *fixed):
        if key in _OURS:
            raise UserError(f"A sweep sets {key} for each run. Leave it out; --work-dir says where all go.")
        if key in grid and key in fixed:
            raise UserError(f"{key} is in both --grid and --cfg-options. Keep it in one of them.")
    if (count := len(configs) * math.prod(map(len, grid.values()))) > MOST_RUNS:
        raise UserError(f"This grid has {count:,} runs, and the limit is {MOST_RUNS:,}. Give fewer values.")

    seeds = {key: values for key, values in grid.items() if is_seed(key)}
    others = {key: values for key, values in grid.items() if key not in seeds}
    settings = []
    for config, name in zip(configs, config_names(configs), strict=True):
        for values in _combinations(others):
            runs = []
            for seed in _combinations(seeds):
                chosen = values | seed
                texts = (*overrides, *(f"{key}={chosen[key]}" for key in grid))
                runs.append(Run(config, texts, "/".join(filter(None, [name, _folder(values), _folder(seed)]))))
            settings.append(Setting(name, values, runs, tuple(grid)))
    return settings


def is_seed(key: str) -> bool:
    return key.rpartition(".")[2] == "seed"


def config_names(configs: Sequence[str]) -> list[str]:
    """Each config's path below `configs/` or the current folder, else its own name, with no suffix."""
    paths = [find_config(config, Path.cwd()) for config in configs]
    if repeated := [path for path, count in Counter(paths).items() if count > 1]:
        raise UserError(f"{repeated[0]} is named twice. Name each config once.")
    roots = (configs_of("mmtrain"), Path.cwd() / "configs", Path.cwd())
    names = []
    for path in paths:
        root = next((root for root in roots if path.is_relative_to(root)), path.parent)
        names.append(path.relative_to(root).with_suffix("").as_posix())
    return [
        name if names.count(name) == 1 else f"{name}-{_digest(str(path))}"
        for name, path in zip(names, paths, strict=True)
    ]


def _combinations(grid: Mapping[str, list[str]]) -> list[dict[str, str]]:
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _folder(values: Mapping[str, str]) -> str:
    """One folder's name, which is the same however the values were spelt or ordered."""
    exact = ",".join(f"{key}={literal(parse_value(values[key]))}" for key in sorted(values))
    # A word needs no quotes, unless it would then read as a number, a bool or None.
    plain = re.sub(r'="(?!(?:True|False|None)")([A-Za-z]\w*)"', r"=\1", exact)
    safe = re.sub(r"[^\w.,=+-]+", "_", plain, flags=re.ASCII)
    return safe if safe == plain and len(safe) <= 120 else f"{safe[:110].rstrip('_')}-{_digest(exact)}"


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=4).hexdigest()
