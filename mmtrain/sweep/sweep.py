"""A sweep from start to end."""

import json
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from textwrap import shorten
from typing import Any

from filelock import FileLock, Timeout

from mmtrain.console import TIME_LEFT, format_scores, logger, on_terminal, progress
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import UserError
from mmtrain.files import tail
from mmtrain.sweep.checks import cause_of_failure, check_settings
from mmtrain.sweep.grid import Run, Setting
from mmtrain.sweep.picture import draw_results
from mmtrain.sweep.pool import Job, Pool, process_pool
from mmtrain.sweep.report import Report, labels_of
from mmtrain.sweep.results import Result

# What is taken for granted of a run whose check has crashed.
_UNKNOWN: dict[str, Any] = {"command": "train", "state": "begun", "changed": None}


class Sweep:
    """Runs the settings of `grid.plan`, each run in its own work dir below `work_dir`.

    Attributes:
        finished: The runs whose folders hold a result of the present config.
        failures: Why each run that failed did.
    """

    def __init__(self, settings: Sequence[Setting], work_dir: Path) -> None:
        self.settings, self.work_dir = settings, work_dir
        self.labels = labels_of(settings)
        self.finished: set[Run] = set()
        self.failures: dict[Run, str] = {}
        self._facts: list[dict[str, Any]] = []

    def run(self, jobs: int = 1, gpus: Sequence[str] = ()) -> Report:
        """Check, train what is left to train, and write and print the table."""
        logger.info("Checking every setting")
        with ExitStack() as stack:
            try:
                with process_pool(jobs, gpus) as pool:
                    self._facts = check_settings(self.settings, self.labels, self.work_dir, pool)
                    stack.enter_context(self._locked())
                    self._train(self._left_to_do(), pool)
            except Interrupted:
                logger.info(f"Stopped after {_runs(len(self.finished))}. Run it again to go on.")
                raise
            return self._report()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.work_dir.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.work_dir / ".lock").acquire(timeout=0.5)
        except Timeout:
            raise UserError(f"{self.work_dir} is in use by another sweep. Give another --work-dir.") from None
        except OSError as error:
            raise UserError(f"{self.work_dir} cannot be written ({error}). Give another --work-dir.") from error
        with held:
            yield

    def _left_to_do(self) -> list[tuple[Run, dict[str, Any]]]:
        """Each unfinished run with what the check said of it. All settings get a first seed before a second."""
        left, changes = [], []
        for index in range(len(self.settings[0].runs)):
            for setting, facts in zip(self.settings, self._facts, strict=True):
                found = facts["runs"][index] if "runs" in facts else _UNKNOWN
                changes += [found["changed"]] * bool(found["changed"])
                if found["state"] == "finished":
                    self.finished.add(setting.runs[index])
                else:
                    left.append((setting.runs[index], {"length": facts.get("length"), **found}))
        if changes:
            keys = ", ".join(dict.fromkeys(changes))
            logger.warning(f"Starting {_runs(len(changes))} anew, in new folders, after a change in {keys}.")
        done = f", of which {len(self.finished)} finished before" * bool(self.finished)
        logger.info(f"{_runs(len(left) + len(self.finished))} in {self.work_dir}{done}")
        return left

    def _train(self, left: list[tuple[Run, dict[str, Any]]], pool: Pool) -> None:
        jobs = [self._job(run, found) for run, found in left]
        before, total = len(self.finished), len(self.finished) + len(left)
        started: dict[int, float] = {}
        with progress(total=len(left), bar_format=TIME_LEFT, smoothing=0, miniters=0) as bar:

            def watch(running: list[int]) -> None:
                for index in running:
                    started.setdefault(index, time.time())
                if not bar.disable:
                    ended = len(self.finished) + len(self.failures)
                    shares = [self._share_done(*left[index], started[index]) for index in running]
                    bar.set_description_str(f"{ended}/{total} done, {len(running)} running", refresh=False)
                    bar.update(max(0, ended - before + sum(shares) - bar.n))

            for index, status in pool.run(jobs, watch):
                run, log = left[index][0], jobs[index].log
                count = f"[{len(self.finished) + len(self.failures) + 1}/{total}] {run.name}"
                if status == 0 and (summary := self._summary(run)).get("status") == "finished":
                    self.finished.add(run)
                    logger.info(f"{count}  {_outcome(summary)}")
                else:
                    self.failures[run] = cause_of_failure(log, status)
                    logger.warning(f"{count}  failed: {shorten(self.failures[run], 80)}")

    def _job(self, run: Run, found: dict[str, Any]) -> Job:
        resume = found["command"] == "train" and found["state"] == "begun"
        command = ["mmtrain", found["command"], run.config, f"--work-dir={self.work_dir / run.name}"]
        command += ["--resume"] * resume + ["--cfg-options", *run.overrides] * bool(run.overrides)
        return Job(command, self.work_dir / run.name / "output.log")

    def _share_done(self, run: Run, found: dict[str, Any], started: float) -> float:
        """How far a run is, by its latest record."""
        metrics = self.work_dir / run.name / "latest" / "metrics.jsonl"
        with suppress(OSError, ValueError, LookupError, TypeError):  # there is none yet, or half of one
            unit, length = found["length"]
            if metrics.stat().st_mtime >= started:
                return min(1, (json.loads(tail(metrics, 4096).splitlines()[-1])[unit] - 1) / length)
        return 0

    def _summary(self, run: Run) -> dict[str, Any]:
        folder = RunFolder.latest(self.work_dir / run.name)
        return folder.summary() if folder else {}

    def _report(self) -> Report:
        report = Report(
            [
                Result(setting, label, [self._summary(run) for run in setting.runs if run in self.finished], facts)
                for setting, label, facts in zip(self.settings, self.labels, self._facts, strict=True)
            ]
        )
        report.write(self.work_dir)
        print(f"\n{report.text(shutil.get_terminal_size().columns if on_terminal() else 160)}".rstrip() + "\n")
        draw_results(report.contests, self.work_dir / "results.png")
        logs = defaultdict(list)
        for run, cause in self.failures.items():
            logs[cause].append(f"\n    {self.work_dir / run.name / 'output.log'}")
        for cause, paths in logs.items():
            logger.warning(f"{_runs(len(paths))} failed: {cause}{''.join(paths)}")
        logger.info(f"results.csv, results.md{' and results.png' * bool(report.contests)} are in {self.work_dir}")
        return report


def _outcome(summary: dict[str, Any]) -> str:
    stage = "val" if summary.get("val") else "test"
    scores = [pair for pair in (summary.get(stage) or {}).items() if pair[1] is not None]
    return f"{stage} {format_scores(dict(scores[:1]))}  " * bool(scores) + f"({summary['seconds']:.0f} s)"


def _runs(count: int) -> str:
    return f"{count} run{'s' * (count != 1)}"
