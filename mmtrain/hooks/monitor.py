"""Reading a validation score, for the hooks that follow one."""

from collections.abc import Mapping
from typing import Any

from mmtrain.errors import ConfigError, suggest


def read_score(scores: Mapping[str, Any], name: str, hook: object) -> float:
    if name not in scores:
        raise ConfigError(f"{type(hook).__name__} waits for {name!r}, which no metric gives.{suggest(name, scores)}")
    return float(scores[name])


def validated_in_fit(trainer: Any) -> bool:
    """Whether the validation that has just ended was one of training's."""
    return trainer.state.fn == "fit" and not trainer.sanity_checking


def scores_of(trainer: Any) -> Mapping[str, Any]:
    """The scores of that validation. A plain `lightning.Trainer` mixes them with training's values."""
    return getattr(trainer, "scores", trainer.callback_metrics)
