# Approval by the FDA, and failure in trials for toxicity, of 1,480 drugs.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/classification.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="clintox"))
model = dict(num_outputs=2)
train_cfg = dict(max_epochs=30)
