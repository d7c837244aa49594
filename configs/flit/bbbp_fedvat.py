_base_ = "bbbp_flitplus.py"

trainer = dict(type="FedVATTrainer")
