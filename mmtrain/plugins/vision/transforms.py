"""Image transforms from dicts: torchvision's by name, and whatever is registered in TRANSFORMS."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from mmtrain.errors import ConfigError, Mistake, UserError, at_key, suggest
from mmtrain.extras import require
from mmtrain.registry import TRANSFORMS

Transforms = Sequence[Mapping[str, Any] | Callable[[Any], Any]]
_NEED_FLOATS = {"GaussianNoise", "LinearTransformation", "Normalize", "RandomErasing"}
_DETERMINISTIC = {"CenterCrop", "Grayscale", "Normalize", "Pad", "RGB", "Resize"}


def to_tensor(image: Image.Image | np.ndarray | torch.Tensor) -> torch.Tensor:
    """A float32 `(C, H, W)` in [0, 1], from an 8-bit image or `(H, W[, C])` array. A float tensor is kept."""
    if not isinstance(image, torch.Tensor):
        pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
        return torch.from_numpy(np.divide(pixels, np.float32(255), order="C"))
    image = image.as_subclass(torch.Tensor)
    return image / 255 if image.dtype == torch.uint8 else image


class ImagePipeline:
    """Applies `transforms` to a PIL image, and gives a float `(C, H, W)`.

    The image becomes a tensor before the first transform that needs one, or else at the end.
    """

    def __init__(self, transforms: Transforms | None = None) -> None:
        self.steps: list[Callable[[Any], Any]] = []
        self.deterministic = True
        for step in _build_all(transforms or ()):
            name = type(step).__name__
            self.steps += [to_tensor, step] if name in _NEED_FLOATS else [step]
            self.deterministic &= step is to_tensor or name in _DETERMINISTIC

    def __call__(self, image: Any) -> torch.Tensor:
        for step in self.steps:
            image = step(image)
        return to_tensor(image)


def transform_mistakes(args: Mapping[str, Any]) -> list[Mistake]:
    """The `check_arguments` of a data set that takes `transforms`."""
    try:
        ImagePipeline(args.get("transforms"))
    except ConfigError as error:
        return error.mistakes
    return []


def _build_all(transforms: Transforms) -> list[Callable[[Any], Any]]:
    if not isinstance(transforms, list | tuple):
        raise ConfigError(Mistake("Expected a list of dict(type=..., ...).", "transforms"))
    steps = []
    for index, cfg in enumerate(transforms):
        with at_key(f"transforms.{index}"):
            steps.append(cfg if callable(cfg) else _build(cfg))
    return steps


def _build(cfg: Mapping[str, Any]) -> Callable[[Any], Any]:
    name = cfg.get("type") if isinstance(cfg, Mapping) else None
    if not isinstance(name, str) or name in TRANSFORMS.module_dict:
        return TRANSFORMS.build(cfg)
    if name == "ToTensor":  # torchvision's warns that it is deprecated
        return to_tensor
    require("torchvision", name)
    from torchvision.transforms import InterpolationMode, v2

    known = {key: value for key, value in vars(v2).items() if isinstance(value, type)}
    if name not in known and TRANSFORMS.get(name) is None:
        hint = suggest(name, [*known, *TRANSFORMS.names()])
        raise ConfigError(Mistake(f"Neither torchvision nor TRANSFORMS has a type {name!r}.{hint}", "type"))
    args = {**cfg, "type": known.get(name, name)}
    if "transforms" in args:  # RandomApply and its like
        args["transforms"] = _build_all(args["transforms"])
    if isinstance(mode := args.get("interpolation"), str):
        modes = {item.value: item for item in InterpolationMode}
        if mode not in modes:
            raise ConfigError(Mistake(f"There is no mode {mode!r}.{suggest(mode, modes)}", "interpolation"))
        args["interpolation"] = modes[mode]
    try:
        return TRANSFORMS.build(args)
    except UserError:
        raise
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name}: {error}") from error
