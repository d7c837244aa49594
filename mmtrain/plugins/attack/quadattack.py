"""The iterative attack: AdamW on the perturbation, inside a search for each image's weight c."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmtrain.console import progress
from mmtrain.errors import ConfigError, at_key
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.attack.checks import check_images, check_targets
from mmtrain.plugins.attack.classifier import Classifier, FrozenClassifier
from mmtrain.plugins.attack.losses import QuadraticLoss
from mmtrain.plugins.attack.outputs import AttackOutputs, round_to_uint8, succeeds
from mmtrain.plugins.attack.precision import may_round
from mmtrain.registry import LOSSES, MODELS
from mmtrain.rng import derive_seed

START_STD = 0.002
RESET_STEP = 5  # the first gradients are huge, and would keep Adam's later steps small
C_DECAY = 0.75
SAFE_GAP = 1e-3  # a narrower lead could vanish with another batch size or processor


@MODELS.register_module()
class QuadAttack(nn.Module):
    """Finds for each image a small δ that ranks its targets first, by minimising c·loss + ‖δ‖².

    Args:
        classifier, head: As for `FrozenClassifier`.
        loss: A LOSSES config; by default `QuadraticLoss`.
        steps: The passes through the classifier in one round.
        rounds: Each starts afresh, with c in the middle of what is left of `c_range`.
        widen: While an image has had no success, the top of its range grows by this factor a round.
        uint8: Round to 8 bits at every step, so that what is kept survives being saved.
        seed: Of the noise that δ starts from.
    """

    def __init__(
        self,
        classifier: Classifier,
        head: str | None = None,
        loss: Mapping[str, Any] | None = None,
        steps: int = 60,
        rounds: int = 1,
        lr: float = 0.0022,
        c_range: Sequence[float] = (0.0, 20.0),
        widen: float = 10.0,
        uint8: bool = False,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.steps, self.rounds = require_count("steps", steps), require_count("rounds", rounds)
        self.lr, self.widen = require_number("lr", lr, above=0), require_number("widen", widen, at_least=1)
        if len(c_range) != 2 or not 0 <= c_range[0] <= c_range[1] or c_range[1] == 0:
            raise ConfigError(f"c_range must be (low, high) with 0 ≤ low ≤ high and high > 0, not {c_range}.")
        self.c_range, self.uint8, self.seed = c_range, uint8, seed
        self.classifier = FrozenClassifier(classifier, head)
        with at_key("loss"):
            self.loss = LOSSES.build(loss or dict(type="QuadraticLoss"))

    def forward(
        self, samples: Tensor, attack_targets: Tensor, labels: Tensor | None = None
    ) -> tuple[AttackOutputs, Tensor]:
        """Images `(N, C, H, W)`, targets `(N, K)` and labels `(N,)` give the outputs and δ `(N, C, H, W)`.

        δ is the smallest that succeeded, or the last that was tried if none did.
        """
        if labels is None:
            raise ConfigError(
                "QuadAttack has nothing to train, and no loss to report. "
                'Run mmtrain test, with test_evaluator = [dict(type="AttackMetrics")].'
            )
        check_images(samples)
        self.classifier.inspect(samples)
        check_targets(attack_targets, self.classifier.num_classes)
        perturbations = self._search(samples.detach(), attack_targets, labels)
        outputs = self.classifier.judge(samples, perturbations)
        if isinstance(self.loss, QuadraticLoss):
            _, feasible = self.loss.project(self.classifier.exact(samples), attack_targets)
            outputs = outputs._replace(feasible=feasible)
        return outputs, perturbations

    def _search(self, images: Tensor, targets: Tensor, labels: Tensor) -> Tensor:
        best = _Best(images)
        low, high = (images.new_full((len(images),), bound) for bound in self.c_range)
        with progress(total=self.rounds * self.steps, desc="Attacking a batch", unit="step") as bar:
            for round_ in range(self.rounds):
                c = (low + high) / 2
                won = torch.zeros_like(best.found)
                for success in self._descend(images, targets, labels, c, round_, best):
                    won |= success
                    if not bar.disable:
                        bar.set_postfix_str(f"{int(best.found.sum())} of {len(images)} succeed", refresh=False)
                    bar.update()
                low, high = low.where(won, c), c.where(won, high)
                high = high.where(best.found, (high * self.widen).clamp(max=1e12))
        return best.delta

    def _descend(
        self, images: Tensor, targets: Tensor, labels: Tensor, c: Tensor, round_: int, best: "_Best"
    ) -> Iterator[Tensor]:
        """One round, which updates `best`. Yields after each step which images succeeded in it."""
        delta = self._noise(images, targets, round_).clamp(-images, 1 - images).requires_grad_()
        optimizer = torch.optim.AdamW([delta], lr=self.lr)
        smallest = torch.full_like(c, torch.inf)
        for step in range(self.steps):
            tried = (round_to_uint8(images + delta) if self.uint8 else images + delta).detach()
            change = tried - images
            norms = change.flatten(1).norm(dim=1)
            with torch.enable_grad():
                outputs = self.classifier(tried.requires_grad_())
                values = self.loss(outputs, targets, labels)
                if values.shape != c.shape:
                    raise ConfigError(f"An attack's loss gives one value per image, not {tuple(values.shape)}.")
                # A sum, so that an image's steps do not depend on the rest of its batch.
                (gradient,) = torch.autograd.grad(values.sum(), tried)

            success = succeeds(outputs.logits, targets, SAFE_GAP)
            improved = success & (norms < smallest)
            if may_round(images.device) and improved.any():
                rows = improved.nonzero()[:, 0]
                improved[rows] = succeeds(self.classifier.exact(tried[rows]).logits, targets[rows], SAFE_GAP)
            smallest = norms.where(improved, smallest)
            best.update(change, norms, improved)

            if step == RESET_STEP:
                optimizer.state.clear()
            # The gradient at the rounded image stands in for that at δ. float16 can overflow on the way.
            delta.grad = c.view(-1, 1, 1, 1) * gradient.nan_to_num(0, 0, 0) + 2 * delta.detach()
            optimizer.step()
            delta.detach().clamp_(-images, 1 - images)
            c = (c * C_DECAY).where(improved, c)
            yield improved

    def _noise(self, images: Tensor, targets: Tensor, round_: int) -> Tensor:
        """Seeded by each image's targets, so it is the same in any batch and on any rank."""
        seeds = [derive_seed(self.seed, round_, *row) for row in targets.tolist()]
        draws = [torch.randn(images.shape[1:], generator=torch.Generator().manual_seed(seed)) for seed in seeds]
        return torch.empty_like(images).copy_(torch.stack(draws) * START_STD)


class _Best:
    """Each image's smallest successful δ, and its latest δ until it has one."""

    def __init__(self, images: Tensor) -> None:
        self.delta = torch.zeros_like(images)
        self.norms = images.new_full((len(images),), torch.inf)

    @property
    def found(self) -> Tensor:
        return self.norms.isfinite()

    def update(self, delta: Tensor, norms: Tensor, success: Tensor) -> None:
        better = success & (norms < self.norms)
        self.delta = delta.where((better | ~self.found).view(-1, 1, 1, 1), self.delta)
        self.norms = norms.where(better, self.norms)
