"""The top-level keys that mean something. Any other name is a variable of the user's."""

import re
from typing import Any

from mmtrain.errors import nearest

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader", "predict_dataloader")
DICTS = (
    *("custom_imports", "model", "data_preprocessor", "trainer", "datamodule", *LOADERS, "optim_wrapper"),
    *("auto_scale_lr", "train_cfg", "val_cfg", "test_cfg", "federation", "default_hooks", "randomness"),
    *("lightning", "env_cfg", "visualizer", "model_wrapper_cfg"),
)
LISTS = ("val_evaluator", "test_evaluator", "param_scheduler", "custom_hooks", "vis_backends")
SCALARS = (
    *("default_scope", "load_from", "resume", "work_dir", "compile"),
    *("launcher", "runner_type", "find_unused_parameters"),
)
KNOWN = (*DICTS, *LISTS, *SCALARS)
# From Python, these may be given as objects.
BUILT_OBJECTS = ("model", "data_preprocessor", "trainer", "datamodule", *LOADERS)
# Keys of mmengine's Runner that change only its own console and file names.
IGNORED = ("log_level", "log_processor", "experiment_name")


def natural_command(cfg: Any) -> str:
    """What a config is for: "train", or "test" if it only evaluates."""
    return "train" if any(map(cfg.get, ("train_cfg", "optim_wrapper", "train_dataloader"))) else "test"


def meant_key(name: str, value: Any) -> str | None:
    """The key that `name` is a slip of the pen for: a letter or two off, with a value that would suit it."""
    if name in KNOWN or name.startswith("_"):
        return None
    if isinstance(value, list | tuple):
        suited = LISTS if all(isinstance(item, dict) for item in value) else ()
    else:
        suited = (*DICTS, *LISTS, "compile") if isinstance(value, dict) else SCALARS  # type: ignore[assignment]
    match = nearest(name, suited, cutoff=0.8)
    # `model2` and `model_b` are variants that the user keeps.
    if match is None or abs(len(match) - len(name)) > 2 or re.fullmatch(rf"{match}(_\w|\d+)", name):
        return None
    return match
