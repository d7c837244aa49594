_base_ = ["rounds.py", "../../_base_/molecules/classification.py"]

# `randomness.seed` draws the split too, and every step has a full batch.
datamodule = dict(split=dict(seed=None), drop_last=True)
