_base_ = "esol_fedavg.py"

federation = dict(proximal_mu=0.01)
