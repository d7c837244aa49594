# A class-conditional generator of Fashion-MNIST, small enough for a CPU.
#
#     mmtrain train configs/generative/fashion_mnist.py
#     mmtrain predict work_dirs/fashion_mnist/latest/checkpoints/last.ckpt --out samples

model = dict(type="DiT", in_channels=1, num_classes=10, patch_size=4, width=96, depth=4, num_heads=3, mlp_ratio=2)
trainer = dict(type="FlowMatchingTrainer", sampler=dict(type="EulerSampler", num_steps=20))

datamodule = dict(
    type="GenerativeDataModule",
    train_dataset="FashionMNIST",
    num_classes=10,
    latent_shape=(1, 28, 28),
    train_batch_size=32,
    eval_batch_size=100,
    eval_max_num_instances=100,
    pred_batch_size=100,
    pred_max_num_instances=1000,
)

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=2e-3, betas=(0.9, 0.95), weight_decay=0.0, fused=True))
param_scheduler = [
    dict(type="LinearLR", start_factor=0.01, by_epoch=False, end=100),
    dict(type="LinearLR", start_factor=1.0, end_factor=0.01, by_epoch=False, begin=3500, end=7000),
]
train_cfg = dict(max_iters=7000, val_interval=1000)
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=1000, max_keep_ckpts=1),
)
randomness = dict(seed=0)
