# 27 groups of side effects of 1,427 drugs.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/classification.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="sider"))
model = dict(num_outputs=27)
train_cfg = dict(max_epochs=30)
