"""Arguments that are several whole numbers."""

from collections.abc import Sequence
from typing import Any

from mmtrain.errors import ConfigError, Mistake
from mmtrain.limits import require_count, require_number


def require_shape(key: str, value: Any) -> tuple[int, int, int]:
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) != 3:
        raise ConfigError(Mistake(f"Expected (channels, height, width), but got {value!r}.", key))
    channels, height, width = (require_count(key, side) for side in value)
    return channels, height, width


def whole_numbers(key: str, value: Any, below: int) -> list[int] | None:
    """The numbers in a list, in a text such as "1, 2,3", or a single one. None stays None."""
    if value is None:
        return None
    if isinstance(value, str):
        parts = [part.strip() for part in value.split(",") if part.strip()]
        value = [int(part) if part.isdecimal() and len(part) < 30 else part for part in parts]
    numbers = list(value) if isinstance(value, Sequence) else [value]
    if not numbers:
        raise ConfigError(Mistake("Give at least one number, or None.", key))
    return [int(require_number(key, number, whole=True, at_least=0, below=below)) for number in numbers]
