"""Talking between the processes of a run. Everything here also works in a single process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from mmtrain.errors import RunError, UserError

T = TypeVar("T")


def _connected() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if _connected() else 0


def world_size() -> int:
    return dist.get_world_size() if _connected() else 1


def barrier() -> None:
    if _connected():
        dist.barrier()


def gather_objects(value: T) -> list[T]:
    """Every rank's `value`, in rank order, on every rank."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def largest(number: int, device: torch.device) -> int:
    """The largest `number` of any rank. It is cheap enough for every step."""
    if world_size() == 1:
        return number
    tensor = torch.tensor(number, device=device)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return int(tensor)


@contextmanager
def failing_together() -> Iterator[None]:
    """Raise one rank's error on all of them, so that none waits for a rank that has left."""
    error = None
    try:
        yield
    except (UserError, RunError) as caught:
        error = caught
    shared = [found for found in gather_objects(error) if found is not None]
    if shared:
        error = error or shared[0]
        error.on_every_rank = True  # type: ignore[union-attr]
        raise error
