"""The check of the top-level keys, which hands each to its own rules."""

from collections.abc import Iterator
from typing import Any

from lightning.pytorch import LightningModule

from mmtrain.arguments import arguments_of
from mmtrain.config.check.components import Components, resolved
from mmtrain.config.check.data import loader_mistakes
from mmtrain.config.check.optimization import optim_wrapper_mistakes, scheduler_mistakes, train_cfg_mistakes
from mmtrain.config.check.runtime import runtime_mistakes
from mmtrain.config.check.values import missing_files, raised, under, unknown_settings
from mmtrain.config.config import Config
from mmtrain.config.keys import BUILT_OBJECTS, DICTS, IGNORED, KNOWN, meant_key
from mmtrain.config.openmmlab import in_scope, model_class
from mmtrain.config.openmmlab_hooks import type_name
from mmtrain.config.overrides import PREFIX
from mmtrain.config.tree import entries, rebuild, walk
from mmtrain.errors import Mistake, nearest
from mmtrain.registry import DATAMODULES, METRICS, MODELS, TRAINERS
from mmtrain.trainers.base_model import model_mistakes

_STAGES = {"train": ("train", "val", "test"), "test": ("test",), "predict": ("predict",)}
_UNSUPPORTED = {
    "runner_type": "Only mmtrain's Runner can run a config. Remove this key.",
    "activation_checkpointing": "This is not supported. Use torch.utils.checkpoint in the model.",
    "efficient_conv_bn_eval": "This is not supported. Remove it: it changes only speed and memory.",
    "sync_bn": "This is not supported. Use lightning = dict(sync_batchnorm=True).",
}


def config_mistakes(cfg: Config, command: str, files: bool) -> Iterator[Mistake]:
    """The mistakes in a translated config."""
    values = rebuild(dict(cfg.items()))
    yield from _dead_settings(cfg, values)
    for key in DICTS:
        value = values.get(key)
        if not isinstance(value, dict | None) and (
            key not in BUILT_OBJECTS or isinstance(value, str | int | float | list | tuple)
        ):
            example = f"type={value!r}" if isinstance(value, str) and key in BUILT_OBJECTS else "..."
            yield Mistake(f"Expected dict({example}), but got {value!r}.", key)
            values[key] = None
    scope = values.get("default_scope") or "mmengine"
    with in_scope(scope):
        if broken := raised(lambda: MODELS.get("BaseModel")):
            yield from under("default_scope", broken)
            return
        # A key that is misspelt or malformed has been reported already.
        present = {meant_key(name, value) or name for name, value in cfg.items() if value is not None}
        for key, example in _needed_keys(values, command).items():
            if key not in present:
                yield Mistake(f"The config needs this key, such as {key} = {example}.", key)
        components = Components(files)
        yield from _model_mistakes(values, components)
        yield from _data_mistakes(values, command, components)
        if command == "train":
            yield from _training_mistakes(values, components)
        yield from runtime_mistakes(values)
    if files and command == "train" and not values.get("resume"):
        yield from missing_files(values.get("load_from"), "load_from")


def _dead_settings(cfg: Config, values: dict[str, Any]) -> Iterator[Mistake]:
    """Settings that nothing would read: a misspelt key, or an override of anything but a key."""
    overrides = {key.partition(".")[0]: place for key, place in cfg.origins.items() if place.startswith(PREFIX)}
    for name, value in values.items():
        meant = None if name in cfg.variables else meant_key(name, value)
        if name in overrides and name not in KNOWN:
            if name in cfg.variables:
                advice = "The config has used this variable before overrides apply." + _users(cfg.variables[name])
            elif name in IGNORED:
                advice = "It is a key of mmengine's Runner that mmtrain ignores."
            else:
                advice = _meant_path(name, values)
            yield Mistake(f"Nothing reads this, so the override has no effect. {advice}".strip(), name, overrides[name])
        elif meant:
            advice = f"Did you mean {meant!r}? If it is a variable of yours, start its name with '_'."
            yield Mistake(f"Nothing reads this. {advice}", name)
        elif name in _UNSUPPORTED and value and name not in cfg.variables:
            yield Mistake(_UNSUPPORTED[name], name)


def _users(keys: list[str]) -> str:
    keys = [key for key in keys if key.partition(".")[0] in KNOWN]
    return f" Override {' and '.join(keys[:3])} instead." if keys else " Override the keys that it went into."


def _meant_path(name: str, values: dict[str, Any]) -> str:
    """Advice for an override such as `optim_wraper.x=1`, or `lr=1` with no path."""
    paths = [key for key, _ in walk({key: values[key] for key in KNOWN if key in values}) if key.endswith(f".{name}")]
    match = min(paths, key=len) if paths else nearest(name, KNOWN)
    return f"Did you mean {match!r}?" if match else ""


def _needed_keys(values: dict[str, Any], command: str) -> dict[str, str]:
    """The keys that `command` needs, each with an example."""
    needed = {"train_cfg": "dict(max_epochs=10)"} if command == "train" else {}
    module = resolved(TRAINERS, values.get("trainer"))
    if values.get("trainer") is None:
        module = model_class(values)
        needed["model"] = "dict(type=...)"
        if module is not None and not issubclass(module, LightningModule):
            needed["trainer"] = 'dict(type="SupervisedTrainer", loss=dict(type="MSELoss"))'
    elif module and (model := arguments_of(module).parameters.get("model")) and model.default is model.empty:
        needed["model"] = "dict(type=...)"
    if command == "train" and getattr(module, "configure_optimizers", None) is LightningModule.configure_optimizers:
        needed["optim_wrapper"] = 'dict(optimizer=dict(type="Adam", lr=1e-3))'
    return needed


def _model_mistakes(values: dict[str, Any], components: Components) -> Iterator[Mistake]:
    model, trainer = values.get("model"), values.get("trainer")
    yield from under("model", components.check(model, MODELS))
    yield from under("trainer", components.check(trainer, TRAINERS, supplied=["model"]))
    kind = model_class(values)
    if type_name(trainer) == "BaseModelTrainer" and kind is not None:
        yield from model_mistakes(kind)


def _data_mistakes(values: dict[str, Any], command: str, components: Components) -> Iterator[Mistake]:
    datamodule = values.get("datamodule")
    if command != "predict":
        yield from under("datamodule", components.check(datamodule, DATAMODULES))
    own_clients = (values.get("federation") or {}).get("clients") is not None
    for stage in _STAGES[command]:
        key = f"{stage}_dataloader"
        if datamodule is not None and values.get(key) is not None and stage != "predict":
            yield Mistake("The config has a datamodule too. Keep one of them, and set the other to None.", key)
        elif isinstance(values.get(key), dict):
            needs_dataset = stage != "predict" and not (stage == "train" and own_clients)
            yield from under(key, loader_mistakes(values[key], components, needs_dataset))
        for key, metric in entries(values.get(f"{stage}_evaluator") or None, f"{stage}_evaluator"):
            yield from under(key, components.check(metric, METRICS))


def _training_mistakes(values: dict[str, Any], components: Components) -> Iterator[Mistake]:
    federation = values.get("federation")
    if values.get("train_cfg") is not None:
        yield from under("train_cfg", train_cfg_mistakes(values["train_cfg"], federation is not None))
    if values.get("optim_wrapper") is not None:
        yield from under(
            "optim_wrapper", optim_wrapper_mistakes(values["optim_wrapper"], bool(values.get("custom_hooks")))
        )
    yield from scheduler_mistakes(values.get("param_scheduler"), federation is not None)
    if federation is not None:
        from mmtrain.federation import Federation

        mistakes = components.arguments(Federation, federation, title="federation")
        mistakes += unknown_settings(federation.keys() & {"type"}, (), "")
        yield from under("federation", mistakes or raised(lambda: Federation(**federation)))
