"""The config's `optim_wrapper`: the optimizer, clipping and accumulation."""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import Any

import torch
from mmengine.registry import DefaultScope
from torch import nn
from torch.optim import Optimizer

from mmtrain.errors import ConfigError, Mistake, at_key, suggest
from mmtrain.limits import require_count
from mmtrain.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS

_CLIPPERS: dict[str, Any] = {"norm": nn.utils.clip_grad_norm_, "value": nn.utils.clip_grad_value_}


def clipping(clip_grad: Mapping[str, Any]) -> tuple[Callable[..., Any], dict[str, Any]]:
    """torch's function for a `clip_grad`, and its arguments."""
    arguments = dict(clip_grad)
    kind = str(arguments.pop("type", "norm"))
    if kind not in _CLIPPERS:
        raise ConfigError(Mistake(f"There is no clipping by {kind!r}.{suggest(kind, _CLIPPERS)}", "type"))
    return _CLIPPERS[kind], arguments


class OptimSettings:
    """Builds optimizers as mmengine does, but leaves stepping them to the caller."""

    def __init__(self, optim_wrapper: Mapping[str, Any]) -> None:
        if "optimizer" not in optim_wrapper:
            raise ConfigError("Give the optimizer, as in optim_wrapper = dict(optimizer=dict(type='Adam', lr=1e-3)).")
        self.accumulate = require_count("accumulative_counts", optim_wrapper.get("accumulative_counts", 1))
        self._optimizer = dict(optim_wrapper["optimizer"])
        self._paramwise = optim_wrapper.get("paramwise_cfg") or {}
        with at_key("clip_grad"):
            self._clipper, self._clip = clipping(optim_wrapper.get("clip_grad") or {})
        with at_key("optimizer"):
            self._optimizer["type"] = OPTIMIZERS.resolve(self._optimizer.get("type"))
        self._constructor = OPTIM_WRAPPER_CONSTRUCTORS.resolve(
            optim_wrapper.get("constructor", "DefaultOptimWrapperConstructor")
        )

    def build(self, model: nn.Module) -> Optimizer:
        """A fresh optimizer for the model's parameters."""
        try:
            # Under a scope that it cannot import, mmengine warns at every look-up.
            with DefaultScope.overwrite_default_scope("mmengine"):
                constructor = self._constructor({"optimizer": deepcopy(self._optimizer)}, deepcopy(self._paramwise))
                return constructor(model).optimizer
        except (TypeError, ValueError) as error:
            hint = " paramwise_cfg scales weight_decay: give the optimizer one." if "base_wd" in str(error) else ""
            raise ConfigError(Mistake(f"The optimizer cannot be built: {error}.{hint}", "optimizer")) from error

    def build_for(self, module: nn.Module) -> Optimizer:
        """A fresh optimizer for a trainer: its model, and a group for any other parameters, such as a loss's."""
        model = getattr(module, "model", module)
        optimizer = self.build(model)
        of_model = set(model.parameters())
        if others := [p for p in module.parameters() if p.requires_grad and p not in of_model]:
            optimizer.add_param_group({"params": others})
        return optimizer

    def clip(self, parameters: Iterable[torch.Tensor]) -> None:
        if self._clip:
            self._clipper(parameters, **self._clip)

    def unmatched_keys(self, model: nn.Module) -> list[Mistake]:
        """A mistake for each of `custom_keys` that is part of no parameter's name."""
        # mmengine writes a parameter of the model itself as ".name".
        names = [name if "." in name else f".{name}" for name, _ in model.named_parameters(remove_duplicate=False)]
        parts = {part for name in names for part in (name, name.rpartition(".")[0], *name.split(".")) if part}
        return [
            Mistake(f"{key!r} matches no parameter.{suggest(key, parts)}", f"paramwise_cfg.custom_keys.{key}")
            for key in self._paramwise.get("custom_keys", {})
            if not any(key in name for name in names)
        ]
