# Ordinary training on all the data, with the steps and the validations of a federation.
_base_ = "rounds.py"

federation = None
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False),
]
train_cfg = dict(_delete_=True, by_epoch=False, max_iters=1800, val_interval=60)
