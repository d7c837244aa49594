"""An attack that is trained once, and then takes one pass for any image and targets."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmtrain.errors import ConfigError
from mmtrain.limits import require_number
from mmtrain.plugins.attack.checks import check_k, check_targets
from mmtrain.plugins.attack.classifier import Classifier, FrozenClassifier
from mmtrain.plugins.attack.outputs import AttackOutputs
from mmtrain.registry import MODELS

PATCH = 4  # the network works on squares of this many pixels
GRID = 7  # the side of its view of the whole image
LOGIT_SCALE = 4


@MODELS.register_module()
class PerturbationGenerator(nn.Module):
    """A small network from (image, targets) to a perturbation, in front of a frozen classifier.

    Args:
        classifier, head: As for `FrozenClassifier`.
        k: The most targets that it takes.
        epsilon: No pixel changes by more than this.
        width, hidden: The channels of its convolutions, and the size of its code for image and targets.
    """

    def __init__(
        self,
        classifier: Classifier,
        num_classes: int,
        k: int,
        head: str | None = None,
        in_channels: int = 3,
        epsilon: float = 0.1,
        width: int = 32,
        hidden: int = 256,
    ) -> None:
        super().__init__()
        check_k(k, num_classes)
        require_number("epsilon", epsilon, above=0, at_most=1)
        self.classifier = FrozenClassifier(classifier, head)
        self.num_classes, self.k, self.in_channels, self.epsilon = num_classes, k, in_channels, epsilon
        self.encode = nn.Sequential(nn.Conv2d(in_channels, width, 2 * PATCH - 1, PATCH, PATCH - 1), nn.ReLU())
        self.summarize = nn.Sequential(nn.AdaptiveAvgPool2d(GRID), nn.Flatten(), nn.Linear(width * GRID**2, hidden))
        self.embed = nn.Embedding(k * num_classes, hidden)  # a vector for each (rank, class)
        self.embed_logits = nn.Linear(num_classes, hidden)
        self.plan = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, width * GRID**2),
            nn.Unflatten(1, (width, GRID, GRID)),
        )
        self.decode = nn.Sequential(
            nn.GroupNorm(1, width),
            nn.ReLU(),
            nn.Conv2d(width, in_channels * PATCH**2, 3, padding=1),
            nn.PixelShuffle(PATCH),
            nn.Tanh(),
        )

    def forward(
        self, samples: Tensor, attack_targets: Tensor, labels: Tensor | None = None
    ) -> AttackOutputs | tuple[AttackOutputs, Tensor]:
        """Without `labels`, the outputs to train on. With them, those of an evaluation, and δ."""
        perturbations = self.perturb(samples, attack_targets)
        if labels is None:
            return self.classifier(samples + perturbations)
        return self.classifier.judge(samples, perturbations), perturbations

    def perturb(self, samples: Tensor, attack_targets: Tensor) -> Tensor:
        """δ `(N, C, H, W)` for images of that shape and targets `(N, K)`. The sum stays in [0, 1]."""
        _, channels, height, width = samples.shape
        k = attack_targets.shape[1]
        self.classifier.inspect(samples)
        if k > self.k or (channels, self.classifier.num_classes) != (self.in_channels, self.num_classes):
            raise ConfigError(
                f"PerturbationGenerator has k={self.k}, in_channels={self.in_channels} and num_classes="
                f"{self.num_classes}, but needs {k}, {channels} and {self.classifier.num_classes}."
            )
        check_targets(attack_targets, self.num_classes)
        patches = self.encode(samples)
        slots = attack_targets + self.num_classes * torch.arange(k, device=samples.device)
        # The logits that it starts from say how far each class has to move.
        start = self.embed_logits(self.classifier.exact(samples).logits / LOGIT_SCALE)
        plan = self.plan(self.summarize(patches) + self.embed(slots).mean(1) + start)
        change = self.decode(patches + functional.interpolate(plan, patches.shape[2:]))[..., :height, :width]
        return (samples + self.epsilon * change.to(samples.dtype)).clamp(0, 1) - samples
