"""Checks on numeric arguments."""

import math
import operator
from numbers import Integral, Real
from typing import Any

from mmtrain.errors import ConfigError, Mistake

BOUNDS = {"above": operator.gt, "at_least": operator.ge, "below": operator.lt, "at_most": operator.le}


def require_number(key: str, value: Any, *, whole: bool = False, **bounds: float) -> Any:
    """Return `value` if it is a finite number within the `BOUNDS` given, and else refuse it by its `key`."""
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if is_number and math.isfinite(value) and all(BOUNDS[name](value, at) for name, at in bounds.items()):
        return value
    wanted = " and ".join(f"{name.replace('_', ' ')} {at}" for name, at in bounds.items())
    kind = "whole number" if whole else "number"
    raise ConfigError(Mistake(f"Expected a {kind} that is {wanted}, but got {value!r}.", key))


def require_count(key: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`. A float such as 1e4 will do."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return require_number(key, whole, whole=True, at_least=least)
