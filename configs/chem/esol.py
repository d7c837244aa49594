# Solubility in water of 1,128 molecules, in log mol/L.
_base_ = ["../_base_/mpnn.py", "../_base_/molecules/regression.py"]

datamodule = dict(dataset=dict(type="MoleculeNet", name="esol"))
model = dict(sum_atoms=True)
