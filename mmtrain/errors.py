"""Errors that a user can mend. The command line shows them with no traceback, and exits with 2."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace


class UserError(ValueError):
    """A mistake in a config, a command or the data. It says what is wrong, where, and what to do."""


class DataError(UserError):
    """A mistake in a data file. The message starts with the file and the place in it."""


class RunError(RuntimeError):
    """A run that started well and cannot go on, such as one with a NaN loss. The exit status is 1."""


@dataclass(frozen=True)
class Mistake:
    """One thing wrong in a config: `origin` is `file:line` or an override, and `key` is a dotted path."""

    message: str
    key: str = ""
    origin: str = ""

    def __str__(self) -> str:
        place = "  ".join(part for part in (self.origin, self.key) if part)
        return f"{place}: {self.message}" if place else self.message


class ConfigError(UserError):
    """One or more mistakes in a config, shown one to a line."""

    def __init__(self, *mistakes: Mistake | str) -> None:
        super().__init__(*mistakes)
        self.mistakes = [Mistake(item) if isinstance(item, str) else item for item in mistakes]

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Put `key` in front of the key of each mistake raised inside. Nested uses make a dotted path."""
    try:
        yield
    except ConfigError as error:
        error.mistakes = [
            mistake if mistake.origin else replace(mistake, key=f"{key}.{mistake.key}".strip("."))
            for mistake in error.mistakes
        ]
        raise


def nearest(name: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The option spelt most like `name`, whatever its case, or None if none is close."""
    by_lower = {str(option).lower(): str(option) for option in options}
    matches = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def suggest(name: str, options: Iterable[str]) -> str:
    """The end of a message about a wrong name: the nearest spelling, else the choices if they are few."""
    options = sorted(map(str, options))
    if match := nearest(name, options):
        return f" Did you mean {match!r}?"
    return f" Choose from: {', '.join(options)}." if 0 < len(options) <= 20 else ""
