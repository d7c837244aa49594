trainer = dict(type="SupervisedTrainer", loss=dict(type="MSELoss"), normalize_targets=True)
datamodule = dict(
    type="SplitDataModule",
    split=dict(type="RandomSplit", fractions=(0.8, 0.1, 0.1), seed=0),
    batch_size=32,
    eval_batch_size=128,
)
val_evaluator = test_evaluator = [dict(type="RMSE"), dict(type="MAE"), dict(type="R2")]
default_hooks = dict(checkpoint=dict(type="CheckpointHook", save_best="rmse", rule="less", max_keep_ckpts=1))
