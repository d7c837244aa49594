"""Train a config, then test its best checkpoint."""

from argparse import ArgumentParser, Namespace

from mmtrain.cli._options import add_config_arguments, add_launcher, load_config


def add_arguments(parser: ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--resume", nargs="?", const="auto", metavar="CKPT", help="go on from CKPT, or with the work dir's latest run"
    )
    parser.add_argument("--amp", action="store_true", help="use mixed precision: bf16, or fp16 on a GPU without it")
    parser.add_argument("--no-validate", action="store_true", help="skip validation")
    parser.add_argument("--auto-scale-lr", action="store_true", help="enable the config's auto_scale_lr")
    add_launcher(parser)


def run(args: Namespace) -> None:
    cfg = load_config(args)
    if args.resume:
        cfg.resume = args.resume
    if args.amp:
        cfg.merge_from_dict({"lightning.precision": _mixed_precision()})
    if args.no_validate:
        cfg.merge_from_dict({"lightning.limit_val_batches": 0})
    if args.auto_scale_lr:
        cfg.merge_from_dict({"auto_scale_lr.enable": True})

    from mmtrain import Runner

    Runner.from_cfg(cfg).train()


def _mixed_precision() -> str:
    import torch

    lacks_bf16 = torch.cuda.is_available() and not torch.cuda.is_bf16_supported(including_emulation=False)
    return "16-mixed" if lacks_bf16 else "bf16-mixed"
