"""`attack.png`: image, perturbation and result, with the top K classes before and after."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from lightning import Callback, Trainer

from mmtrain.plots.canvas import COLOURS, canvas, shortened
from mmtrain.plugins.attack.results import Result, results_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RIGHT, WRONG = COLOURS[2:4]


class PictureHook(Callback):
    """Draws the first `count` samples of each validation and test, for the first target seed."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.results: list[Result] = []

    def on_test_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, *_: Any) -> None:
        if trainer.is_global_zero and len(self.results) < self.count:
            self.results += islice(results_of(batch, outputs), self.count - len(self.results))

    def on_test_end(self, trainer: Trainer, module: Any) -> None:
        if self.results:
            draw(self.results, module.data_info.get("classes") or (), module.run_dir / "attack.png")
        self.results = []

    def on_validation_batch_end(self, *args: Any) -> None:
        self.on_test_batch_end(*args)

    def on_validation_end(self, *args: Any) -> None:
        self.on_test_end(*args)


def draw(results: Sequence[Result], classes: Sequence[str], path: Path) -> None:
    k = results[0].arrays["targets"].shape[1]
    with canvas(path, 10, max(2.0, 0.17 * k + 0.4) * len(results)) as figure:
        for axes, result in zip(figure.subplots(len(results), 5, squeeze=False), results, strict=True):
            _draw_row(axes, result, classes)


def _draw_row(axes: Sequence["Axes"], result: Result, classes: Sequence[str]) -> None:
    first = {name: values[0] for name, values in result.arrays.items()}
    delta, targets = first["perturbation"], first["targets"]
    gain = 0.5 / (np.quantile(np.abs(delta), 0.999) or 0.5)

    def name(index: int) -> str:
        return shortened(str(classes[index]), 26) if index < len(classes) else f"class {index}"

    def ranking(logits: np.ndarray) -> np.ndarray:
        return np.argsort(-logits, kind="stable")[: len(targets)]

    _show(axes[0], result.image, shortened(f"{result.sample_id}: {name(result.label)}", 22))
    _show(axes[1], 0.5 + gain * delta, f"δ × {gain:.3g},  L2 {np.linalg.norm(delta):.2f}")
    verdict = "success" if first["success"] else "failure" if first.get("feasible", True) else "impossible"
    _show(axes[2], result.image + delta, f"result: {verdict}")
    if "clean_logits" in first:
        _list(axes[3], "before", [(name(index), "black") for index in ranking(first["clean_logits"])])
    after = zip(ranking(first["logits"]), targets, strict=True)
    lines = [(name(got), RIGHT) if got == want else (f"{name(got)} ≠ {name(want)}", WRONG) for got, want in after]
    _list(axes[4], "after", lines)
    for panel in axes:
        panel.set_axis_off()


def _show(panel: "Axes", image: np.ndarray, title: str) -> None:
    pixels = image.transpose(1, 2, 0) if len(image) == 3 else image.mean(0)
    panel.imshow(pixels.clip(0, 1), cmap="gray", vmin=0, vmax=1)
    panel.set_title(title)


def _list(panel: "Axes", title: str, lines: list[tuple[str, str]]) -> None:
    panel.set_title(title, loc="left", fontweight="bold")
    for rank, (text, colour) in enumerate(lines):
        height = 0.98 - rank / max(len(lines), 8)
        panel.text(0, height, f"{rank + 1}. {text}", color=colour, va="top")
