"""timm's and torchvision's classifiers by name. They take images in [0, 1], and normalise them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from mmtrain.errors import ConfigError, Mistake, suggest
from mmtrain.registry import MODELS

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _Normalizing(nn.Module):
    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, net: nn.Module, mean: Sequence[float], std: Sequence[float], normalize: bool) -> None:
        super().__init__()
        self.net, self.normalize = net, normalize
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """Images `(N, C, H, W)` to logits `(N, classes)`. A grey image counts as three equal channels."""
        output = self.net((images - self.mean) / self.std if self.normalize else images)
        return getattr(output, "logits", output)  # Inception and GoogLeNet add side outputs in training


@MODELS.register_module()
class TimmModel(_Normalizing):
    """A timm model, such as `name="resnet18.a1_in1k"`. Other arguments go to `timm.create_model`.

    Args:
        pretrained: Download the weights, or read them from the cache.
        num_classes: The size of the head, which is new if it differs from the pretrained one.
        normalize: Apply the mean and deviation that the weights expect.
    """

    def __init__(
        self,
        name: str,
        pretrained: bool = False,
        num_classes: int | None = None,
        normalize: bool = True,
        **options: Any,
    ) -> None:
        import timm

        if ":" not in name:  # not "hf-hub:..." or "local-dir:..."
            known = {*timm.list_models(), *timm.list_models(include_tags=True)}
            if name not in known:
                raise ConfigError(Mistake(f"timm has no model {name!r}.{suggest(name, known)}", "name"))
        with _explained(name, pretrained):
            net = timm.create_model(name, pretrained=pretrained, num_classes=num_classes, **options)
        mean, std = net.pretrained_cfg.get("mean", IMAGENET_MEAN), net.pretrained_cfg.get("std", IMAGENET_STD)
        if options.get("in_chans", len(mean)) != len(mean):
            mean, std = [sum(mean) / len(mean)], [sum(std) / len(std)]
        super().__init__(net, mean, std, normalize)


@MODELS.register_module()
class TorchvisionModel(_Normalizing):
    """A torchvision classifier, such as `name="resnet50"`. Other arguments go to its constructor.

    Args:
        pretrained: True for the default weights, or their name, such as `"IMAGENET1K_V1"`.
        num_classes: The size of the head, which is new if it differs from the pretrained one.
        normalize: Apply the mean and deviation that the weights expect.
    """

    def __init__(
        self,
        name: str,
        pretrained: bool | str = False,
        num_classes: int | None = None,
        normalize: bool = True,
        **options: Any,
    ) -> None:
        from torchvision import models

        known = models.list_models(models)
        if name not in known:
            raise ConfigError(Mistake(f"torchvision has no classifier {name!r}.{suggest(name, known)}", "name"))
        mean, std, weights = IMAGENET_MEAN, IMAGENET_STD, None
        if pretrained:
            choices = models.get_model_weights(name).__members__
            if (weights := choices.get("DEFAULT" if pretrained is True else pretrained)) is None:
                message = f"{name} has no weights {pretrained!r}.{suggest(str(pretrained), choices)}"
                raise ConfigError(Mistake(message, "pretrained"))
            mean, std = weights.transforms().mean, weights.transforms().std
        with _explained(name, bool(pretrained)):
            net: Any = models.get_model(name, weights=weights, **options) if weights else None
            if weights is None or num_classes not in (None, len(weights.meta["categories"])):
                sizes = {} if num_classes is None else {"num_classes": num_classes}
                net = _with_weights_of(net, models.get_model(name, **sizes, **options))
        super().__init__(net, mean, std, normalize)


def _with_weights_of(source: nn.Module | None, net: nn.Module) -> nn.Module:
    """Copy every weight that fits, which leaves the new head as it is."""
    if source is not None:
        shapes = {key: value.shape for key, value in net.state_dict().items()}
        fitting = {key: value for key, value in source.state_dict().items() if shapes.get(key) == value.shape}
        net.load_state_dict(fitting, strict=False)
    return net


@contextmanager
def _explained(name: str, pretrained: bool) -> Iterator[None]:
    try:
        yield
    except TypeError as error:
        raise ConfigError(f"{name} does not take these arguments ({error}).") from error
    except (OSError, RuntimeError) as error:
        if not pretrained:
            raise
        message = f"The weights of {name} could not be fetched ({error}). Check the network, or set it to False."
        raise ConfigError(Mistake(message, "pretrained")) from error
