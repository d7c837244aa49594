"""A run's data, whether it comes from our data modules, a third party's, or the module itself."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from filelock import FileLock
from lightning.fabric.utilities.data import sized_len
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch.utils.data import DataLoader, SequentialSampler

from mmtrain.console import logger
from mmtrain.data.fields import attribute, per_sample
from mmtrain.data.loader import build_function
from mmtrain.data.modules import DataModule, LoaderDataModule
from mmtrain.engine import ranks
from mmtrain.errors import DataError, at_key
from mmtrain.files import cache_root
from mmtrain.rng import derive_seed, run_seed, seeded


class RunData:
    """Lets the Runner look at the data before Lightning does, and makes both see the same."""

    def __init__(self, datamodule: LightningDataModule | None, module: LightningModule, trainer: Trainer) -> None:
        self.datamodule = datamodule
        self._module = module
        self._source: Any = module if datamodule is None else datamodule
        self._source.trainer = trainer
        self._several_ranks = trainer.world_size > 1
        self._key = "" if datamodule is None or isinstance(datamodule, LoaderDataModule) else "datamodule"
        self._ready: set[tuple[str | None, int]] = set()
        self._prepared = False
        if datamodule is not None:
            datamodule.setup = self._once(datamodule.setup)  # type: ignore[method-assign,assignment]

    def loader(self, stage: str) -> Any:
        """The loader of "train", "val", "test" or "predict", or None if there is no such data."""
        if not is_overridden(f"{stage}_dataloader", self._source):
            return None
        with at_key(self._key), seeded(run_seed(), "data"):
            self._prepare()
            self._source.setup({"train": "fit", "val": "fit"}.get(stage, stage))
            return getattr(self._source, f"{stage}_dataloader")()

    def has(self, stage: str) -> bool:
        return self.loader(stage) is not None

    def dataset(self, stage: str) -> Any:
        return getattr(self.loader(stage), "dataset", None)

    def replace_loader(self, stage: str, loader: Any) -> None:
        """Have Lightning take `loader` from the data module, so that its batch hooks still run."""
        setattr(self._source, f"{stage}_dataloader", lambda: loader)

    def train_settings(self) -> dict[str, Any]:
        """The settings of the training loader, for a federation's clients."""
        if isinstance(self.datamodule, DataModule):
            settings = {k: v for k, v in self.datamodule.settings("train").items() if v is not None}
            settings["collate_fn"] = build_function(settings.get("collate_fn")) or self.datamodule.default_collate
            return settings
        loader = self.loader("train")
        if not isinstance(loader, DataLoader):
            return {"collate_fn": type(self._module).default_collate}  # type: ignore[attr-defined]
        names = ("batch_size", "drop_last", "num_workers", "collate_fn")
        settings = {name: getattr(loader, name) for name in names if getattr(loader, name) is not None}
        return {**settings, "shuffle": not isinstance(loader.sampler, SequentialSampler)}

    def _prepare(self) -> None:
        if not self._prepared and is_overridden("prepare_data", self._source):
            # There is no process group yet, so the ranks take turns at the download.
            with FileLock(cache_root() / "prepare_data.lock") if self._several_ranks else nullcontext():
                self._source.prepare_data()
        self._prepared = True

    def _once(self, setup: Callable[..., None]) -> Callable[[str], None]:
        def seeded_setup(stage: str | None = None) -> None:
            name = getattr(stage, "value", stage)
            if (name, ranks.world_size()) not in self._ready:
                with seeded(run_seed(), "data"):
                    setup(stage=name)
                self._ready.add((name, ranks.world_size()))

        return seeded_setup


def describe(dataset: Any) -> dict[str, Any]:
    """A trainer's `data_info`."""
    found = {name: attribute(dataset, name) for name in ("target_names", "classes")}
    return {name: [str(item) for item in value] for name, value in found.items() if value is not None}


def require_same_labels(trained: list[str], other: list[str]) -> None:
    """Refuse a class that has two numbers, as happens when a folder of images lacks an earlier class."""
    numbers = {name: number for number, name in enumerate(trained)}
    for number, name in enumerate(other):
        if name in numbers and trained[number : number + 1] != [name]:
            raise DataError(
                f"The class {name!r} is label {numbers[name]} in the training data, but {number} in another data "
                "set, whose scores would be wrong. Give every data set the same classes=[...]."
            )


def fingerprint(dataset: Any) -> list[int | None]:
    """A data set's size and a hash of its targets and keys, as far as they are known without loading it."""
    known = json.dumps([per_sample(dataset, name) for name in ("targets", "sample_keys")], default=lambda _: None)
    return [sized_len(dataset), derive_seed(known)]


def report_leaks(train_sets: list[Any], others: dict[str, Any]) -> None:
    """Warn of samples that are in the training data and also in another part."""
    seen = {key for dataset in train_sets for key in per_sample(dataset, "sample_keys") or ()}
    for part, dataset in others.items():
        keys = per_sample(dataset, "sample_keys") or []
        if shared := [key for key in keys if key in seen]:
            examples = ", ".join(list(dict.fromkeys(map(str, shared)))[:3])
            logger.warning(
                f"{len(shared)} of the {len(keys)} {part} samples also occur in the training data, "
                f"which flatters the score: {examples}{', ...' if len(set(shared)) > 3 else ''}"
            )
