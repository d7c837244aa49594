"""From the data module's `train_dataset`, `train_root` and `train_image_size` to a checked data set."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from mmtrain.arguments import arguments_of
from mmtrain.console import logger
from mmtrain.data.fields import attribute, per_sample
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.limits import require_count
from mmtrain.plugins.generative.adapter import AdaptedImages
from mmtrain.plugins.generative.buckets import BucketedImages, VARTransformEngine
from mmtrain.plugins.generative.folders import FACTORIES, LatentFolder
from mmtrain.registry import DATASETS
from mmtrain.rng import seeded

NO_LATENT_BUCKETS = Mistake(
    "Buckets need uncropped pixels, and this train_dataset gives latents or finished crops. "
    "Use a pixel data set, such as pix_imagenet256.",
    "var_transform_engine",
)


def size_and_kind(cfg: Mapping[str, Any] | None, size: int | None) -> tuple[int | None, bool]:
    """The side of the training images if it is known, and whether they are latents. No file is opened."""
    size = None if size is None else require_count("train_image_size", size)
    if cfg is None:
        return size, False
    with at_key("train_dataset"):
        kind = DATASETS.resolve(cfg.get("type"))
    own, latent = FACTORIES.get(getattr(kind, "__name__", "")) or (cfg.get("image_size"), kind is LatentFolder)
    if size is not None and own not in (None, size):
        raise _size_clash(size, own)
    return size or own, latent


def _size_clash(size: int, own: object) -> ConfigError:
    message = f"It is {size}, but train_dataset has the size {own}. Remove it, or change train_dataset."
    return ConfigError(Mistake(message, "train_image_size"))


def build_training_set(
    cfg: Mapping[str, Any], root: str | Path | None, size: int | None, buckets: VARTransformEngine | None
) -> Any:
    """A data set of items `(image in [0, 1], what the model trains on, label)`."""
    takes = arguments_of(DATASETS.resolve(cfg["type"])).parameters
    if root is not None and ("root" in cfg or "root" not in takes):
        reason = "has a root of its own" if "root" in cfg else "takes no root"
        raise ConfigError(Mistake(f"train_dataset {reason}. Remove train_root.", "train_root"))
    needs_root = "root" in takes and takes["root"].default is takes["root"].empty
    if needs_root and root is None and "root" not in cfg:
        raise ConfigError(Mistake("Name the folder of training images.", "train_root"))
    # Nothing built in looks at the image beside a latent, and decoding it is most of the cost of a read.
    offered = {"root": root, "image_size": size, "load_images": False}
    with at_key("train_dataset"):
        dataset = DATASETS.build(cfg, {k: v for k, v in offered.items() if k in takes and v is not None})

    image, *rest = first_item(dataset)
    if len(rest) == 1:
        dataset = AdaptedImages(dataset, size)
    elif size is not None and isinstance(image, Tensor) and image.shape[-2:] != (size, size):
        raise _size_clash(size, tuple(image.shape[-2:]))
    if buckets is None:
        return dataset
    if not hasattr(dataset, "uncropped"):
        raise ConfigError(NO_LATENT_BUCKETS)
    return BucketedImages(dataset, buckets)


def first_item(dataset: Any) -> tuple[Any, ...]:
    if len(dataset) == 0:
        raise ConfigError(Mistake("The data set is empty.", "train_dataset"))
    with seeded("first item"):
        item = dataset[0]
    fields = tuple(item) if isinstance(item, tuple | list) else ()
    if len(fields) != 2 and not (len(fields) == 3 and isinstance(fields[1], Tensor)):
        message = "Its items must be (image, label), or (image, what the model trains on, label)."
        raise ConfigError(Mistake(message, "train_dataset"))
    return fields


def check_labels(dataset: Any, num_classes: int) -> None:
    """Refuse labels that no sample would be drawn for, and warn of classes that would not be trained."""
    labels = set(per_sample(dataset, "targets") or range(len(attribute(dataset, "classes") or ())))
    if not labels:
        return
    if min(labels) < 0 or max(labels) >= num_classes:
        message = f"It is {num_classes}, but the labels of train_dataset run from {min(labels)} to {max(labels)}."
        raise ConfigError(Mistake(message, "num_classes"))
    if len(labels) < num_classes:
        logger.warning(
            f"num_classes is {num_classes}, but train_dataset has images of {len(labels)} classes. "
            "Samples of the others will mean nothing."
        )
