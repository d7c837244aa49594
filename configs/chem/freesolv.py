# Hydration free energy of 642 molecules, in kcal/mol.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/regression.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="freesolv"))
