custom_imports = dict(imports=["tests.toy"])
model = dict(type="ToyNet", dropout=0.2, norm=True)
trainer = dict(type="FLITTrainer", loss=dict(type="MSELoss"), normalize_targets=True)
train_dataloader = dict(dataset=dict(type="ToyData", jitter=0.1), batch_size=4)
val_dataloader = dict(dataset=dict(type="ToyData", size=7, seed=1), batch_size=3)
test_dataloader = dict(dataset=dict(type="ToyData", size=9, seed=2), batch_size=4)
val_evaluator = [dict(type="RMSE")]
test_evaluator = [dict(type="RMSE")]
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05))
train_cfg = dict(max_epochs=4)
randomness = dict(seed=0)
lightning = dict(accelerator="cpu")
work_dir = "federated"
param_scheduler = [dict(type="CosineAnnealingLR")]
default_hooks = dict(logger=dict(interval=4), checkpoint=dict(interval=-1))
custom_hooks = [dict(type="EMAHook", momentum=0.1), dict(type="SignalAt")]
federation = dict(
    partition=dict(type="IIDPartition", num_clients=2),
    local_steps=2,
    aggregator=dict(type="FedAvgM"),
)
