_base_ = "esol_fedavg.py"

trainer = dict(type="FedFocalTrainer")
