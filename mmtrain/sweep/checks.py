"""Has every setting checked before any run starts, and reports each mistake once."""

import json
import re
import signal
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mmtrain.config.overrides import PREFIX
from mmtrain.console import logger, progress
from mmtrain.errors import UserError
from mmtrain.files import tail
from mmtrain.sweep.grid import Setting
from mmtrain.sweep.pool import Job, Pool


def check_settings(
    settings: Sequence[Setting], labels: Sequence[str], work_dir: Path, pool: Pool
) -> list[dict[str, Any]]:
    """What `preflight.inspect` says of each setting. If any has a mistake, all mistakes are raised."""
    answers: list[dict[str, Any]] = [{} for _ in settings]
    with TemporaryDirectory(prefix="mmtrain-") as folder, progress(total=len(settings), desc="checking") as bar:
        jobs = [_job(setting, work_dir, Path(folder, f"{index}.json")) for index, setting in enumerate(settings)]
        for index, status in pool.run(jobs, lambda running: None):
            job = jobs[index]
            if status == 0:
                answers[index] = json.loads(job.log.with_suffix(".json").read_text("utf-8"))
            else:
                cause = cause_of_failure(job.log, status)
                answers[index] = {"warnings": [f"The check crashed, and so may the runs: {cause}"]}
            bar.update()
    for warning in _merged(answers, "warnings", labels):
        logger.warning(warning)
    if mistakes := _merged(answers, "mistakes", labels):
        text = "\n".join([*mistakes, "No run was started."])
        for key in settings[0].grid_keys:
            text = text.replace(f"{PREFIX}{key}=", f"--grid {key}=")
        raise UserError(text)
    return answers


def cause_of_failure(log: Path, status: int) -> str:
    """One line on why a process failed: its signal, its exception, or its last words."""
    if status < 0:
        hint = ", as happens when memory runs out" if status == -signal.SIGKILL else ""
        return f"it was ended by a signal ({signal.strsignal(-status)}){hint}"
    lines = [line for line in tail(log, 20_000).splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]+(Error|Exception)\b", line)]
    return (errors or lines or [f"its exit status was {status}"])[-1].removeprefix("mmtrain.errors.")


def _job(setting: Setting, work_dir: Path, exchange: Path) -> Job:
    runs = [dict(overrides=run.overrides, work_dir=str(work_dir / run.name)) for run in setting.runs]
    exchange.write_text(json.dumps(dict(config=setting.runs[0].config, runs=runs)), "utf-8")
    return Job(["mmtrain.sweep.preflight", str(exchange)], exchange.with_suffix(".log"))


def _merged(answers: list[dict[str, Any]], kind: str, labels: Sequence[str]) -> list[str]:
    """Each message once, with the settings that have it, unless all do."""
    owners = defaultdict(list)
    for label, answer in zip(labels, answers, strict=True):
        for message in dict.fromkeys(answer.get(kind, ())):
            owners[message].append(label)
    return [
        message + f"\n    in {names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)}" * (len(names) < len(labels))
        for message, names in owners.items()
    ]
