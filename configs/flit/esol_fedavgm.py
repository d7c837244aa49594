_base_ = "esol_fedavg.py"

federation = dict(aggregator=dict(type="FedAvgM", momentum=0.7))
