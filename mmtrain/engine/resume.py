"""Finding what to resume, and the folder in which to go on."""

import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmtrain.config import Config, resume_mistakes
from mmtrain.console import logger
from mmtrain.engine import ranks
from mmtrain.engine.checkpoint import DamagedCheckpoint, read_checkpoint
from mmtrain.engine.run_folder import RunFolder
from mmtrain.errors import ConfigError, DataError, Mistake
from mmtrain.files import atomic_path


@dataclass
class Resume:
    """A checkpoint to go on from. `run` is the folder to go on in, or None if a new one is needed."""

    path: Path
    checkpoint: dict[str, Any]
    run: RunFolder | None


def resume_source(cfg: Config) -> str | Path | None:
    """What the config asks to resume. As in mmengine, `resume = True` beside `load_from` means that file."""
    resume = cfg.get("resume")
    return (cfg.get("load_from") or "auto") if resume is True else resume or None


def check_resume(cfg: Config, resume: Resume, world_size: int) -> None:
    """Give `cfg` the run's seed if it has none, and refuse the changes that would make it another run."""
    stored = resume.checkpoint["config"]
    randomness = dict(cfg.get("randomness") or {})
    if randomness.get("seed") is None:
        cfg.randomness = {**randomness, "seed": stored["randomness"]["seed"]}
    if cfg.get("load_from") and Path(cfg.load_from).expanduser() == resume.path:
        cfg.load_from = stored.get("load_from")
    mistakes = resume_mistakes(stored, cfg.to_plain())
    before = len(resume.checkpoint["ranks"])
    if before != world_size and not cfg.get("federation"):
        message = f"The run had {before} processes and would now have {world_size}. Resume it with {before}."
        mistakes.append(Mistake(message, "lightning.devices"))
    if mistakes:
        raise ConfigError(*mistakes)


def check_ground(resume: Resume | None, data_fingerprint: list[Any]) -> None:
    """Refuse to go on from different checkpoints on different ranks, or on other training data."""
    with ranks.failing_together():
        if len(set(ranks.gather_objects(resume and _step(resume.checkpoint)))) > 1:
            raise DataError("The processes found different checkpoints. Every node must see the same work dir.")
        # A server of remote clients has seen no data, and has no fingerprint.
        if resume and data_fingerprint and resume.checkpoint["data_fingerprint"] not in (data_fingerprint, []):
            raise DataError(
                f"The training data has changed since {resume.path} was written. "
                "Put it back, or start a new run from these weights with load_from."
            )


def find_resume(source: str | Path | None, work_dir: Path, locks: ExitStack | None) -> Resume | None:
    """What `resume=source` names: "auto" for the latest run, a run folder, or a checkpoint.

    A run goes on in its own folder only from its newest state, and is then locked through `locks`.
    From an older checkpoint it goes on in a new folder, so that what came after is not lost.
    """
    if source is None:
        return None
    path = Path(source).expanduser()
    if source == "auto":
        run = RunFolder.latest(work_dir)
    elif path.is_dir():
        run = RunFolder.open(path)
    elif path.name == "last.ckpt" and (path.parent.parent / "config.py").is_file() and path.is_file():
        run = RunFolder(path.parent.parent.resolve())
    else:
        return Resume(path, read_checkpoint(path), None)

    in_place = run is not None and run.path.resolve().parent == work_dir.resolve()
    if run and in_place and locks is not None:
        locks.enter_context(run.locked())
    if run and (found := _newest_sound(run)):
        return Resume(*found, run if in_place else None)
    logger.info(f"There is nothing to resume in {work_dir if source == 'auto' else path}: starting fresh.")
    return None


def carry_over(resume: Resume, run: RunFolder) -> None:
    """Leave in `run` what the checkpoint's run had written by then, and nothing that came later."""
    origin = RunFolder(resume.path.parent.parent)
    run.replace_records(origin.records()[: resume.checkpoint["records"]])
    for leftover in run.path.rglob(".*.partial"):
        leftover.unlink()
    if resume.path != run.checkpoints / "last.ckpt":
        _copy(resume.path, run.checkpoints / "last.ckpt")
    for best in () if resume.run else resume.path.parent.glob("best*.ckpt"):
        with suppress(DamagedCheckpoint):
            if _step(read_checkpoint(best)) <= _step(resume.checkpoint):
                _copy(best, run.checkpoints / best.name)


def _copy(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        shutil.copyfile(source, partial)


def _step(checkpoint: dict[str, Any]) -> int:
    return checkpoint["position"]["step"]


def _newest_sound(run: RunFolder) -> tuple[Path, dict[str, Any]] | None:
    last = run.checkpoints / "last.ckpt"
    paths = sorted(run.checkpoints.glob("*.ckpt"), key=lambda path: path != last)
    newest = None
    for path in paths:
        try:
            checkpoint = read_checkpoint(path)
        except DamagedCheckpoint as error:
            logger.warning(f"{error} Looking for the newest sound checkpoint.")
            continue
        if path == last:
            return path, checkpoint
        if newest is None or _step(checkpoint) > _step(newest[1]):
            newest = path, checkpoint
    if paths and newest is None:
        raise DataError(f"{run.checkpoints}: every checkpoint is damaged. Leave out --resume to start anew.")
    return newest
