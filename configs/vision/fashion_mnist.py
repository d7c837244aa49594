# A small CNN on Fashion-MNIST.
#
#     mmtrain train configs/vision/fashion_mnist.py

model = dict(type="SmallCNN", num_classes=10)
trainer = dict(type="SupervisedTrainer", loss=dict(type="CrossEntropyLoss"))

datamodule = dict(
    type="SplitDataModule",
    dataset=dict(type="FashionMNIST", train=True),
    split=dict(type="RandomSplit", fractions=(0.95, 0.05), seed=0),
    test_dataset=dict(type="FashionMNIST", train=False),
    batch_size=128,
)
val_evaluator = test_evaluator = [dict(type="Accuracy")]

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=5e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type="OneCycleLR", eta_max=5e-3, pct_start=0.15, by_epoch=False)]
train_cfg = dict(max_epochs=2, val_interval=1)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    checkpoint=dict(type="CheckpointHook", save_best="accuracy", rule="greater"),
)
randomness = dict(seed=0)
