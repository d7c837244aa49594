"""Data modules: the config's `*_dataloader` keys, or one data set and a split."""

from collections.abc import Callable, Mapping
from typing import Any

from lightning.pytorch import LightningDataModule
from torch.utils.data import DataLoader, Subset

from mmtrain.data.datasets import build_dataset
from mmtrain.data.loader import build_loader
from mmtrain.errors import ConfigError, Mistake, at_key
from mmtrain.registry import DATAMODULES, SPLITS

STAGES = ("train", "val", "test", "predict")


class DataModule(LightningDataModule):
    """Makes each stage's loader from `dataset(stage)` and `settings(stage)`. A stage with no data gets None."""

    default_collate: Callable[[list[Any]], Any] | None = None

    def dataset(self, stage: str) -> Any:
        raise NotImplementedError

    def settings(self, stage: str) -> dict[str, Any]:
        """Arguments of `build_loader`."""
        raise NotImplementedError

    def loader(self, stage: str) -> DataLoader | None:
        dataset = self.dataset(stage)
        if dataset is None:
            return None
        return build_loader(
            dataset, train=stage == "train", **{"collate_fn": self.default_collate, **self.settings(stage)}
        )

    def train_dataloader(self) -> DataLoader | None:
        return self.loader("train")

    def val_dataloader(self) -> DataLoader | None:
        return self.loader("val")

    def test_dataloader(self) -> DataLoader | None:
        return self.loader("test")

    def predict_dataloader(self) -> DataLoader | None:
        return self.loader("predict")


@DATAMODULES.register_module()
class LoaderDataModule(DataModule):
    """What the config's `*_dataloader` keys stand for. Each is a `dataset` and the settings of its loader."""

    def __init__(
        self,
        train_dataloader: Mapping[str, Any] | None = None,
        val_dataloader: Mapping[str, Any] | None = None,
        test_dataloader: Mapping[str, Any] | None = None,
        predict_dataloader: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        loaders = (train_dataloader, val_dataloader, test_dataloader, predict_dataloader)
        self._configs = {stage: dict(cfg or {}) for stage, cfg in zip(STAGES, loaders, strict=True)}
        self._datasets: dict[str, Any] = {}

    def dataset(self, stage: str) -> Any:
        if stage not in self._datasets:
            with at_key(f"{stage}_dataloader.dataset"):
                self._datasets[stage] = build_dataset(self._configs[stage].get("dataset"))
        return self._datasets[stage]

    def settings(self, stage: str) -> dict[str, Any]:
        return {key: value for key, value in self._configs[stage].items() if key != "dataset"}

    def loader(self, stage: str) -> DataLoader | None:
        self.dataset(stage)
        with at_key(f"{stage}_dataloader"):
            return super().loader(stage)


@DATAMODULES.register_module()
class SplitDataModule(DataModule):
    """One data set, cut into training, validation and test parts. Prediction runs on the test part.

    Args:
        dataset: A config from DATASETS.
        split: A config from SPLITS. The default is a random 80/10/10.
        batch_size: Samples in a batch, on each rank.
        eval_dataset: The same samples in the same order, for the validation and test parts. Use it to
            leave out the augmentation that `dataset` has.
        test_dataset: A separate test set, for data that comes with one. The split then has two fractions.
        eval_batch_size: For validation, test and prediction. The default is `batch_size`.
        drop_last: Leave out a training epoch's last batch if it is short.
        num_workers, pin_memory, persistent_workers, prefetch_factor, collate_fn: As for `DataLoader`.
    """

    def __init__(
        self,
        dataset: Any,
        split: Mapping[str, Any] | None = None,
        batch_size: int = 32,
        eval_dataset: Any = None,
        test_dataset: Any = None,
        eval_batch_size: int | None = None,
        drop_last: bool = False,
        num_workers: int = 0,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        collate_fn: Any = None,
    ) -> None:
        super().__init__()
        default_fractions = (0.8, 0.1, 0.1) if test_dataset is None else (0.9, 0.1)
        with at_key("split"):
            self.split = SPLITS.build(split or dict(type="RandomSplit", fractions=default_fractions))
        self._dataset, self._eval_dataset, self._test_dataset = dataset, eval_dataset, test_dataset
        self._parts: dict[str, Any] = {}
        self._train = dict(batch_size=batch_size, drop_last=drop_last)
        self._eval = dict(batch_size=eval_batch_size or batch_size)
        self._shared: dict[str, Any] = dict(
            num_workers=num_workers,
            pin_memory=pin_memory,
            persistent_workers=persistent_workers,
            prefetch_factor=prefetch_factor,
            **({"collate_fn": collate_fn} if collate_fn else {}),
        )

    def setup(self, stage: str | None = None) -> None:
        self._split()

    def _split(self) -> None:
        if self._parts:
            return
        with at_key("dataset"):
            whole = build_dataset(self._dataset)
        with at_key("eval_dataset"):
            plain = whole if self._eval_dataset is None else build_dataset(self._eval_dataset)
            if len(plain) != len(whole):
                raise ConfigError(f"It has {len(plain)} samples and dataset has {len(whole)}. They must be the same.")
        with at_key("split"):
            parts = zip((whole, plain, plain), self.split(whole), strict=True)
            train, val, test = (Subset(source, part) if len(part) else None for source, part in parts)
        if self._test_dataset is not None:
            if test is not None:
                message = "With a test_dataset, the split's test part would go unused. Give two fractions."
                raise ConfigError(Mistake(message, "split.fractions"))
            with at_key("test_dataset"):
                test = build_dataset(self._test_dataset)
        self._parts = {"train": train, "val": val, "test": test, "predict": test}

    def dataset(self, stage: str) -> Any:
        self._split()
        return self._parts[stage]

    def settings(self, stage: str) -> dict[str, Any]:
        return {**self._shared, **(self._train if stage == "train" else self._eval)}
