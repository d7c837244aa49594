"""Keeps the libraries' adverts, and their advice on what we do on purpose, off the console."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from mmengine.logging import MMLogger

from mmtrain import console

_ADVICE = [
    r".*does not have many workers",
    r".*is smaller than the logging interval",
    r".*module\(s\) in eval mode at the start of training",
    r".*GPU available but not used",
    r".*You defined a `validation_step` but have no `val_dataloader`",
    r".*it is recommended to use `Trainer\(devices=1, num_nodes=1\)`",
    r".*Couldn't infer the batch indices",
    r".*predict returned None",
    r".*You are using a custom batch sampler .* for prediction",
    r".*Detected call of `scheduler.step\(\)` before",
    r".*callbacks used to create the checkpoint need to be provided",
    r".*isinstance\(treespec, LeafSpec\)",
    r".*The `srun` command is available",
    r".*You passed `Trainer\(accelerator='cpu', precision='16-mixed'\)`",
    r".*was called before the ``update`` method",
]


@contextmanager
def raised_to(level: int, *loggers: logging.Logger) -> Iterator[None]:
    """Drop these loggers' lines below `level`."""
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(max(level, logger.level))
    try:
        yield
    finally:
        for logger, before in zip(loggers, levels, strict=True):
            logger.setLevel(before)


@contextmanager
def quiet_libraries() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    with warnings.catch_warnings(), raised_to(logging.WARNING, *loggers):
        for pattern in _ADVICE:
            warnings.filterwarnings("ignore", f"(?s){pattern}")
        # mmengine lists each parameter's options, and warns of each frozen one.
        with raised_to(logging.ERROR, MMLogger.get_current_instance()):
            yield


def speaking_on_rank_zero(rank: int) -> AbstractContextManager[None]:
    return raised_to(logging.ERROR if rank else logging.NOTSET, console.logger)
