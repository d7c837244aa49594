_base_ = "freesolv_flitplus.py"

trainer = dict(type="FedVATTrainer")
