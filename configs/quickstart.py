# Four labs hold different scaffolds of one ChEMBL series, and train one model with FLIT.
# The molecules come with RDKit, so nothing is downloaded.
#
#     mmtrain train configs/quickstart.py
_base_ = "chem/chembl.py"

trainer = dict(type="FLITTrainer")
federation = dict(
    partition=dict(type="ScaffoldPartition", num_clients=4, alpha=0.1),
    local_steps=12,
    aggregator=dict(type="FedAvgM", momentum=0.7),
)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True)]
train_cfg = dict(max_epochs=30)  # rounds
