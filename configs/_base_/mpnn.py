# The network and how it trains, for every set of molecules.
model = dict(type="MPNN", num_outputs=1, readout_layers=1)

optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3, fused=True), clip_grad=dict(max_norm=1.0))
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
train_cfg = dict(max_epochs=45, val_interval=1)
randomness = dict(seed=0)
