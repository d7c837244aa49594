"""How the server and a site each read the one config."""

from collections.abc import Mapping
from typing import Any

from mmtrain.arguments import arguments_of
from mmtrain.config import Config, check_config, translate
from mmtrain.console import logger
from mmtrain.data.modules import SplitDataModule
from mmtrain.engine.build import build_engine, scope_of
from mmtrain.engine.setup import Setup, choose_seed
from mmtrain.errors import ConfigError, Mistake
from mmtrain.federation import Federation
from mmtrain.federation.roster import partitioned_clients
from mmtrain.registry import DATAMODULES, DATASETS

_TRAINING_SET = ("datamodule.dataset.", "datamodule.eval_dataset.", "train_dataloader.dataset.")
_PATH_ARGUMENTS = ("path", "root", "data_root")


def count_sites(cfg: Config) -> int:
    """How many clients a checked config has. The data is read only if the partition does not say."""
    cfg = translate(cfg)
    federation = Federation(**cfg.federation)
    if federation.clients is not None:
        return len(federation.clients)
    if count := getattr(federation.partition, "num_clients", None):
        return count
    if lacks_training_set(cfg):
        message = "Its number of clients depends on a file that is not here. List them as clients=[...]."
        raise ConfigError(*cfg.locate([Mistake(message, "federation.partition")]))
    with scope_of(cfg):
        setup = Setup(cfg, build_engine(on_one_device(cfg), training=True), choose_seed(cfg), ())
        return len(partitioned_clients(federation.partition, setup.data.dataset("train"))[0])


def lacks_training_set(cfg: Config) -> bool:
    """Whether a file of the pooled training set is missing on this machine."""
    missing = set(check_config(cfg)) - set(check_config(cfg, files=False))
    return any(mistake.key.startswith(_TRAINING_SET) for mistake in missing)


def on_one_device(cfg: Config) -> Config:
    """Flower starts one process. Of a list of devices, it gets the first."""
    layer = cfg.layer()
    lightning = layer.values.get("lightning") or {}
    for key in ("strategy", "num_nodes", "sync_batchnorm"):
        lightning.pop(key, None)
    if "devices" in lightning:
        devices = lightning["devices"]
        lightning["devices"] = list(devices[:1]) if isinstance(devices, list | tuple) else 1
    return cfg.changed(layer)


def for_server(cfg: Config, sites: int) -> Config:
    """The config as it is if the pooled data is here, and else one in which every site has its own."""
    cfg = on_one_device(cfg)
    if not lacks_training_set(cfg):
        return cfg
    layer = cfg.layer()
    values, federation = layer.values, layer.values["federation"]
    if federation.get("clients") is None:
        federation.update(partition=None, clients=[training_set(cfg)] * sites)
    news = "The config's training set is not on this machine, so each site uses its own."
    if values.get("datamodule"):
        data = DATAMODULES.build(values["datamodule"])
        if not isinstance(data, SplitDataModule):
            return cfg  # whose check names the missing file
        if test_dataset := values["datamodule"].get("test_dataset"):
            values["test_dataloader"] = {"dataset": test_dataset, **data.settings("test")}
        values.update(datamodule=None, train_dataloader=data.settings("train"))
        if "holdout" not in federation and (share := data.split.fractions[1]):
            federation["holdout"] = share
            news += f" It holds out the split's validation share, {share:g}."
    else:
        del values["train_dataloader"]["dataset"]
    logger.info(news)
    return cfg.changed(layer)


def training_set(cfg: Config) -> Mapping[str, Any]:
    """The config of the data set that the partition deals out."""
    dataset = (cfg.get("datamodule") or cfg.get("train_dataloader") or {}).get("dataset")
    if not isinstance(dataset, Mapping):
        raise ConfigError(Mistake("List the sites' data sets as clients=[...].", "federation"))
    return dataset


def reading(dataset: Mapping[str, Any], path: str) -> dict[str, Any]:
    """The config of a data set, with `path` in place of its file or folder."""
    parameters = arguments_of(DATASETS.resolve(dataset.get("type"))).parameters
    if name := next((name for name in _PATH_ARGUMENTS if name in parameters), None):
        return {**dataset, name: path}
    if isinstance(dataset.get("dataset"), Mapping):
        return {**dataset, "dataset": reading(dataset["dataset"], path)}
    message = f"{dataset['type']} takes no path. Set its arguments through `options` in the node config."
    raise ConfigError(Mistake(message, "data"))
