"""The frame around a training or test run: its folder, its log, and its summary however it ends."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mmtrain.config import Config
from mmtrain.console import format_scores, logger
from mmtrain.engine import ranks
from mmtrain.engine.engine import Engine
from mmtrain.engine.loggers import build_loggers
from mmtrain.engine.provenance import record_environment
from mmtrain.engine.resume import Resume, carry_over
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import at_key
from mmtrain.files import write_text
from mmtrain.plots.curves import draw_curves


@contextmanager
def recorded_run(
    cfg: Config, trainer: Engine, work_dir: Path, *, training: bool, resume: Resume | None = None
) -> Iterator[dict[str, Any]]:
    """Open the run's folder, and give the summary for the block to fill in."""
    started = time.monotonic()
    with ExitStack() as stack:
        path = None
        with ranks.failing_together():
            if trainer.is_global_zero:
                trainer.run = _open(cfg, work_dir, training, resume, stack)
                path = trainer.run.path
        path = ranks.gather_objects(path)[0]
        if not trainer.is_global_zero:
            trainer.run = RunFolder(path, writes=False)  # type: ignore[arg-type]
        run = trainer.run
        trainer.stored_config = cfg.to_plain()
        with at_key("lightning.logger"):
            trainer.loggers = build_loggers((cfg.get("lightning") or {}).get("logger"), run.path)

        summary: dict[str, Any] = {"status": "running"}
        earlier_seconds = run.summary().get("seconds", 0.0)
        run.write_summary({**summary, "seconds": earlier_seconds})
        try:
            yield summary
            summary["status"] = "finished"
        except (Interrupted, KeyboardInterrupt):
            summary["status"] = "interrupted"
            raise
        except BaseException as error:
            summary.update(status="failed", error=f"{type(error).__name__}: {error}")
            raise
        finally:
            seconds = round(earlier_seconds + time.monotonic() - started, 2)
            summary.update(epoch=trainer.epoch, step=trainer.step, seed=cfg.randomness.seed, seconds=seconds)
            # A full disk must not hide the error that it has caused.
            with suppress(*(() if summary["status"] == "finished" else (OSError,))):
                run.write_summary(summary)
                if run.writes and training:
                    draw_curves(run)
        for stage in ("val", "test"):
            if summary.get(stage):
                logger.info(f"{stage:<5} {format_scores(summary[stage])}")
        logger.info(f"Finished in {summary['seconds']:.0f} s. The results are in {run.path}")


def _open(cfg: Config, work_dir: Path, training: bool, resume: Resume | None, stack: ExitStack) -> RunFolder:
    run = resume.run if resume else None
    if run is None:
        run = RunFolder.create(work_dir)
        stack.enter_context(run.locked())
    write_text(run.path / "config.py", cfg.to_source())
    stack.enter_context(run.logging())
    if training:
        run.checkpoints.mkdir(exist_ok=True)
    if resume:
        carry_over(resume, run)
        logger.info(f"Resuming from {resume.path}, after step {resume.checkpoint['position']['step']}")
    # A test must not take the link from a training run, which --resume would then fail to find.
    latest = RunFolder.latest(work_dir)
    if training or latest is None or not latest.checkpoints.is_dir():
        run.become_latest()
    record_environment(run.path, cfg.filename, ranks.world_size())
    return run
