model = dict(type="MLP", num_inputs=1, num_outputs=1, hidden=(32, 32))
trainer = dict(type="SmoothTrainer", loss=dict(type="LogCoshLoss"))
datamodule = dict(type="SplitDataModule", dataset=dict(type="sine_wave"), batch_size=32)
val_evaluator = test_evaluator = [dict(type="RMSE")]
optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-2))
param_scheduler = [dict(type="CosineAnnealingLR")]
train_cfg = dict(max_epochs=20)
custom_hooks = [dict(type="WeightNormHook")]
randomness = dict(seed=0)
