# Octanol-water distribution (logD at pH 7.4) of 4,200 molecules.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/regression.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="lipophilicity"))
train_cfg = dict(max_epochs=30)
