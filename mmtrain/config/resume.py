"""Which changes to a config a resumed run can take: those that leave every weight as it would have been."""

import re
from typing import Any

from mmtrain.config.config import Config
from mmtrain.config.dump import literal
from mmtrain.config.imports import import_custom
from mmtrain.config.keys import KNOWN
from mmtrain.config.tree import ABSENT, differences, listed
from mmtrain.errors import ConfigError, Mistake

_HARMLESS = re.compile(
    r"""(
        work_dir | resume | load_from | custom_imports | launcher | env_cfg | visualizer | vis_backends
        | (test|predict)_\w+ | val_cfg
        | (\w+_dataloader|datamodule)\.(\w+_)?(num_workers|pin_memory|persistent_workers|prefetch_factor)
        | \w+_dataloader\.timeout | datamodule\.(pred_\w+|test_\w+_root)
        | default_hooks\.(logger|checkpoint)
        | lightning\.(logger|log_every_n_steps|enable_model_summary|profiler|detect_anomaly|max_time)
        | lightning\.(devices|num_nodes)  # the engine compares the number of processes, which a launcher may set
    )(\.|$)""",
    re.VERBOSE,
)
_WATCHING_HOOKS = (
    "LoggerHook",
    "CheckpointHook",
    "LearningRateMonitor",
    "DeviceStatsMonitor",
    "ModelSummary",
)
_LENGTHS = ("train_cfg.max_epochs", "train_cfg.max_iters")


def resume_mistakes(stored: dict[str, Any], current: dict[str, Any]) -> list[Mistake]:
    """A mistake for each key at which the `current` plain config cannot go on from the `stored` one."""
    mistakes = []
    for key, old, new in differences(_comparable(stored), _comparable(current)):
        # With no seed of its own, a resumed run takes the stored one.
        if _HARMLESS.match(key) or (_is_unset(new) and (_is_unset(old) or key == "randomness.seed")):
            continue
        reason = "A resumed run must keep it"
        if key in _LENGTHS and isinstance(old, int | float) and isinstance(new, int | float):
            stretched = _stretched_scheduler(current)
            if new > old and not stretched:
                continue
            reason = f"{stretched} follows the run's length" if new > old else "A run cannot be made shorter"
        change = f"This was {_shown(old)} in the run to resume, and is now {_shown(new)}."
        mistakes.append(
            Mistake(f"{change} {reason}: set it back, or start a new run (load_from keeps the weights).", key)
        )
    return mistakes


def _comparable(config: dict[str, Any]) -> dict[str, Any]:
    """The keys alone, written so that adding one harmless setting makes just that difference."""
    values = {key: config[key] for key in KNOWN if config.get(key) is not None}
    hooks = listed(values.get("custom_hooks"))
    values["custom_hooks"] = [h for h in hooks if not isinstance(h, dict) or h.get("type") not in _WATCHING_HOOKS]
    # An absent default hook is there, and None removes it.
    values["default_hooks"] = {name: hook or hook is not None for name, hook in values.get("default_hooks", {}).items()}
    values["default_hooks"].setdefault("param_scheduler", True)
    return {"lightning": {}, "randomness": {}} | values


def _is_unset(value: Any) -> bool:
    return value is ABSENT or value is None


def _stretched_scheduler(config: dict[str, Any]) -> str | None:
    """The first scheduler whose values depend on the run's length."""
    from mmtrain.engine.schedulers import depends_on_length

    cfg = Config(config)
    import_custom(cfg)
    for scheduler in listed(cfg.get("param_scheduler") or None):
        try:
            stretched = depends_on_length(scheduler)
        except ConfigError:
            stretched = True
        if stretched:
            return getattr(scheduler["type"], "__name__", str(scheduler["type"]))
    return None


def _shown(value: Any) -> str:
    text = "not set" if value is ABSENT else literal(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
