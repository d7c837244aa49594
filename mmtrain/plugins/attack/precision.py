"""True float32, so that a success does not rest on rounding errors."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def may_round(device: torch.device) -> bool:
    """By default, an NVIDIA GPU rounds the inputs of a convolution to TF32, which has float16's digits."""
    return device.type == "cuda" or torch.is_autocast_enabled(device.type)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """With no gradient, no autocast and no TF32."""
    with torch.no_grad(), torch.autocast(device.type, enabled=False), ExitStack() as undo:
        for backend, name, off in _switches(device):
            undo.callback(setattr, backend, name, getattr(backend, name))
            setattr(backend, name, off)
        yield


def _switches(device: torch.device) -> list[tuple[Any, str, Any]]:
    """Each setting that lets float32 be rounded, with the value that forbids it."""
    cudnn, cublas, cpu = torch.backends.cudnn, torch.backends.cuda.matmul, torch.backends.mkldnn
    if not hasattr(cudnn, "conv"):  # before torch 2.9; since then, reading allow_tf32 can raise
        return [(backend, "allow_tf32", False) for backend in (cudnn, cublas) if device.type == "cuda"]
    backends = (cudnn.conv, cublas) if device.type == "cuda" else (cpu.conv, cpu.matmul)  # type: ignore[attr-defined]
    return [(backend, "fp32_precision", "ieee") for backend in backends]
