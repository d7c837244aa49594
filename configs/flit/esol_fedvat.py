_base_ = "esol_flitplus.py"

trainer = dict(type="FedVATTrainer")
