"""Metrics that leave out missing (NaN) targets. Those of torchmetrics are registered too, by their names."""

import inspect

import torchmetrics

from mmtrain.metrics.accuracy import Accuracy
from mmtrain.metrics.regression import MAE, R2, RMSE
from mmtrain.metrics.roc_auc import ROCAUC
from mmtrain.registry import METRICS

__all__ = ["MAE", "R2", "RMSE", "ROCAUC", "Accuracy"]

for _package in (torchmetrics.classification, torchmetrics.regression, torchmetrics.aggregation):
    for _name, _metric in vars(_package).items():
        is_metric = inspect.isclass(_metric) and issubclass(_metric, torchmetrics.Metric)
        if is_metric and not inspect.isabstract(_metric) and _name not in METRICS.module_dict:
            METRICS.register_module(_name, module=_metric)
