"""The check of the keys that say how to run: hooks, devices, seeds and mmengine's own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from mmtrain.config.check.hooks import hook_mistakes, lightning_mistakes
from mmtrain.config.check.values import call_mistakes, raised, under, unknown_settings
from mmtrain.config.openmmlab_hooks import BACKENDS, type_name
from mmtrain.config.tree import entries, lookup
from mmtrain.errors import Mistake, nearest
from mmtrain.limits import require_count

_SETTINGS = {
    "randomness": ("seed", "deterministic", "diff_rank_seed"),
    "auto_scale_lr": ("enable", "base_batch_size"),
    "env_cfg": ("cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"),
    "model_wrapper_cfg": ("find_unused_parameters",),
}
_KINDS = {
    "work_dir": (str | Path, "a path"),
    "resume": (bool | str | Path, "True, False or a checkpoint's path"),
    "compile": (bool | dict, "True, False or a dict of torch.compile's arguments"),
    "default_scope": (str, "a package's name"),
}


def runtime_mistakes(values: dict[str, Any]) -> Iterator[Mistake]:
    yield from hook_mistakes(values.get("default_hooks") or {}, values.get("custom_hooks"))
    yield from under("lightning", lightning_mistakes(values.get("lightning") or {}))
    for key, known in _SETTINGS.items():
        yield from unknown_settings(values.get(key) or {}, known, key)
    for key, (kinds, wanted) in _KINDS.items():
        if values.get(key) is not None and not isinstance(values[key], kinds):
            yield Mistake(f"Expected {wanted}, but got {values[key]!r}.", key)
    if (seed := lookup(values, "randomness.seed")) is not None:
        yield from raised(lambda: require_count("randomness.seed", seed, least=0))
    if isinstance(values.get("compile"), dict):
        options = {name: value for name, value in values["compile"].items() if name != "target"}
        yield from under("compile", call_mistakes(torch.compile, options))
    for key in ("val_cfg", "test_cfg"):
        yield from under(key, _loop_mistakes(values.get(key) or {}))
    for key, backend in entries(values.get("vis_backends"), "vis_backends"):
        match = nearest(type_name(backend), [*BACKENDS, "LocalVisBackend"], cutoff=0.85)
        advice = f"Did you mean {match!r}?" if match else "Give one of Lightning's loggers as lightning.logger."
        yield Mistake(f"The backend {type_name(backend)!r} is not supported. {advice}", f"{key}.type")


def _loop_mistakes(loop: dict[str, Any]) -> Iterator[Mistake]:
    if "type" in loop:
        yield Mistake(f"{loop['type']!r} is not supported: there are no custom loops. Write a trainer.", "type")
        return
    yield from unknown_settings(loop.keys() - {"fp16"}, (), "")
    if loop.get("fp16"):
        yield Mistake('Set the precision for the whole run: lightning = dict(precision="16-mixed").', "fp16")
