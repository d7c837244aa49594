_base_ = "freesolv_fedavg.py"

federation = dict(proximal_mu=0.01)
