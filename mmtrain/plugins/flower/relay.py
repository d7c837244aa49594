"""How the server app's log and its outcome reach `mmtrain flower local`: as lines of JSON in a file.

`flwr run` exits with 0 whatever becomes of the server app, so its status cannot be used.
"""

import json
import logging
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmtrain.console import logger
from mmtrain.engine.signals import Interrupted
from mmtrain.errors import UserError

VARIABLE = "MMTRAIN_FLOWER_RELAY"


class _Writer(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path

    def emit(self, record: logging.LogRecord) -> None:
        self.write(level=record.levelno, text=record.getMessage())

    def write(self, **line: Any) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")


@contextmanager
def relayed() -> Iterator[None]:
    """In the server app. It does nothing unless the launcher has named a file."""
    if VARIABLE not in os.environ:
        yield
        return
    writer = _Writer(Path(os.environ[VARIABLE]))
    logger.addHandler(writer)
    try:
        yield
        writer.write(status=0, text="")
    except Interrupted as stop:
        writer.write(status=stop.code, text="")
        raise
    except Exception as error:
        mistake = isinstance(error, UserError)
        writer.write(status=2 if mistake else 1, text=str(error) if mistake else traceback.format_exc())
        raise
    finally:
        logger.removeHandler(writer)


class Reader:
    """In the launcher. `status` and `text` say how the server app ended, once it has."""

    def __init__(self, path: Path) -> None:
        path.write_bytes(b"")
        self.path = path
        self.status: int | None = None
        self.text = ""
        self._read = 0

    def catch_up(self) -> None:
        """Log the server app's new lines as our own."""
        with self.path.open("rb") as file:
            file.seek(self._read)
            *whole, _ = file.read().split(b"\n")
        for raw in whole:
            self._read += len(raw) + 1
            line = json.loads(raw)
            if "status" in line:
                self.status, self.text = line["status"], line["text"]
            else:
                logger.log(line["level"], line["text"])
