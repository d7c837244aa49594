_base_ = "_base_/classification.py"

datamodule = dict(dataset=dict(type="MoleculeNet", name="bace"))
