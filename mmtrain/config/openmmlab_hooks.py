"""mmengine's hooks and visualisation backends, turned into our hooks and Lightning's loggers."""

from typing import Any

from mmtrain.config.layer import Layer
from mmtrain.config.origins import Origins
from mmtrain.config.tree import entries, lookup

# The engine always does what these do, or they change no result.
NEEDLESS = ("IterTimerHook", "RuntimeInfoHook", "DistSamplerSeedHook", "SyncBuffersHook", "EmptyCacheHook")
ANY = object()
# Arguments that ours lack, each with the value at which it can be left out.
SPARE_ARGUMENTS: dict[str, dict[str, Any]] = {
    "LoggerHook": dict(ignore_last=ANY, interval_exp_name=ANY, log_metric_by_epoch=ANY, out_dir=None),
    "CheckpointHook": dict(save_last=ANY, save_optimizer=ANY, save_param_scheduler=ANY, out_dir=None),
    "EMAHook": dict(
        ema_type="ExponentialMovingAverage", strict_load=ANY, evaluate_on_ema=True, evaluate_on_origin=False
    ),
    "EarlyStoppingHook": {},
    "ParamSchedulerHook": {},
}
# For each backend: Lightning's logger, and its names for the backend's arguments.
BACKENDS: dict[str, tuple[str, dict[str, str]]] = {
    "TensorboardVisBackend": ("TensorBoardLogger", {}),
    "WandbVisBackend": ("WandbLogger", {}),
    "MLflowVisBackend": ("MLFlowLogger", {"exp_name": "experiment_name"}),
}


def type_name(cfg: Any) -> str:
    """A config's type with no scope, whether it is text or a class of an OpenMMLab package. Else ""."""
    kind = cfg.get("type") if isinstance(cfg, dict) else None
    if isinstance(kind, type):
        theirs = kind.__module__.startswith(("mm", "torch.")) and not kind.__module__.startswith("mmtrain.")
        return kind.__name__ if theirs else f"{kind.__module__}:{kind.__name__}"
    return kind.rpartition(".")[2] if isinstance(kind, str) else ""


def translate_hooks(layer: Layer) -> None:
    values = layer.values
    if defaults := values.get("default_hooks"):
        kept = {name: hook for name, hook in defaults.items() if _keep(hook)}
        # None switches off a default hook, and mmengine has more of those.
        theirs = ("timer", "runtime_info", "sampler_seed", "visualization")
        values["default_hooks"] = {name: hook for name, hook in kept.items() if hook or name not in theirs}
        for name, kind in (("logger", "LoggerHook"), ("checkpoint", "CheckpointHook")):
            if isinstance(hook := kept.get(name), dict) and "type" not in hook:
                _drop_spare_arguments(hook, kind)
    if isinstance(values.get("custom_hooks"), list | tuple):
        origins = Origins(layer.origins)
        custom = [(key, hook) for key, hook in entries(values["custom_hooks"], "custom_hooks") if _keep(hook)]
        values["custom_hooks"] = [hook for _, hook in custom]
        for index, (key, hook) in enumerate(custom):
            # mmengine's average has no warm-up.
            if type_name(hook) == "EMAHook" and type_name(values.get("trainer")) == "BaseModelTrainer":
                hook.setdefault("warmup", False)
            if origins.of(key):
                layer.origins.take(f"custom_hooks.{index}", origins, key)


def _keep(hook: Any) -> bool:
    """Whether a hook is still needed. One of mmengine's that we have too becomes ours, in place."""
    name = type_name(hook)
    if name in SPARE_ARGUMENTS:
        hook["type"] = name
        _drop_spare_arguments(hook, name)
    switched_off = name.endswith("VisualizationHook") and False in (hook.get("enable"), hook.get("draw"))
    return not (name in NEEDLESS or switched_off)


def _drop_spare_arguments(hook: dict[str, Any], kind: str) -> None:
    for name, spare in (SPARE_ARGUMENTS[kind] | {"_scope_": ANY}).items():
        if name in hook and spare in (ANY, hook[name]):
            del hook[name]


def translate_vis_backends(layer: Layer) -> None:
    """Add a logger for each backend. The backends that have none are left in `vis_backends`."""
    values = layer.values
    places = ("visualizer.vis_backends", "vis_backends")
    backends = [entry for place in places for entry in entries(lookup(values, place), place)]
    origins = Origins(layer.origins)
    loggers: list[dict[str, Any]] = []
    others: list[Any] = []
    first = ""
    for key, backend in backends:
        if (name := type_name(backend)) in BACKENDS:
            kind, names = BACKENDS[name]
            args = {**backend, **(backend.get("init_kwargs") or {})}
            args = {names.get(arg, arg): value for arg, value in args.items() if arg not in ("init_kwargs", "_scope_")}
            if (logger := args | {"type": kind}) not in loggers:
                loggers.append(logger)
                first = first or key
        elif name != "LocalVisBackend" and backend not in others:
            layer.origins.take(f"vis_backends.{len(others)}", origins, key)
            others.append(backend)
    values.pop("visualizer", None)
    values.pop("vis_backends", None)
    if others:
        values["vis_backends"] = others
    if loggers:
        layer.default("lightning.logger", loggers[0] if len(loggers) == 1 else loggers, first)
