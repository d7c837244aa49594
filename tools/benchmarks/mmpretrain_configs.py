r"""Run the static check over every config that mmpretrain ships, and count what it refuses, by cause.

    pip install --no-deps mmpretrain==1.2.0 mmcv-lite==2.1.0 importlib-metadata==8.7.0 zipp einops \
        mat4py modelindex model-index ordered-set markdown \
        transformers==4.33.3 tokenizers==0.13.3 huggingface-hub==0.17.3 pycocotools
    python tools/benchmarks/mmpretrain_configs.py [--compare] [--verbose]

A refusal is no false alarm if it names a feature that mmtrain lacks, or if it is proved: mmengine fails on
the same part of the config, or never reads it. Anything else is listed, and the exit status is 1.
"""

import argparse
import os
import re
import warnings
from collections import defaultdict
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import mmengine

from mmtrain.config import Config, check_config
from mmtrain.config.paths import configs_of
from mmtrain.config.tree import differences, lookup
from mmtrain.errors import ConfigError, Mistake

UNSUPPORTED = {
    r"(\w+) is an mmengine Hook": "an mmengine hook to port",
    r"'(\w+Loop)' is not supported": "a custom loop",
    r"'(\w+OptimWrapper)' is not supported": "another optimizer wrapper",
    r"(\w+) has a train_step of its own": "a model with its own train_step",
    r"Only mmtrain's (Runner)": "another runner",
    r"EMAHook has no argument '(evaluate_on_origin)'": "an option of mmpretrain's EMAHook",
}


def fails_in_mmengine(path: Path, key: str) -> bool:
    """Whether mmengine cannot load the file, or cannot build the typed part at `key`."""
    import torch

    try:
        values = mmengine.Config.fromfile(path)._cfg_dict
        while key and "type" not in (lookup(values, key) if isinstance(lookup(values, key), dict) else ()):
            key = key.rpartition(".")[0]
        if not key:
            return False
    except Exception:  # noqa: BLE001 - any failure proves the point
        return True
    from mmpretrain import registry

    kinds = {"pipeline": registry.TRANSFORMS, "dataset": registry.DATASETS, "evaluator": registry.METRICS}
    chosen = next((found for word, found in kinds.items() if word in key), registry.MODELS)
    # The outermost model is built, since it may complete its parts.
    part = values["model"] if key.startswith("model") else lookup(values, key)
    try:
        with torch.device("meta"), mmengine.DefaultScope.overwrite_default_scope("mmpretrain"):
            chosen.build(part)
    except (TypeError, KeyError, ImportError):
        return True
    except Exception:  # noqa: BLE001 - such as a data file that is not here, which proves nothing
        return False
    return False


def cause_of(mistake: Mistake, path: Path) -> tuple[str, str]:
    """(cause, detail)."""
    for pattern, cause in UNSUPPORTED.items():
        if match := re.search(pattern, mistake.message):
            return f"unsupported: {cause}", match[1]
    if (match := re.search(r"'(\w+)' (is not installed|cannot be imported)", mistake.message)) and not find_spec(
        match[1]
    ):
        return "needs a package that is not installed", match[1]
    if "_delete" in mistake.key:
        return "a real mistake: mmengine never reads it", "_delete for _delete_"
    if fails_in_mmengine(path, mistake.key):
        return "a real mistake: mmengine fails on it too", mistake.message.partition(". ")[0]
    return "FALSE ALARM", str(mistake)


def mistakes_of(path: Path, compare: bool) -> list[Mistake]:
    try:
        cfg: Any = Config.fromfile(path)
    except ConfigError as error:
        return error.mistakes
    unequal = []
    # mmengine takes a few of them for its lazy style, and then refuses them.
    with suppress(RuntimeError):
        unequal = list(differences(mmengine.Config.fromfile(path).to_dict(), cfg.to_dict())) if compare else []
    mistakes = [Mistake("Loaded differently by mmengine.", origin=f"{path} {key}") for key, *_ in unequal]
    # Some files hold only a model, which mmpretrain builds in its own scope, and some are for testing only.
    cfg.default_scope = cfg.get("default_scope", "mmpretrain")
    return mistakes + check_config(cfg, "train" if cfg.get("train_cfg") else "test")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--compare", action="store_true", help="also compare each with mmengine's reading of it")
    parser.add_argument("--verbose", action="store_true", help="print every mistake")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    os.environ["HF_HUB_OFFLINE"] = "1"  # building a model as a proof must download nothing
    root = configs_of("mmpretrain")
    paths = [path for path in sorted(root.rglob("*.py")) if "_base_" not in path.parts and path.name[0] != "_"]
    configs, details, passed = defaultdict(set), defaultdict(set), 0
    for path in paths:
        mistakes = mistakes_of(path, args.compare)
        passed += not mistakes
        for mistake in mistakes:
            cause, detail = cause_of(mistake, path)
            configs[cause].add(path)
            details[cause].add(detail)
            if args.verbose:
                print(f"{path.relative_to(root)}: {cause}: {mistake}".replace(f"{root}/", ""))
    print(f"{passed} of {len(paths)} configs pass. The others, by cause (a config may have several):")
    for cause in sorted(configs):
        print(f"{len(configs[cause]):5}  {cause}: {'; '.join(sorted(details[cause]))}")
    print(f"False alarms: {len(configs['FALSE ALARM'])}")
    return int(bool(configs["FALSE ALARM"]))


if __name__ == "__main__":
    raise SystemExit(main())
