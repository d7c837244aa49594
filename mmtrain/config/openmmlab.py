"""OpenMMLab's spellings, turned into ours. What has no counterpart stays as it is, for the check to name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mmengine.registry import DefaultScope

from mmtrain.config.config import Config
from mmtrain.config.keys import BUILT_OBJECTS, DICTS, LOADERS
from mmtrain.config.layer import Layer
from mmtrain.config.openmmlab_hooks import translate_hooks, translate_vis_backends, type_name
from mmtrain.config.tree import entries, lookup, walk
from mmtrain.errors import ConfigError
from mmtrain.registry import DATA_SAMPLERS, FUNCTIONS, MODELS, OPTIMIZERS, PARAM_SCHEDULERS

_LOOPS = {"EpochBasedTrainLoop": True, "IterBasedTrainLoop": False}


def translate(cfg: Config) -> Config:
    """A copy of `cfg` in our own terms. Translating it again changes nothing."""
    layer = cfg.layer()
    if all(isinstance(layer.values.get(key), dict | None) for key in DICTS if key not in BUILT_OBJECTS):
        for step in (_scopes, _model, _loops, _evaluators, _optim_wrapper, _environment):
            step(layer)
        translate_hooks(layer)
        translate_vis_backends(layer)
    return cfg.changed(layer)


@contextmanager
def in_scope(name: Any) -> Iterator[None]:
    """Look types up in the OpenMMLab package `name` first."""
    with DefaultScope.overwrite_default_scope(name if isinstance(name, str) else None):
        yield


def model_class(values: Any) -> type | None:
    """The class of the config's model, if it can be told without building it."""
    model = values.get("model")
    if not isinstance(model, dict):
        return None if model is None else type(model)
    with suppress(ConfigError), in_scope(model.get("_scope_") or values.get("default_scope")):
        found = MODELS.resolve(model.get("type"))
        return found if isinstance(found, type) else None
    return None


def _scopes(layer: Layer) -> None:
    """Settle the `_scope_` that a `package::` base leaves on the parts which we build ourselves."""
    values = layer.values
    for _, item in list(walk(values)):
        if isinstance(item, dict) and item.get("_scope_", "") in (None, values.get("default_scope")):
            del item["_scope_"]
    places = {"optim_wrapper.optimizer": OPTIMIZERS, "param_scheduler": PARAM_SCHEDULERS}
    for loader in LOADERS:
        places |= {f"{loader}.sampler": DATA_SAMPLERS, f"{loader}.collate_fn": FUNCTIONS}
    for place, registry in places.items():
        for _, item in entries(lookup(values, place), place):
            if isinstance(item, dict) and (scope := item.pop("_scope_", None)):
                with suppress(ConfigError):
                    if registry.get(qualified := f"{scope}.{item.get('type')}"):
                        item["type"] = qualified


def _model(layer: Layer) -> None:
    values = layer.values
    if isinstance(values.get("model"), dict) and values.get("data_preprocessor") is not None:
        layer.default("model.data_preprocessor", values.pop("data_preprocessor"), "data_preprocessor")
    if values.get("trainer") is None and (kind := model_class(values)):
        from mmengine.model import BaseModel

        if issubclass(kind, BaseModel):
            layer.default("trainer", dict(type="BaseModelTrainer"), "model.type")


def _loops(layer: Layer) -> None:
    for key in ("train_cfg", "val_cfg", "test_cfg"):
        loop = layer.values.get(key) or {}
        name = type_name(loop)
        if key == "train_cfg" and name in _LOOPS:
            layer.default("train_cfg.by_epoch", _LOOPS[name], "train_cfg.type")
        elif key == "train_cfg" or name not in ("ValLoop", "TestLoop"):
            continue
        _drop(loop, "type", "_scope_")
    if type_name({"type": layer.values.get("runner_type")}) == "Runner":
        del layer.values["runner_type"]


def _evaluators(layer: Layer) -> None:
    for key in ("val_evaluator", "test_evaluator"):
        evaluator = layer.values.get(key)
        if isinstance(evaluator, dict) and "metrics" in evaluator and type_name(evaluator) in ("", "Evaluator"):
            layer.values[key] = evaluator["metrics"]
            layer.origins.take(key, layer.origins, f"{key}.metrics")


def _optim_wrapper(layer: Layer) -> None:
    wrapper = layer.values.get("optim_wrapper") or {}
    name = type_name(wrapper)
    if name == "AmpOptimWrapper":
        precision = {"None": "16-mixed", "float16": "16-mixed", "bfloat16": "bf16-mixed"}
        if found := precision.get(str(wrapper.get("dtype")).removeprefix("torch.")):
            layer.default("lightning.precision", found, "optim_wrapper.type")
            _drop(wrapper, "dtype")
        _drop(wrapper, "loss_scale")
    if name in ("AmpOptimWrapper", "OptimWrapper"):
        scope = wrapper.get("_scope_")
        if scope and isinstance(wrapper.get("optimizer"), dict):
            wrapper["optimizer"]["_scope_"] = scope
        _drop(wrapper, "type", "_scope_")
        _scopes(layer)


def _environment(layer: Layer) -> None:
    values = layer.values
    if lookup(values, "env_cfg.cudnn_benchmark") and not lookup(values, "randomness.deterministic"):
        layer.default("lightning.benchmark", True, "env_cfg.cudnn_benchmark")
    wrapper = values.get("model_wrapper_cfg") or {}
    if type_name(wrapper) in ("MMDistributedDataParallel", "DistributedDataParallel"):
        _drop(wrapper, "type", "_scope_")
    several = lookup(values, "lightning.devices", 1) != 1 or "WORLD_SIZE" in os.environ or "SLURM_NTASKS" in os.environ
    for key in ("find_unused_parameters", "model_wrapper_cfg.find_unused_parameters"):
        if several and lookup(values, key):
            layer.default("lightning.strategy", "ddp_find_unused_parameters_true", key)


def _drop(settings: dict[str, Any], *names: str) -> None:
    for name in names:
        settings.pop(name, None)
