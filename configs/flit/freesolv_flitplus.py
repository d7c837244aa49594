_base_ = "freesolv_fedavg.py"

# The published length of 2.5 makes the model underfit: see docs/flit.md.
trainer = dict(type="FLITPlusTrainer", vat_eps=0.01)
