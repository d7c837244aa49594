# One or more yes-or-no tasks, with gaps.
trainer = dict(type="SupervisedTrainer", loss=dict(type="BCEWithLogitsLoss"))
datamodule = dict(
    type="SplitDataModule",
    split=dict(type="RandomSplit", fractions=(0.8, 0.1, 0.1), seed=0),
    batch_size=32,
    eval_batch_size=128,
)
val_evaluator = test_evaluator = [dict(type="ROCAUC")]
default_hooks = dict(
    checkpoint=dict(type="CheckpointHook", save_best="roc_auc", rule="greater", max_keep_ckpts=1),
)
