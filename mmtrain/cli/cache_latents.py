"""Encode a folder of images into its latent cache, going on where it stopped."""

from argparse import ArgumentParser, Namespace

from mmtrain.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("root", metavar="ROOT", help="the images; the cache is ROOT_<size>_latent beside them")
    parser.add_argument("--size", type=int, default=256, help="the side of the crop (default: 256)")
    parser.add_argument(
        "--vae",
        help="a diffusers AutoencoderKL, by hub name or folder "
        "(default: the one that began the cache, else stabilityai/sd-vae-ft-ema)",
    )
    parser.add_argument("--batch-size", type=int, default=16, metavar="N", help="default: 16")
    parser.add_argument(
        "--num-workers", type=int, default=0, metavar="N", help="processes that decode images (default: none)"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: an accelerator, if there is one)")
    parser.add_argument("--skip-damaged", action="store_true", help="leave out images that cannot be read")


def run(args: Namespace) -> None:
    for option, least in (("size", 8), ("batch_size", 1), ("num_workers", 0)):
        if getattr(args, option) < least:
            raise UserError(f"--{option.replace('_', '-')} must be at least {least}.")

    import torch

    from mmtrain.plugins.generative.fill_cache import fill_cache

    usual = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    try:
        device = torch.empty(0, device=args.device or usual or "cpu").device
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each for some device
        raise UserError(f"--device {args.device} cannot be used: {str(error).splitlines()[0]}") from error
    fill_cache(
        args.root,
        args.size,
        args.vae,
        batch_size=args.batch_size,
        num_workers=args.num_workers,
        device=device,
        skip_damaged=args.skip_damaged,
    )
