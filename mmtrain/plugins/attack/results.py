"""An evaluated batch as one record for each sample, and the files that keep those records."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from lightning import Callback, Trainer
from PIL import Image
from torch import Tensor

from mmtrain.files import atomic_path
from mmtrain.plugins.attack.outputs import AttackOutputs, as_outputs, succeeds

FORMAT = 1


class Result(NamedTuple):
    """One sample. `image` is `(C, H, W)`, and each of the `arrays` has a first axis of target seeds."""

    sample_id: int
    label: int
    image: np.ndarray
    arrays: dict[str, np.ndarray]

    def pixels(self, seed: int) -> np.ndarray:
        """The attacked image, as uint8 `(H, W, C)`."""
        attacked = np.clip(self.image + self.arrays["perturbation"][seed], 0, 1)
        return np.rint(attacked * 255).astype(np.uint8).transpose(1, 2, 0)


def results_of(batch: Sequence[Any], evaluated: Any) -> Iterator[Result]:
    """`evaluated` is what the step made of `batch`. With no evaluator that is a loss, and has no results."""
    if not isinstance(evaluated, tuple) or not isinstance(evaluated[0], AttackOutputs | Tensor):
        return
    images, labels, _, sample_ids = batch
    outputs, targets, _, perturbations = evaluated
    outputs = as_outputs(outputs)
    rounded = outputs.rounded_logits
    tensors = {
        "targets": targets,
        "perturbation": perturbations,
        "logits": outputs.logits,
        "clean_logits": outputs.clean_logits,
        "success": succeeds(outputs.logits, targets),
        "success_uint8": None if rounded is None else succeeds(rounded, targets),
        "feasible": outputs.feasible,
    }
    known = {name: _numpy(value) for name, value in tensors.items() if value is not None}
    for row, sample_id in enumerate(sample_ids):
        arrays = {name: value[row] if targets.ndim == 3 else value[row][None] for name, value in known.items()}
        yield Result(int(sample_id), int(labels[row]), _numpy(images[row]), arrays)


def save_result(result: Result, folder: Path) -> None:
    """Write `<id>.npz`, and `<id>_<seed's position>.png` if the image is grey or RGB."""
    with atomic_path(folder / f"{result.sample_id}.npz") as partial, partial.open("wb") as file:
        fields: dict[str, Any] = {"format": FORMAT, "label": result.label, **result.arrays}
        np.savez_compressed(file, **fields)
    for seed in range(len(result.arrays["targets"]) if len(result.image) in (1, 3) else 0):
        pixels = result.pixels(seed)
        with atomic_path(folder / f"{result.sample_id}_{seed}.png") as partial:
            Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(partial, "PNG")


class ResultsHook(Callback):
    """Each rank saves its own test samples as they are done, so a run that is cut short keeps them."""

    def on_test_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *_: Any) -> None:
        for result in results_of(batch, outputs):
            save_result(result, module.run_dir / "results")


def _numpy(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True)
