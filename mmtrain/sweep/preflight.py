"""Checks one setting, and finds what is left to do of its runs. The sweep runs it as a process of its own."""

import json
import logging
import re
import sys
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from mmtrain.config import Config, check_config, resume_mistakes, translate
from mmtrain.config.keys import natural_command
from mmtrain.config.tree import children, differences, lookup, walk
from mmtrain.console import logger
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.runner import Runner
from mmtrain.errors import ConfigError, UserError
from mmtrain.files import write_text

# A resume accepts these changes, but the earlier result is no longer the config's.
_OTHER_CHOICE = re.compile(r"load_from|default_hooks\.checkpoint\.(save_best|rule)\b")
_MORE_TO_DO = re.compile(r"test_(evaluator|dataloader)\b|datamodule\.test_|train_cfg\b")
_NAMES_DATA = re.compile(r"(^|[._])(type|name|path|root|dir|file|target_columns|fractions)$")


def inspect(config: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Each run is `dict(overrides, work_dir)`. The first that is still to do also tries a batch."""
    states, tried = [], False
    for run in runs:
        cfg = Config.fromfile(config, run["overrides"])
        plain = translate(cfg).to_plain()
        command = natural_command(plain)
        state, changed = _state(plain, Path(run["work_dir"]))
        if state != "finished" and not tried:
            _try_a_batch(cfg)
            tried = True
        if state != "finished" and (mistakes := check_config(cfg, command)):
            raise ConfigError(*mistakes)
        states.append(dict(command=command, state=state, changed=changed))
    train_cfg = plain.get("train_cfg") or {}
    unit = "step" if train_cfg.get("max_iters") else "epoch"
    return dict(
        runs=states,
        length=[unit, train_cfg.get("max_iters") or train_cfg.get("max_epochs")],
        save_best=_first(lookup(plain, "default_hooks.checkpoint.save_best")),
        rule=_first(lookup(plain, "default_hooks.checkpoint.rule")),
        data=_validation_data(plain),
    )


def _try_a_batch(cfg: Config) -> None:
    try:
        Runner.from_cfg(cfg).check()
    except UserError:
        raise
    except Exception as error:  # noqa: BLE001 - no mistake in the config, such as too little memory
        logger.warning(f"One batch failed, and so may the runs: {type(error).__name__}: {error}")


def _state(current: dict[str, Any], work_dir: Path) -> tuple[str, str | None]:
    """Whether a run is "new", "begun" or "finished", and the key that makes an earlier one out of date."""
    run = RunFolder.latest(work_dir)
    try:
        if run is None or not (run.path / "config.py").is_file():
            return "new", None
        stored = Config.fromfile(run.path / "config.py").to_plain()
        finished = run.summary().get("status") == "finished"
    except ValueError:  # it is damaged, or names a module that is gone
        return "new", "its files"
    changes = [key for key, _, _ in differences(_with_choice(stored), _with_choice(current))]
    breaking = [mistake.key for mistake in resume_mistakes(stored, current)]
    if breaking := breaking + [key for key in changes if _OTHER_CHOICE.match(key)]:
        return "new", breaking[0]
    return "finished" if finished and not any(map(_MORE_TO_DO.match, changes)) else "begun", None


def _with_choice(plain: dict[str, Any]) -> dict[str, Any]:
    """So that a `save_best` which comes or goes with its whole hook is a difference under its own key."""
    hooks = {"checkpoint": lookup(plain, "default_hooks.checkpoint") or {}}
    return {"load_from": None, **plain, "default_hooks": hooks}


def _validation_data(plain: dict[str, Any]) -> str:
    """A text that is the same for settings that validate on the same data, however they prepare it."""
    data = plain.get("datamodule") or lookup(plain, "val_dataloader.dataset") or {}
    named = [
        (key, value)
        for key, value in walk(data)
        if _NAMES_DATA.search(key) and not re.search("transform|pipeline|sampler|collate", key)
    ]
    return json.dumps(sorted(named, key=lambda pair: pair[0]))


def _first(value: Any) -> Any:
    return children(value)[0][1] if children(value) else value


def main(exchange: Path) -> None:
    """Read the request from the file `exchange`, and leave the answer in its place."""
    heard = BufferingHandler(sys.maxsize)
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        answer = inspect(**json.loads(exchange.read_text("utf-8")))
    except ConfigError as error:
        answer = dict(mistakes=list(map(str, error.mistakes)))
    except UserError as error:
        answer = dict(mistakes=[str(error)])
    write_text(exchange, json.dumps(answer | dict(warnings=[line.getMessage() for line in heard.buffer])))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
