_base_ = "_base_/classification.py"

datamodule = dict(dataset=dict(type="MoleculeNet", name="tox21"))
model = dict(num_outputs=12)
