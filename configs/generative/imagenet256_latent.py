# ImageNet at 256×256 in a VAE's latents, 4×32×32. It needs the extra `latent`.
#
#     mmtrain cache-latents data/imagenet/train --size 256 --num-workers 8
#     mmtrain train configs/generative/imagenet256_latent.py

_base_ = "imagenet64.py"

model = dict(in_channels=4, patch_size=2)
trainer = dict(vae="stabilityai/sd-vae-ft-ema", grid_size=30)
datamodule = dict(train_dataset="imagenet256", train_num_workers=4)
