# Ten clients that each hold mostly a few kinds of clothes. Five of them train in a round.
_base_ = "../vision/fashion_mnist.py"

trainer = dict(type="FLITTrainer")
federation = dict(
    partition=dict(type="DirichletPartition", num_clients=10, alpha=0.5),
    clients_per_round=5,
    local_steps=20,
)
datamodule = dict(batch_size=64)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
train_cfg = dict(max_epochs=20, val_interval=2)
default_hooks = dict(logger=dict(interval=1))
