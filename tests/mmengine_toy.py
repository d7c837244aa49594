"""A small project written for mmengine, which knows nothing of mmtrain."""

import torch
from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub
from mmengine.model import BaseDataPreprocessor, BaseModel
from mmengine.registry import DATASETS, METRICS, MODELS
from mmengine.structures import BaseDataElement
from torch import nn

CONFIG = """
custom_imports = dict(imports=["tests.mmengine_toy"])
data_preprocessor = dict(type="Halving")
model = dict(type="TheirNet", init_cfg=dict(type="Xavier", layer="Linear"))
train_dataloader = dict(
    batch_size=4, dataset=dict(type="TheirData", size=22), sampler=dict(type="DefaultSampler", shuffle=True)
)
val_dataloader = test_dataloader = dict(
    batch_size=3, dataset=dict(type="TheirData", size=7), sampler=dict(type="DefaultSampler", shuffle=False)
)
val_evaluator = dict(type="TheirMetric")
test_evaluator = dict(type="Evaluator", metrics=[dict(type="TheirMetric")])
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=0.1, momentum=0.9, weight_decay=0.01),
    paramwise_cfg=dict(norm_decay_mult=0.0, custom_keys={"head": dict(lr_mult=0.5)}),
    clip_grad=dict(max_norm=1.0),
    accumulative_counts=2,
)
param_scheduler = [dict(type="LinearLR", by_epoch=False, end=4), dict(type="CosineAnnealingLR")]
auto_scale_lr = dict(enable=True, base_batch_size=8)
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=3)
val_cfg = dict(type="ValLoop")
test_cfg = dict()
default_hooks = dict(
    timer=dict(type="IterTimerHook"),
    logger=dict(type="LoggerHook", interval=100, log_metric_by_epoch=True),
    param_scheduler=dict(type="ParamSchedulerHook"),
    checkpoint=dict(type="CheckpointHook", interval=1, save_last=True),
    sampler_seed=dict(type="DistSamplerSeedHook"),
)
custom_hooks = [dict(type="SyncBuffersHook"), dict(type="EMAHook", momentum=0.2)]
env_cfg = dict(cudnn_benchmark=False, dist_cfg=dict(backend="gloo"))
visualizer = dict(type="Visualizer", vis_backends=[dict(type="LocalVisBackend")])
randomness = dict(seed=3)
launcher = "none"
log_level = "ERROR"
lightning = dict(accelerator="cpu")
"""


@DATASETS.register_module()
class TheirData:
    metainfo = dict(classes=("a", "b", "c"))  # noqa: RUF012

    def __init__(self, size):
        self.inputs = torch.randn(size, 4, generator=torch.Generator().manual_seed(size))

    def __len__(self):
        return len(self.inputs)

    def __getitem__(self, index):
        label = self.inputs[index, :3].argmax()
        return dict(inputs=self.inputs[index], data_samples=BaseDataElement(gt_label=label, index=index))


@MODELS.register_module()
class Halving(BaseDataPreprocessor):
    def __init__(self, factor=0.5):
        super().__init__()
        self.factor = factor

    def forward(self, data, training=False):
        data = self.cast_data(data)
        return {**data, "inputs": torch.stack(data["inputs"]) * self.factor + 0.1 * training}


@MODELS.register_module()
class TheirNet(BaseModel):
    def __init__(self, **kwargs):
        # As mmpretrain's classifier does, it edits the config that it is given.
        kwargs.get("data_preprocessor", {}).setdefault("factor", 0.5)
        super().__init__(**kwargs)
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh())
        self.head = nn.Linear(8, 3)

    def forward(self, inputs, data_samples=None, mode="tensor"):
        logits = self.head(self.body(inputs))
        if mode == "predict":
            for sample, score in zip(data_samples, logits.softmax(1), strict=True):
                sample.pred_score = score
            return data_samples
        labels = torch.stack([sample.gt_label for sample in data_samples])
        hub = MessageHub.get_current_instance()
        progress = hub.get_info("iter") / hub.get_info("max_iters")
        return dict(
            loss_class=nn.functional.cross_entropy(logits, labels, reduction="none"),
            loss_size=[progress * logits.square(), 0.01 * logits.abs()],
            hits=(logits.argmax(1) == labels).float(),
        )


@MODELS.register_module()
class OwnStep(TheirNet):
    def train_step(self, data, optim_wrapper):
        raise NotImplementedError


@METRICS.register_module()
class TheirMetric(BaseMetric):
    default_prefix = "their"

    def process(self, data_batch, data_samples):
        self.results += [float(sample["pred_score"][sample["gt_label"]]) for sample in data_samples]

    def compute_metrics(self, results):
        ordered = sum(place * result for place, result in enumerate(results))
        return dict(ordered=ordered, count=len(results), classes=len(self.dataset_meta["classes"]))
