_base_ = "bbbp_fedavg.py"

federation = dict(proximal_mu=0.01)
