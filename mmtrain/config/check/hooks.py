"""The check of `default_hooks`, `custom_hooks` and `lightning`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lightning.pytorch import Trainer
from mmengine import registry as theirs
from mmengine.registry import DefaultScope

from mmtrain.config.check.components import Components
from mmtrain.config.check.values import call_mistakes, raised, under
from mmtrain.config.openmmlab_hooks import type_name
from mmtrain.config.tree import entries
from mmtrain.discovery import scope_types
from mmtrain.engine.build import DEFAULT_HOOKS, priority_number
from mmtrain.errors import ConfigError, Mistake, nearest, suggest
from mmtrain.registry import HOOKS, LOGGERS

# mmengine's own hooks that have no counterpart. Their module is not imported, since it needs cv2.
_MMENGINE_HOOKS = ("NaiveVisualizationHook", "NPUProfilerHook", "PrepareTTAHook", "ProfilerHook")
_PORTING = (
    "is an mmengine Hook, and hooks here are Lightning Callbacks. To port it, subclass "
    "lightning.pytorch.Callback, rename its methods (before_train_epoch is on_train_epoch_start, "
    "after_train_iter is on_train_batch_end, and so on; runner.model is module.model), and register it "
    "in mmtrain.registry.HOOKS. docs/from-mmengine.md has the whole table."
)
# Arguments of lightning.Trainer that another key settles.
_REPEATED = {
    "train_cfg.max_epochs": ("max_epochs", "min_epochs"),
    "train_cfg.max_iters": ("max_steps", "min_steps"),
    "train_cfg.val_interval": ("check_val_every_n_epoch", "val_check_interval"),
    "optim_wrapper.accumulative_counts": ("accumulate_grad_batches",),
    "optim_wrapper.clip_grad": ("gradient_clip_val", "gradient_clip_algorithm"),
    "custom_hooks": ("callbacks",),
    "work_dir": ("default_root_dir",),
    "randomness.deterministic": ("deterministic",),
    "default_hooks.checkpoint": ("enable_checkpointing",),
    "default_hooks.logger": ("enable_progress_bar",),
    "the data loader's sampler": ("use_distributed_sampler",),
    "torch.inference_mode() in the trainer": ("inference_mode",),
}


def hook_mistakes(default_hooks: dict[str, Any], custom_hooks: Any) -> Iterator[Mistake]:
    for name, hook in default_hooks.items():
        key = f"default_hooks.{name}"
        if name in DEFAULT_HOOKS:
            hook = {"type": DEFAULT_HOOKS[name], **hook} if isinstance(hook, dict) else hook
        elif not type_name(hook) or nearest(name, DEFAULT_HOOKS, cutoff=0.8):
            yield Mistake(f"There is no default hook {name!r}.{suggest(name, DEFAULT_HOOKS)}", key)
            continue
        yield from under(key, _one_hook(hook))
    if not isinstance(custom_hooks, list | tuple | None):
        yield Mistake("Expected a list, such as [dict(type=...)].", "custom_hooks")
    for key, hook in entries(custom_hooks, "custom_hooks"):
        yield from under(key, _one_hook(hook))


def lightning_mistakes(arguments: dict[str, Any]) -> Iterator[Mistake]:
    instead = {name: key for key, names in _REPEATED.items() for name in names}
    for name in arguments:
        if name in instead:
            yield Mistake(f"This repeats another setting. Use {instead[name]} instead.", name)
    rest = {name: value for name, value in arguments.items() if name not in instead}
    yield from call_mistakes(Trainer, rest, title="lightning.Trainer")
    if not isinstance(logger := arguments.get("logger"), bool):
        for key, cfg in entries(logger, "logger"):
            yield from under(key, Components().check(cfg, LOGGERS, supplied=["save_dir"]))


def _one_hook(hook: Any) -> list[Mistake]:
    if not isinstance(hook, dict):
        return Components().check(hook, HOOKS)
    if _is_mmengine_hook(hook):
        return [Mistake(f"{type_name(hook).rpartition(':')[2]} {_PORTING}", "type")]
    mistakes = Components().check({name: value for name, value in hook.items() if name != "priority"}, HOOKS)
    if hook.get("priority") is not None:
        mistakes += raised(lambda: priority_number(hook["priority"]))
    return mistakes


def _is_mmengine_hook(hook: dict[str, Any]) -> bool:
    kind = hook.get("type")
    with suppress(ConfigError):
        kind = HOOKS.resolve(kind)
    if not isinstance(kind, str):
        return any(base.__module__ == "mmengine.hooks.hook" for base in getattr(kind, "__mro__", ()))
    scope, _, name = kind.rpartition(".")
    current = DefaultScope.get_current_instance()
    scope = scope or hook.get("_scope_") or (current.scope_name if current else "mmtrain")
    if name in _MMENGINE_HOOKS or name in theirs.HOOKS.module_dict:
        return True
    with suppress(ConfigError):
        return scope != "mmtrain" and name in scope_types(theirs.HOOKS, scope)
    return False
