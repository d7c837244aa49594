# Trains a network that makes the Fashion-MNIST classifier rank any two classes first, in one pass.
#
#     mmtrain train configs/vision/fashion_mnist.py
#     mmtrain train configs/attack/generator_fashion_mnist.py

model = dict(
    type="PerturbationGenerator",
    classifier=dict(type="TrainedModel", checkpoint="work_dirs/fashion_mnist/latest/checkpoints/best.ckpt"),
    num_classes=10,
    k=2,
    in_channels=1,
    epsilon=0.3,
)
trainer = dict(type="AttackTrainer", loss=dict(type="DistillationLoss", step=2.5))

datamodule = dict(
    type="SplitDataModule",
    dataset=dict(type="AttackDataset", dataset=dict(type="FashionMNIST", train=True), k=2),
    split=dict(type="RandomSplit", fractions=(0.95, 0.05), seed=0),
    test_dataset=dict(type="AttackDataset", dataset=dict(type="FashionMNIST", train=False), k=2),
    batch_size=64,
)
val_evaluator = test_evaluator = [dict(type="AttackMetrics")]

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-3, fused=True))
param_scheduler = [dict(type="OneCycleLR", eta_max=2e-3, pct_start=0.1, by_epoch=False)]
train_cfg = dict(max_epochs=2, val_interval=1)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", save_best="asr", rule="greater"),
)
randomness = dict(seed=0)
