"""The data of a generator: images or latents to train on, and noise to sample from."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader

from mmtrain.data.collate import stack_collate
from mmtrain.data.loader import build_loader
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.files import ExistingPath
from mmtrain.limits import require_count
from mmtrain.plugins.generative.buckets import BucketBatchSampler, VARTransformEngine
from mmtrain.plugins.generative.checks import require_shape, whole_numbers
from mmtrain.plugins.generative.evaluation_data import ReferenceImages, evaluation_loader
from mmtrain.plugins.generative.latent_cache import MissingLatents
from mmtrain.plugins.generative.noise import SEED_LIMIT, RandomNDataset
from mmtrain.plugins.generative.pixels import StackedItems
from mmtrain.plugins.generative.sample_files import SampleFolder
from mmtrain.plugins.generative.training_data import (
    NO_LATENT_BUCKETS,
    build_training_set,
    check_labels,
    first_item,
    size_and_kind,
)
from mmtrain.registry import DATAMODULES, TRANSFORMS
from mmtrain.rng import run_seed


@DATAMODULES.register_module()
class GenerativeDataModule(LightningDataModule):
    """Trains on `(image in [0, 1], image in [−1, 1] or latent, label)`, and evaluates on `RandomNDataset`.

    The arguments are DDT's, and docs/generation.md describes each. `eval_*` serves validation and testing.
    """

    def __init__(
        self,
        train_dataset: str | Mapping[str, Any] | None = None,
        train_root: str | Path | None = None,
        train_image_size: int | None = None,
        train_batch_size: int = 64,
        train_num_workers: int = 0,
        train_prefetch_factor: int = 2,
        eval_batch_size: int = 32,
        eval_num_workers: int = 0,
        eval_max_num_instances: int = 50_000,
        pred_batch_size: int = 32,
        pred_num_workers: int = 0,
        pred_max_num_instances: int = 50_000,
        pred_seeds: Sequence[int] | str | int | None = None,
        pred_selected_classes: Sequence[int] | str | int | None = None,
        num_classes: int = 1000,
        latent_shape: Sequence[int] | None = None,
        var_transform_engine: Annotated[Mapping[str, Any], TRANSFORMS] | VARTransformEngine | None = None,
        batch_transform: Annotated[Mapping[str, Any], TRANSFORMS] | Callable[[Any], Any] | None = None,
        test_nature_root: ExistingPath | None = None,
        test_gen_root: str | Path | None = None,
    ) -> None:
        super().__init__()
        self.train_cfg = {"type": train_dataset} if isinstance(train_dataset, str) else train_dataset
        if train_root is not None and train_dataset is None:
            raise ConfigError(Mistake("Say how to read train_root, such as 'pix_imagenet64'.", "train_dataset"))
        self.train_root = train_root
        self.train_batch_size = require_count("train_batch_size", train_batch_size)
        self.train_num_workers = require_count("train_num_workers", train_num_workers, least=0)
        self.train_prefetch_factor = require_count("train_prefetch_factor", train_prefetch_factor)
        self.eval_batch_size = require_count("eval_batch_size", eval_batch_size)
        self.eval_num_workers = require_count("eval_num_workers", eval_num_workers, least=0)
        self.eval_max_num_instances = require_count("eval_max_num_instances", eval_max_num_instances)
        self.pred_batch_size = require_count("pred_batch_size", pred_batch_size)
        self.pred_num_workers = require_count("pred_num_workers", pred_num_workers, least=0)
        self.pred_max_num_instances = require_count("pred_max_num_instances", pred_max_num_instances)
        self.num_classes = require_count("num_classes", num_classes)
        self.pred_seeds = whole_numbers("pred_seeds", pred_seeds, SEED_LIMIT)
        self.pred_selected_classes = whole_numbers("pred_selected_classes", pred_selected_classes, num_classes)
        self.test_nature_root, self.test_gen_root = test_nature_root, test_gen_root
        self.default_test_evaluator = [{"type": "FrechetDistance"}] if test_nature_root else None

        self.image_size, self.latent = size_and_kind(self.train_cfg, train_image_size)
        if latent_shape is None and self.image_size is not None:
            side = self.image_size
            latent_shape = (4, side // 8, side // 8) if self.latent else (3, side, side)
        if latent_shape is None:
            raise ConfigError(Mistake("Give the shape of a sample, such as (1, 28, 28).", "latent_shape"))
        self.latent_shape = require_shape("latent_shape", latent_shape)

        if var_transform_engine is not None and self.latent:
            raise ConfigError(NO_LATENT_BUCKETS)
        base = {} if self.image_size is None else {"base_image_size": self.image_size}
        self.buckets = _built("var_transform_engine", var_transform_engine, base)
        self.batch_transform = _built("batch_transform", batch_transform, {})
        self.train_set: Any = None
        self._references: list[ReferenceImages] = []
        self.vae_name: str | None = None  # the trainer fills it in

    def setup(self, stage: str | None = None) -> None:
        """Training data is opened for `fit` alone, so a checkpoint predicts without it."""
        if stage not in ("fit", None) or self.train_cfg is None or self.train_set is not None:
            return
        try:
            dataset = build_training_set(self.train_cfg, self.train_root, self.image_size, self.buckets)
        except MissingLatents as error:
            error.vae = self.vae_name
            raise
        check_labels(dataset, self.num_classes)
        shape = tuple(first_item(dataset)[1].shape)
        # Buckets and transforms may train on other sizes than that of the samples.
        compared = 1 if self.buckets else 0 if self.batch_transform else 3
        if shape[:compared] != self.latent_shape[:compared]:
            message = f"Samples would have the shape {self.latent_shape}, but train_dataset gives {shape}."
            raise ConfigError(Mistake(message, "latent_shape"))
        self.train_set = dataset

    def train_dataloader(self) -> DataLoader | None:
        self.setup("fit")
        if self.train_set is None:
            return None
        batches = BucketBatchSampler(self.train_set.buckets, self.train_batch_size) if self.buckets else None
        return build_loader(
            self.train_set,
            train=True,
            batch_size=self.train_batch_size,
            batch_sampler=batches,
            collate_fn=partial(_collate, self.batch_transform),
            num_workers=self.train_num_workers,
            prefetch_factor=self.train_prefetch_factor,
            persistent_workers=True,
        )

    def val_dataloader(self) -> DataLoader:
        return evaluation_loader([self._evaluation_noise()], self.eval_batch_size, self.eval_num_workers)

    def test_dataloader(self) -> DataLoader | None:
        """The real images come first, so that a damaged one is found before the slow sampling."""
        if not self.test_nature_root and not self.test_gen_root:
            return None
        self.test_folder()  # one that cannot take the samples is refused now, not after training
        if self.test_nature_root and not self._references:
            skip_damaged = (self.train_cfg or {}).get("skip_damaged", False)
            self._references = [ReferenceImages(self.test_nature_root, self._sample_shape(), bool(skip_damaged))]
        parts = [*self._references, self._evaluation_noise()]
        return evaluation_loader(parts, self.eval_batch_size, self.eval_num_workers)

    def test_folder(self) -> SampleFolder | None:
        """Where testing stores its samples."""
        return SampleFolder(self.test_gen_root, self._evaluation_noise()) if self.test_gen_root else None

    def predict_dataloader(self) -> DataLoader:
        noise = RandomNDataset(
            self.latent_shape,
            self.num_classes,
            self.pred_max_num_instances,
            self.pred_seeds,
            self.pred_selected_classes,
            seed=run_seed(),
        )
        return evaluation_loader([noise], self.pred_batch_size, self.pred_num_workers)

    def _evaluation_noise(self) -> RandomNDataset:
        return RandomNDataset(self.latent_shape, self.num_classes, self.eval_max_num_instances, seed=run_seed())

    def _sample_shape(self) -> tuple[int, int, int]:
        """The shape of a sample as an image, which for latents is after decoding."""
        if not self.latent and self.latent_shape[0] in (1, 3):
            return self.latent_shape
        if self.image_size is None:
            raise ConfigError(Mistake("Give the size to crop test_nature_root's images to.", "train_image_size"))
        return 3, self.image_size, self.image_size


def _built(key: str, value: Any, default_args: Mapping[str, Any]) -> Any:
    if value is None or callable(value) or isinstance(value, VARTransformEngine):
        return value
    with at_key(key):
        return TRANSFORMS.build(value, default_args)


def _collate(transform: Callable[[Any], Any] | None, samples: list[Any]) -> Any:
    batch = samples.batch if isinstance(samples, StackedItems) else stack_collate(samples)
    return batch if transform is None else transform(batch)
