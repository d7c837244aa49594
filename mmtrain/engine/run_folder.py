"""The folder of one run: its name, its lock, its records and its summary."""

import json
import logging
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mmtrain.console import LINE_FORMAT, logger
from mmtrain.errors import RunError, UserError
from mmtrain.files import write_text

FORMAT_VERSION = 1


class RunFolder:
    """`<work_dir>/<timestamp>`. Every rank has one, and only the one that `writes` changes the disk."""

    def __init__(self, path: str | Path, writes: bool = True) -> None:
        self.path = Path(path)
        self.writes = writes
        self.checkpoints = self.path / "checkpoints"
        self.record_count = 0
        self._metrics = self.path / "metrics.jsonl"

    @classmethod
    def create(cls, work_dir: Path) -> "RunFolder":
        """A new folder, which no run started in the same second can also get."""
        stamp = time.strftime("%Y%m%d_%H%M%S")
        try:
            work_dir.mkdir(parents=True, exist_ok=True)
            for number in count(1):
                path = work_dir / (stamp if number == 1 else f"{stamp}_{number}")
                with suppress(FileExistsError):
                    path.mkdir()
                    break
        except OSError as error:
            raise UserError(
                f"{work_dir}: no run folder can be made here ({error}). Give another --work-dir."
            ) from error
        return cls(path)

    @classmethod
    def latest(cls, work_dir: Path) -> "RunFolder | None":
        link = work_dir / "latest"
        if link.is_symlink() and link.is_dir():
            return cls(work_dir / link.readlink())
        # Links are lost in some copies, and not allowed on some file systems.
        runs = sorted(config.parent for config in work_dir.glob("[0-9]*_[0-9]*/config.py"))
        trained = [run for run in runs if (run / "checkpoints").is_dir()]
        return cls((trained or runs)[-1]) if runs else None

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        """The run at `path`, or the latest one if `path` is a work dir."""
        path = Path(path)
        run = cls(path) if (path / "config.py").is_file() else cls.latest(path)
        if run is None:
            raise UserError(f"{path} is neither a run folder nor a work dir with a run in it.")
        return run

    def become_latest(self) -> None:
        link = self.path.with_name(f".latest_{self.path.name}")
        with suppress(OSError):  # `latest` then goes by the timestamps
            link.symlink_to(self.path.name, target_is_directory=True)
            link.replace(self.path.with_name("latest"))
        link.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out. The system drops the lock when the process ends, however it ends."""
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0.5)
        except Timeout:
            raise UserError(
                f"{self.path} is in use by another run. Wait for it to end, or leave out --resume to start anew."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Copy the log's lines to `train.log`."""
        handler = logging.FileHandler(self.path / "train.log", encoding="utf-8")
        handler.setFormatter(LINE_FORMAT)
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            with suppress(OSError):  # a full disk has been reported already
                handler.close()

    def record(self, values: Mapping[str, Any]) -> None:
        """Add a line to `metrics.jsonl`."""
        if not self.writes:
            return
        try:
            with self._metrics.open("a", encoding="utf-8") as file:
                file.write(json.dumps(_finite(values)) + "\n")
        except OSError as error:
            raise RunError(f"{self._metrics} could not be written ({error}). Make room, then use --resume.") from error
        self.record_count += 1

    def records(self) -> list[dict[str, Any]]:
        """The lines of `metrics.jsonl`, less one that a killed run left half written."""
        text = self._metrics.read_text("utf-8") if self._metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1] if line.strip()]

    def replace_records(self, records: list[dict[str, Any]]) -> None:
        write_text(self._metrics, "".join(json.dumps(record) + "\n" for record in records))
        self.record_count = len(records)

    def summary(self) -> dict[str, Any]:
        path = self.path / "summary.json"
        return json.loads(path.read_text("utf-8")) if path.exists() else {}

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        if self.writes:
            content = _finite({**summary, "format_version": FORMAT_VERSION})
            write_text(self.path / "summary.json", json.dumps(content, indent=2) + "\n")


def _finite(value: Any) -> Any:
    """JSON has no NaN, so a score that is not defined becomes null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
