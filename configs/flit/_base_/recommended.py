# What validated best on ESOL: momentum on the server, and the same steps in three times as many rounds.
_base_ = "rounds.py"

federation = dict(local_steps=5, aggregator=dict(type="FedAvgM", momentum=0.7))
train_cfg = dict(max_epochs=90, val_interval=3)
