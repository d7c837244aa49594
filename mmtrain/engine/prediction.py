"""Prediction: reading `--input`, gathering the results in order, and writing them as a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from mmtrain.config import Config
from mmtrain.console import logger
from mmtrain.data.exact_loader import IndexedLoader
from mmtrain.data.fields import per_sample
from mmtrain.data.loader import build_loader
from mmtrain.data.prediction_input import PredictionInput
from mmtrain.data.tables import write_table
from mmtrain.engine import ranks
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.engine.setup import Setup
from mmtrain.errors import UserError
from mmtrain.registry import DATASETS
from mmtrain.rng import seeded

# Those without augmentation come first.
_DATASET_KEYS = (
    *("predict_dataloader.dataset", "test_dataloader.dataset", "val_dataloader.dataset"),
    *("datamodule.test_dataset", "datamodule.eval_dataset", "datamodule.dataset"),
    *("train_dataloader.dataset", "federation.clients"),
)


def predict(setup: Setup, input: Path | None, out: Path | None) -> Any:
    """Run the prediction of `Runner.predict`."""
    module, trainer, data = setup.module, setup.trainer, setup.data
    trainer.stop_request.stop_deferring()
    if input and out and out.resolve() == input.resolve():
        raise UserError(f"{out} is the input, which would be lost. Give another --out.")
    source = None
    if input:
        source, settings = read_input(setup.cfg, input)
        settings.setdefault("collate_fn", getattr(type(module), "default_collate", None))
        loader = build_loader(source.dataset, train=False, **settings)
    elif (loader := data.loader("predict")) is None and (loader := data.loader("test")) is None:
        raise UserError("There is nothing to predict on. Give --input, or predict_dataloader in the config.")

    writer = module.prediction_writer(out) if out and isinstance(module, BaseTrainer) else None
    gatherer = PredictionGatherer()
    setup.attach(writer or gatherer)
    data.replace_loader("predict", loader)
    if input and data.datamodule:
        data.datamodule.setup = data.datamodule.prepare_data = lambda stage=None: None  # type: ignore[method-assign,misc]
    with seeded(setup.seed, "predict", ranks.rank(), device=trainer.strategy.root_device):
        trainer.predict(module, datamodule=data.datamodule, return_predictions=False)
    if writer:
        return None

    predictions = gatherer.result()
    if out and trainer.is_global_zero:
        source = source or unnamed_input(getattr(loader, "dataset", None), len(predictions))
        write_predictions(out, source, predictions, module)
        missed = f" {len(source.problems)} rows have none: see the column 'reason'." if source.problems else ""
        logger.info(f"Wrote {len(predictions)} predictions to {out}.{missed}")
    return predictions


def read_input(cfg: Config, path: Path) -> tuple[PredictionInput, dict[str, Any]]:
    """New samples, read as the config's data set reads its own, and the settings of a loader for them."""
    if not path.exists():
        raise UserError(f"{path}: there is no such input file.")
    for outer, inner in (key.split(".") for key in _DATASET_KEYS):
        section = cfg.get(outer) or {}
        dataset = section.get(inner)
        while dataset:
            if isinstance(dataset, list | tuple):
                dataset = dataset[0]
            elif not isinstance(dataset, Mapping) or "type" not in dataset:
                break
            elif reader := getattr(DATASETS.resolve(dataset["type"]), "read_input", None):
                arguments = {key: value for key, value in dataset.items() if key not in ("type", "path")}
                settings = {key: section[key] for key in ("batch_size", "collate_fn") if key in section}
                return reader(path, **arguments), {"batch_size": 32, **settings}
            else:
                dataset = dataset.get("dataset") or dataset.get("datasets")
    raise UserError(
        f"{path}: the config's data set cannot read other files, as it has no read_input. "
        "Leave out --input and set predict_dataloader."
    )


def unnamed_input(dataset: Any, count: int) -> PredictionInput:
    """Rows for predictions on a config's own data: each sample's place, and its key if it has one."""
    keys = per_sample(dataset, "sample_keys") or []
    if len(keys) < count:
        return PredictionInput(dataset, ["index"], [[str(index)] for index in range(count)])
    return PredictionInput(dataset, ["index", "sample"], [[str(index), keys[index]] for index in range(count)])


class PredictionGatherer(Callback):
    """Collects what `predict_step` returns, sample by sample, from all ranks and in the data set's order."""

    def __init__(self) -> None:
        self.samples: list[Any] = []
        self._mine: list[tuple[tuple[int, int], Any]] = []

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        samples = _by_sample(move_data_to_device(outputs, "cpu"))
        loaders: Any = trainer.predict_dataloaders
        loader = loaders[dataloader_idx] if isinstance(loaders, list | tuple) else loaders
        places: Any = range(len(self._mine), len(self._mine) + len(samples))
        if isinstance(loader, IndexedLoader) and len(loader.batches[batch_idx]) == len(samples):
            places = loader.batches[batch_idx]
        self._mine += [((dataloader_idx, place), sample) for place, sample in zip(places, samples, strict=True)]

    def on_predict_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        everything = [pair for pairs in ranks.gather_objects(self._mine) for pair in pairs]
        self.samples = [sample for _, sample in sorted(everything, key=lambda pair: pair[0])]

    def result(self) -> Tensor | list[Any]:
        """One tensor `(samples, ...)` if the predictions can be stacked, else a list."""
        shapes = {sample.shape if isinstance(sample, Tensor) else None for sample in self.samples}
        return torch.stack(self.samples) if len(shapes) == 1 and None not in shapes else self.samples


def write_predictions(out: Path, source: PredictionInput, predictions: Any, module: LightningModule) -> None:
    """Write every row of `source` with its predictions, or with the reason why it has none."""
    columns = _columns(predictions, module)
    values = zip(*columns.values(), strict=True)
    names = [*columns, "reason"]
    rows = [
        [*row, *[None] * len(columns), source.problems[index]]
        if index in source.problems
        else [*row, *next(values), ""]
        for index, row in enumerate(source.rows)
    ]
    kept = [f"{name} (input)" if name in names else name for name in source.columns]
    try:
        write_table(out, [*kept, *names], rows)
    except OSError as error:
        raise UserError(f"{out} could not be written ({error}). Give another --out.") from error


def _columns(predictions: Any, module: LightningModule) -> dict[str, list[Any]]:
    if len(predictions) == 0:
        return {name: [] for name in getattr(module, "data_info", {}).get("target_names", ["prediction"])}
    if isinstance(predictions, Tensor):
        if predictions.dtype in (torch.bfloat16, torch.float16):
            predictions = predictions.float()
        if isinstance(module, BaseTrainer):
            return module.prediction_columns(predictions)
        return _spread("prediction", list(predictions))
    records = [sample.to_dict() if hasattr(sample, "to_dict") else sample for sample in predictions]
    if not isinstance(records[0], Mapping):
        return _spread("prediction", records)
    columns = (_spread(str(name), [record[name] for record in records]) for name in records[0])
    return {name: column for spread in columns for name, column in spread.items()}


def _spread(name: str, cells: list[Any]) -> dict[str, list[Any]]:
    """One column, or `name_0`, `name_1`, ... if each cell is a tensor of the same several numbers."""
    if not isinstance(cells[0], Tensor) or len({cell.numel() for cell in cells}) > 1:
        return {name: cells}
    columns = torch.stack([cell.flatten() for cell in cells]).T.tolist()
    return {name if len(columns) == 1 else f"{name}_{index}": column for index, column in enumerate(columns)}


def _by_sample(outputs: Any) -> list[Any]:
    if isinstance(outputs, tuple):
        outputs = {f"prediction_{index}": field for index, field in enumerate(outputs)}
    if isinstance(outputs, Mapping):
        return [dict(zip(outputs, fields, strict=True)) for fields in zip(*outputs.values(), strict=True)]
    return [] if outputs is None else list(outputs)
