"""The global random generators of Python, NumPy and torch, handled as one."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.random.mtrand import get_bit_generator, set_bit_generator


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed that depends on `parts` alone, such as `(seed, round, client)`."""
    text = "/".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1


def _accelerator(device: torch.device | None) -> Any:
    return None if device is None or device.type == "cpu" else torch.get_device_module(device)


def seed_all(seed: int, device: torch.device | None = None) -> None:
    """Seed the CPU's generators, and that of `device` if it is the accelerator in use."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
    if accelerator := _accelerator(device):
        accelerator.manual_seed(seed)


def get_state(device: torch.device | None = None) -> dict[str, Any]:
    accelerator = _accelerator(device)
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "device": accelerator.get_rng_state(device) if accelerator else None,
    }


def set_state(state: dict[str, Any], device: torch.device | None = None) -> None:
    """Put back what `get_state` gave, also after a checkpoint has made its arrays into tensors."""
    random.setstate(state["python"])
    name, keys, *rest = state["numpy"]
    np.random.set_state((name, keys.tolist(), *rest))  # NumPy reads a list faster than an array
    torch.set_rng_state(state["torch"])
    if (accelerator := _accelerator(device)) and state["device"] is not None:
        accelerator.set_rng_state(state["device"], device)


@contextmanager
def seeded(*parts: int | str, device: torch.device | None = None) -> Iterator[None]:
    """Make the draws inside depend on `parts` alone, and leave the generators as they were found."""
    state = get_state(device)
    seed_all(derive_seed(*parts), device)
    try:
        yield
    finally:
        set_state(state, device)


_spare_numpy = np.random.MT19937(0)


@contextmanager
def seeded_batch(seed: int) -> Iterator[None]:
    """`seeded` without the slow copy of NumPy's state. It cannot be nested. It ends as `drop_spare_normal` does."""
    python, numpy, of_torch = random.getstate(), get_bit_generator(), torch.get_rng_state()
    set_bit_generator(_spare_numpy)
    seed_all(derive_seed(seed))
    try:
        yield
    finally:
        random.setstate(python)
        set_bit_generator(numpy)
        torch.set_rng_state(of_torch)


def drop_spare_normal() -> None:
    """NumPy draws normal numbers in pairs. Forget one that is left over."""
    set_bit_generator(get_bit_generator())


_run_seed = 0


def run_seed() -> int:
    """The seed of the run in this process: `randomness.seed`, or the one drawn in its place."""
    return _run_seed


def set_run_seed(seed: int) -> None:
    global _run_seed
    _run_seed = seed
