# What every method shares: 30 rounds of 4 clients and 15 steps, so 1,800 steps in all.
_base_ = "../../_base_/mpnn.py"

federation = dict(partition=dict(type="ScaffoldPartition", num_clients=4, alpha=0.1), local_steps=15)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
train_cfg = dict(max_epochs=30, val_interval=1)
