"""The static check: every mistake that can be found without building anything."""

from dataclasses import replace
from pathlib import Path

from mmtrain.config.config import Config
from mmtrain.config.openmmlab import translate
from mmtrain.config.overrides import PREFIX
from mmtrain.config.paths import shown
from mmtrain.errors import Mistake


def check_config(cfg: Config, command: str = "train", files: bool = True) -> list[Mistake]:
    """The located mistakes in the parts of `cfg` that `command` (train, test or predict) uses.

    With `files=False`, data files and weights are not looked for, as on a machine that has none of them.
    """
    # The rules need torch, which loading a config does not.
    from mmtrain.config.check.sections import config_mistakes

    cfg = translate(cfg)
    # `predict --input` needs none of the files that the run had.
    found = cfg.locate(config_mistakes(cfg, command, files and command != "predict"))
    # A dict that stands under two keys, or a missing extra that several types need, is one mistake.
    unique: dict[tuple[str, str], Mistake] = {}
    for mistake in found:
        unique.setdefault((mistake.origin if cfg.origins else mistake.key, mistake.message), mistake)
    return [_with_hint(mistake, cfg) for mistake in unique.values()]


def _with_hint(mistake: Mistake, cfg: Config) -> Mistake:
    """Dicts merge, so one that gets a new type keeps the arguments that a base gave the old one."""
    type_place = cfg.origins.get(f"{mistake.key.rpartition('.')[0]}.type", "")
    latest = (PREFIX, f"{shown(Path(cfg.filename))}:") if cfg.filename else (PREFIX,)
    inherited = type_place.startswith(latest) and not mistake.origin.startswith(latest)
    if inherited and "has no argument" in mistake.message:
        return replace(mistake, message=f"{mistake.message} To drop the base's arguments, add _delete_=True.")
    return mistake
