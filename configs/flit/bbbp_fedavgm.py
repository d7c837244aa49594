_base_ = "bbbp_fedavg.py"

federation = dict(aggregator=dict(type="FedAvgM", momentum=0.7))
