"""Putting stored weights into a model: `load_from`, and the checkpoint of a test or a prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import torch
from lightning.pytorch import LightningModule

from mmtrain.console import logger
from mmtrain.data.downloads import download
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.checkpoint import UnsafeCheckpoint, is_ours, read_tensors
from mmtrain.engine.pth import read_pth
from mmtrain.errors import DataError
from mmtrain.files import cache_root
from mmtrain.rng import derive_seed


def read_weights(source: str | Path) -> dict[str, Any]:
    """The content of a checkpoint of ours, of Lightning's or of mmengine's, or of a plain state dict."""
    path = Path(source).expanduser()
    if (address := urlparse(str(source))).scheme in ("http", "https"):
        name = f"{derive_seed(str(source)):x}-{Path(address.path).name}"
        path = download(str(source), cache_root() / "weights" / name)
    try:
        content = read_tensors(path)
    except UnsafeCheckpoint:
        content = read_pth(path)
    if not isinstance(content, Mapping):
        raise DataError(f"{source} holds no state dict. Save model.state_dict(), not the model.")
    return dict(content) if "state_dict" in content else {"state_dict": content}


def load_matching(module: LightningModule, content: Mapping[str, Any], source: str | Path) -> None:
    """Load the stored weights that fit the model, and say which do not. It fails if none fits."""
    model = getattr(module, "model", module)
    own = model.state_dict()
    stored = {key.replace("_orig_mod.", ""): value for key, value in content["state_dict"].items()}
    prefixes = ["model."] if is_ours(content) and model is not module else ["", "model.", "module."]
    readings = [{k.removeprefix(p): v for k, v in stored.items() if k.startswith(p)} for p in prefixes]
    weights = max(readings, key=lambda reading: len(reading.keys() & own.keys()))

    shared = [key for key in own if key in weights]
    reshaped = [key for key in shared if _shape(own[key]) != _shape(weights[key])]
    if len(reshaped) == len(shared):
        raise DataError(
            f"{source}: no weight in it fits the model. It has {_few(list(weights))}; "
            f"the model has {_few(list(own))}. Check the model's type and size."
        )
    model.load_state_dict({key: weights[key] for key in shared if key not in reshaped}, strict=False)
    logger.info(f"Loaded {len(shared) - len(reshaped)} of the model's {len(own)} tensors from {source}")
    for problem, keys in {
        "missing keys, left as initialised": [key for key in own if key not in weights],
        "keys of another shape, left as initialised": reshaped,
        "unexpected keys, not used": [key for key in weights if key not in own],
    }.items():
        if keys:
            logger.warning(f"{source}: {problem}: {_few(keys, 20)}")


def load_whole(module: LightningModule, checkpoint: dict[str, Any], source: str | Path) -> None:
    """Make `module` the trained one of a checkpoint of ours. Every weight of the model must fit."""
    module.on_load_checkpoint(checkpoint)
    if isinstance(module, BaseTrainer):
        module.data_info = checkpoint.get("data_info", {})
    try:
        missing, unexpected = module.load_state_dict(checkpoint["state_dict"], strict=False)
    except RuntimeError as error:
        raise DataError(f"{source} does not fit the config's model. {error}") from error
    # Another trainer may test the same model, so only the model's own keys may not be left over.
    unexpected = [key for key in unexpected if key.startswith("model.")]
    missing = [key for key in missing if key.startswith("model.")] if hasattr(module, "model") else missing
    if (missing or unexpected) and module.strict_loading:
        raise DataError(
            f"{source} does not fit the config's model. Missing: {_few(missing)}. "
            f"Unexpected: {_few(unexpected)}. Use the config.py of the run that wrote it."
        )


def _shape(value: Any) -> torch.Size | None:
    return value.shape if isinstance(value, torch.Tensor) else None


def _few(keys: Sequence[str], most: int = 3) -> str:
    more = f" and {len(keys) - most} more" if len(keys) > most else ""
    return ", ".join(keys[:most]) + more or "nothing"
