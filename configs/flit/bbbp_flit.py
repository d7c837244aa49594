_base_ = "bbbp_fedavg.py"

trainer = dict(type="FLITTrainer")
