# 12 toxicity assays of 7,823 molecules, with gaps.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/classification.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="tox21"))
model = dict(num_outputs=12)
train_cfg = dict(max_epochs=30)
