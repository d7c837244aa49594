_base_ = "freesolv_fedavg.py"

trainer = dict(type="FedFocalTrainer")
