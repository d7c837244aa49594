"""The check of `optim_wrapper`, `param_scheduler` and `train_cfg`."""

from collections.abc import Iterator
from typing import Any

from mmtrain.arguments import arguments_of
from mmtrain.config.check.components import Components, resolved
from mmtrain.config.check.search import mentions
from mmtrain.config.check.values import call_mistakes, raised, under, unknown_settings
from mmtrain.config.tree import entries
from mmtrain.engine.optimizer import clipping
from mmtrain.engine.schedule import Schedule
from mmtrain.errors import ConfigError, Mistake, nearest
from mmtrain.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS, PARAM_SCHEDULERS

_WRAPPER = ("optimizer", "clip_grad", "accumulative_counts", "paramwise_cfg", "constructor")
_PARAMWISE = (
    *("custom_keys", "bias_lr_mult", "bias_decay_mult", "norm_decay_mult", "dwconv_decay_mult"),
    *("flat_decay_mult", "dcn_offset_lr_mult", "bypass_duplicate"),
)


def train_cfg_mistakes(train_cfg: dict[str, Any], federated: bool) -> list[Mistake]:
    if "type" in train_cfg:
        message = "Lightning runs the loop, so there are no custom loops. Write a trainer or a hook instead."
        return [Mistake(f"{train_cfg['type']!r} is not supported. {message}", "type")]
    if federated and (train_cfg.get("max_iters") is not None or train_cfg.get("by_epoch") is False):
        message = "A federation counts rounds, not iterations. Give their number as max_epochs."
        return [Mistake(message, "max_iters" if train_cfg.get("max_iters") else "by_epoch")]
    return call_mistakes(Schedule, train_cfg, title="train_cfg") or raised(lambda: Schedule(**train_cfg))


def optim_wrapper_mistakes(wrapper: dict[str, Any], has_hooks: bool) -> Iterator[Mistake]:
    if "type" in wrapper:
        hint = nearest(str(wrapper["type"]), ("OptimWrapper", "AmpOptimWrapper"), cutoff=0.85)
        advice = f"Did you mean {hint!r}?" if hint else "Lightning steps the optimizer: see its `strategy`."
        yield Mistake(f"{wrapper['type']!r} is not supported. {advice}", "type")
        return
    yield from unknown_settings(wrapper, _WRAPPER, "")
    if wrapper.get("optimizer") is None:
        if not nearest("optimizer", wrapper):
            yield Mistake('This needs an optimizer, such as optimizer=dict(type="Adam", lr=1e-3).')
        return
    optimizer = resolved(OPTIMIZERS, wrapper["optimizer"])
    arguments = list(arguments_of(optimizer).parameters) if optimizer else []
    yield from under("optimizer", Components().check(wrapper["optimizer"], OPTIMIZERS, supplied=arguments[:1]))
    for name in ("clip_grad", "paramwise_cfg"):
        if not isinstance(wrapper.get(name), dict | None):
            example = "max_norm=1.0" if name == "clip_grad" else "norm_decay_mult=0.0"
            yield Mistake(f"Expected a dict, such as dict({example}), but got {wrapper[name]!r}.", name)
            return
    if wrapper.get("clip_grad"):
        yield from under("clip_grad", _clip_mistakes(wrapper["clip_grad"]))
    try:
        constructor = OPTIM_WRAPPER_CONSTRUCTORS.resolve(wrapper.get("constructor", "DefaultOptimWrapperConstructor"))
    except ConfigError as error:
        yield from (Mistake(mistake.message, "constructor") for mistake in error.mistakes)
        return
    paramwise = wrapper.get("paramwise_cfg") or {}
    yield from under("paramwise_cfg", _paramwise_mistakes(paramwise, constructor, optimizer, has_hooks))


def scheduler_mistakes(schedulers: Any, federated: bool) -> Iterator[Mistake]:
    for key, cfg in entries(schedulers or None, "param_scheduler"):
        if not isinstance(cfg, dict):
            yield from under(key, Components().check(cfg, PARAM_SCHEDULERS))
            continue
        args = {name: value for name, value in cfg.items() if name != "convert_to_iter_based"}
        yield from under(key, Components().check(args, PARAM_SCHEDULERS, supplied=["optimizer"]))
        if federated and (cfg.get("convert_to_iter_based") or not cfg.get("by_epoch", True)):
            name = "convert_to_iter_based" if cfg.get("convert_to_iter_based") else "by_epoch"
            message = "In a federation, schedulers advance once a round. Give this one by epoch, in rounds."
            yield Mistake(message, f"{key}.{name}")


def _clip_mistakes(clip: dict[str, Any]) -> list[Mistake]:
    return raised(lambda: clipping(clip)) or call_mistakes(*clipping(clip), ["parameters"], title="clip_grad")


def _paramwise_mistakes(
    paramwise: dict[str, Any], constructor: Any, optimizer: Any, has_hooks: bool
) -> Iterator[Mistake]:
    # Another constructor has settings of its own, which show in its source.
    own = set() if constructor.__module__.startswith("mmengine.") else mentions(constructor)
    yield from unknown_settings([name for name in paramwise if name not in own], _PARAMWISE, "")
    custom = paramwise.get("custom_keys", {})
    if not isinstance(custom, dict) or not all(isinstance(settings, dict) for settings in custom.values()):
        yield Mistake('Expected a dict of dicts, such as {"backbone": dict(lr_mult=0.1)}.', "custom_keys")
    elif optimizer is not None:
        # mmengine copies any other name into the parameter group, for the optimizer or a hook to find.
        known = ["lr_mult", "decay_mult", *list(arguments_of(optimizer).parameters)[1:]]
        for key, settings in custom.items():
            unread = [name for name in settings if name not in own | mentions(optimizer)]
            suspect = [name for name in unread if not has_hooks or nearest(name, known)]
            yield from unknown_settings(suspect, known, f"custom_keys.{key}")
