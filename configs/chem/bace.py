# Whether 1,513 molecules inhibit BACE-1.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/classification.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="bace"))
