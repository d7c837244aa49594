# ImageNet in pixels at 64×64, or any folder with one subfolder of images for each class.
#
#     mmtrain train configs/generative/imagenet64.py --cfg-options datamodule.train_root=photos

# DiT-S, with 256 patches to an image.
model = dict(type="DiT", in_channels=3, num_classes=1000, patch_size=4, width=384, depth=12, num_heads=6)
trainer = dict(
    type="FlowMatchingTrainer",
    sampler=dict(type="EulerSampler", num_steps=50, guidance=2.0, guidance_interval=(0.3, 1.0)),
)

datamodule = dict(
    type="GenerativeDataModule",
    train_dataset="pix_imagenet64",
    train_root="data/imagenet/train",
    num_classes=1000,
    train_batch_size=64,  # on each device
    train_num_workers=8,
    # Testing draws this many samples, if test_nature_root or test_gen_root is set.
    eval_max_num_instances=50_000,
    pred_max_num_instances=50_000,
)

optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.0), clip_grad=dict(max_norm=1.0))
train_cfg = dict(max_iters=400_000, val_interval=10_000)
custom_hooks = [dict(type="EMAHook", momentum=1e-4)]
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=100),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=10_000, max_keep_ckpts=3),
)
randomness = dict(seed=0)
