_base_ = "_base_/regression.py"

datamodule = dict(dataset=dict(type="MoleculeNet", name="freesolv"))
