# Two sites with different scaffolds. The molecules come with RDKit, so nothing is downloaded.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/regression.py"]

datamodule = dict(dataset=dict(type="ChEMBLSeries"))
federation = dict(
    partition=dict(type="ScaffoldPartition", num_clients=2, alpha=0.5),
    # A round on Flower costs seconds however little it does, so it pays to do much in each.
    local_steps=100,
    holdout=0.1,
)
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
train_cfg = dict(max_epochs=6, val_interval=2)
