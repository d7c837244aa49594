_base_ = "freesolv_fedavg.py"

federation = dict(aggregator=dict(type="FedAvgM", momentum=0.7))
