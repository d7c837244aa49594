"""Any labelled image data set, with attack targets and sample ids."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import Dataset, Subset

from mmtrain.console import logger, progress
from mmtrain.data.collate import stack_collate
from mmtrain.data.datasets import build_dataset
from mmtrain.data.fields import attribute, is_deterministic, per_sample, targets_of
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.limits import require_count
from mmtrain.plugins.attack.checks import check_images, check_k
from mmtrain.plugins.attack.classifier import Classifier, FrozenClassifier
from mmtrain.plugins.vision import to_tensor
from mmtrain.registry import DATASETS
from mmtrain.rng import derive_seed, seeded


@DATASETS.register_module()
class AttackDataset(Dataset):
    """An item is `(sample, label, attack_targets, sample_id)`. The id is the index in `dataset`.

    Args:
        dataset: A DATASETS config or a data set, whose items are `(image in [0, 1], label)`.
        k: How many targets a sample gets: distinct classes, none of them the true one.
        seed: With the sample id, it fixes the targets, `(K,)`. A list of S seeds gives `(S, K)`.
        num_classes: By default, the number of the data set's `classes`, or its largest label plus one.
        correct_by: A classifier. Only the images that it gets right are kept.
        max_samples: Keep at most this many, spread over the data set, and the same for every seed.
        device: Where `correct_by` runs.
    """

    def __init__(
        self,
        dataset: Any,
        k: int,
        seed: int | Sequence[int] = 0,
        num_classes: int | None = None,
        correct_by: Classifier | None = None,
        max_samples: int | None = None,
        device: str = "cpu",
    ) -> None:
        if not isinstance(seed, int) and not 0 < len(seed) == len(set(seed)):
            raise ConfigError(Mistake(f"Give one seed, or a list of different ones, not {seed}.", "seed"))
        max_samples = None if max_samples is None else require_count("max_samples", max_samples)
        with at_key("dataset"):
            self.dataset = build_dataset(dataset)
        self.k, self.seed = require_count("k", k), seed
        self.classes = attribute(self.dataset, "classes")
        self.deterministic = is_deterministic(self.dataset)
        self.num_classes = num_classes or len(self.classes or ()) or int(targets_of(self.dataset).max()) + 1
        with at_key("k"):
            check_k(k, self.num_classes)

        ids = list(range(len(self.dataset)))
        if max_samples is not None:  # a folder is sorted by class, so its first images are no fair sample
            ids.sort(key=lambda sample_id: derive_seed("max_samples", sample_id))
        with seeded("correct_by"):
            kept = ids if correct_by is None else self._correct(ids, correct_by, device)
            self.ids = sorted(islice(kept, max_samples))
        if correct_by is not None:
            if not self.ids:
                raise ConfigError("The classifier gets no image right. Check its weights and the class order.")
            logger.info(f"Kept {len(self.ids)} of {len(ids)} images, which the classifier gets right.")

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[Tensor, int, Tensor, int]:
        sample_id = self.ids[index]
        image, label = self._read(sample_id)
        if isinstance(self.seed, int):
            return image, label, torch.tensor(self._draw(self.seed, sample_id, label)), sample_id
        return (
            image,
            label,
            torch.tensor([self._draw(seed, sample_id, label) for seed in self.seed]),
            sample_id,
        )

    @property
    def targets(self) -> list[Any] | None:
        """The true labels, for splits and partitions."""
        return per_sample(Subset(self.dataset, self.ids), "targets")

    def _read(self, sample_id: int) -> tuple[Tensor, int]:
        image, label, *_ = self.dataset[sample_id]
        if not 0 <= int(label) < self.num_classes:
            raise ConfigError(f"Sample {sample_id} has the label {label}, but num_classes is {self.num_classes}.")
        return to_tensor(image), int(label)

    def _draw(self, seed: int, sample_id: int, label: int) -> list[int]:
        """Drawn from hashes, which no library's version can change. A larger k only adds to the list."""
        left = [index for index in range(self.num_classes) if index != label]
        return [left.pop(derive_seed("targets", seed, sample_id, rank) % len(left)) for rank in range(self.k)]

    def _correct(self, ids: list[int], classifier: Classifier, device: str) -> Iterator[int]:
        frozen = FrozenClassifier(classifier).to(device)
        for start in progress(range(0, len(ids), 64), desc="Classifying", unit="batch"):
            part = ids[start : start + 64]
            images, labels = stack_collate([self._read(sample_id) for sample_id in part])
            check_images(images)
            right = frozen.exact(images.to(device)).logits.argmax(1).cpu() == labels
            yield from (sample_id for sample_id, keep in zip(part, right, strict=True) if keep)
