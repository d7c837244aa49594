"""mmengine's `init_cfg`, with a `Pretrained` that needs no cv2 and runs no code from the file."""

from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from mmengine.model import PretrainedInit
from torch import nn

from mmtrain.engine.weights import load_matching, read_weights
from mmtrain.errors import DataError

_mmengine_pretrained = PretrainedInit.__call__


def apply_init_cfg(model: Any) -> None:
    """Call the model's `init_weights`, as mmengine's Runner does before it trains."""
    with patch.object(PretrainedInit, "__call__", _pretrained):
        model.init_weights()


def _pretrained(init: PretrainedInit, module: nn.Module) -> None:
    source = str(init.checkpoint)
    if "://" in source and not source.startswith(("http://", "https://")):
        # Only mmengine knows where `torchvision://resnet50` and its like are.
        _mmengine_pretrained(init, module)
        return
    stored = read_weights(source)["state_dict"]
    if init.prefix:
        prefix = init.prefix.removesuffix(".") + "."
        prefixes = (prefix, f"model.{prefix}", f"module.{prefix}")
        stored = {key.removeprefix(p): value for key, value in stored.items() for p in prefixes if key.startswith(p)}
        if not stored:
            raise DataError(f"{source}: no weight's name starts with {prefix!r}. Correct init_cfg's prefix.")
    holder: Any = SimpleNamespace(model=module)
    load_matching(holder, {"state_dict": stored}, source)
