_base_ = "_base_/classification.py"

datamodule = dict(dataset=dict(type="MoleculeNet", name="sider"))
model = dict(num_outputs=27)
