"""The classifier under test: frozen, always in eval mode, and opened at its last linear layer."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from mmtrain.engine.stored import load_trainer
from mmtrain.errors import ConfigError, Mistake, at_key, suggest
from mmtrain.plugins.attack.outputs import AttackOutputs, round_to_uint8
from mmtrain.plugins.attack.precision import full_precision
from mmtrain.registry import MODELS

Classifier = Mapping[str, Any] | nn.Module


@MODELS.register_module()
def TrainedModel(checkpoint: str | Path) -> nn.Module:
    """The model of an mmtrain checkpoint, with its weights."""
    if not Path(checkpoint).expanduser().is_file():
        message = f"There is no file {checkpoint}. Train the classifier first, or name its checkpoint."
        raise ConfigError(Mistake(message, "checkpoint"))
    return load_trainer(checkpoint).get_submodule("model")


class FrozenClassifier(nn.Module):
    """Maps images `(N, C, H, W)` in [0, 1] to `AttackOutputs`.

    Args:
        classifier: A MODELS config, or a module, which is copied so that nothing about it changes.
        head: The name of the layer that gives the logits. By default it is found at the first call.
    """

    def __init__(self, classifier: Classifier, head: str | None = None) -> None:
        super().__init__()
        with at_key("classifier"):
            net = copy.deepcopy(classifier) if isinstance(classifier, nn.Module) else MODELS.build(classifier)
        self.net = net.eval().requires_grad_(False)
        self.candidates = [name for name, layer in net.named_modules() if _is_linear(layer)]
        self.named = head is not None
        if head is not None:
            # "fc" is enough for "net.fc": the user knows the model, and not our wrapper around it.
            matches = [name for name in self.candidates if f".{name}".endswith(f".{head}")]
            if not matches:
                message = f"The classifier has no linear layer {head!r}.{suggest(head, self.candidates)}"
                raise ConfigError(Mistake(message, "head"))
            self.candidates = matches
        self.head: str | None = None
        self.layout = torch.contiguous_format
        self.num_classes = 0  # known, with the head, after the first call

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> AttackOutputs:
        self.inspect(images)
        if self.head is None:
            return AttackOutputs(self._run(images, [])[0].float())
        _, inputs = self._run(images, [self.head])
        return self._apply_head(self.head, inputs[self.head])

    def exact(self, images: Tensor) -> AttackOutputs:
        """With no gradient, and in true float32 on any device."""
        with full_precision(images.device):
            return self(images)

    def judge(self, images: Tensor, perturbations: Tensor) -> AttackOutputs:
        """The outputs of an evaluation: for the results, for those as 8-bit images, and for the originals."""
        results = (images + perturbations).clamp(0, 1)
        return AttackOutputs(
            self.exact(results).logits,
            clean_logits=self.exact(images).logits,
            rounded_logits=self.exact(round_to_uint8(results)).logits,
        )

    def inspect(self, images: Tensor) -> None:
        """Set `num_classes` and `head`. The order of a model's layers does not say which runs last."""
        if self.num_classes:
            return
        with full_precision(images.device):
            logits, inputs = self._run(images[:1], self.candidates)
            if not isinstance(logits, Tensor) or logits.ndim != 2:
                found = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
                raise ConfigError(f"The classifier must return logits (N, classes), but returns {found}.")
            for name, features in reversed(inputs.items()):
                layer: Any = self.net.get_submodule(name)
                if features[0].numel() == layer.weight.shape[1]:
                    ours = self._apply_head(name, features).logits
                    if ours.shape == logits.shape and (ours - logits).norm() <= 1e-3 * logits.norm():
                        self.head = name
                        break
        if self.named and self.head is None:
            message = f"The layer {self.candidates[-1]!r} does not give the classifier's logits."
            raise ConfigError(Mistake(f"{message} Name the last one, or leave head out.", "head"))
        self.num_classes = logits.shape[1]
        self._try_channels_last(images[:1])

    def _try_channels_last(self, image: Tensor) -> None:
        """Convolutions are about a quarter faster so, but a model that calls `view` on them fails."""
        try:
            with torch.no_grad():
                self.net(image.to(memory_format=torch.channels_last, copy=True))
        except RuntimeError:
            return
        self.layout = torch.channels_last
        for layer in self.net.modules():
            if type(layer) is nn.Conv2d:
                layer.to(memory_format=self.layout)  # type: ignore[call-overload]

    def _run(self, images: Tensor, layers: list[str]) -> tuple[Tensor, dict[str, Tensor]]:
        """The classifier's output, and the inputs of those of `layers` that ran."""
        inputs: dict[str, Tensor] = {}
        hooks = [
            self.net.get_submodule(name).register_forward_pre_hook(
                lambda _, args, name=name: inputs.update({name: args[0]})
            )
            for name in layers
        ]
        try:
            output = self.net(images.contiguous(memory_format=self.layout))
        finally:
            for hook in hooks:
                hook.remove()
        return getattr(output, "logits", output), inputs

    def _apply_head(self, name: str, features: Tensor) -> AttackOutputs:
        head: Any = self.net.get_submodule(name)
        weight = head.weight.flatten(1)
        features = features.flatten(1).to(weight.dtype)
        # In bfloat16, logits near 10 are 0.06 apart, which is too coarse to rank them.
        with torch.autocast(features.device.type, enabled=False):
            return AttackOutputs(nn.functional.linear(features, weight, head.bias), features, weight, head.bias)


def _is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1))
