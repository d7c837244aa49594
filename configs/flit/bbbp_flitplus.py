_base_ = "bbbp_fedavg.py"

# The published weight of 1 makes the model underfit: see docs/flit.md.
trainer = dict(type="FLITPlusTrainer", reweight=dict(vat_weight=0.01))
