# Activity of 1,017 ChEMBL molecules. They come with RDKit, so nothing is downloaded.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/regression.py"]

datamodule = dict(dataset=dict(type="ChEMBLSeries"))
optim_wrapper = dict(optimizer=dict(lr=2e-3))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.25, by_epoch=True, end=3),
    dict(type="CosineAnnealingLR", by_epoch=True),
]
train_cfg = dict(max_epochs=30)
