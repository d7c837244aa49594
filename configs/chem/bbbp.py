# Whether 2,039 molecules cross the blood-brain barrier.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/classification.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="bbbp"))
train_cfg = dict(max_epochs=30)
