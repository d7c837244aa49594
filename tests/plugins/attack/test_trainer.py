import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from mmtrain import Config, Runner
from mmtrain.cli import main
from mmtrain.errors import ConfigError
from mmtrain.plugins.attack import AttackTrainer, PerturbationGenerator, QuadAttack
from mmtrain.plugins.attack.picture import draw
from mmtrain.plugins.attack.results import results_of
from mmtrain.plugins.vision import read_image, to_tensor
from tests.plugins.attack.helpers import ranks_first, tiny_batch, tiny_classifier
from tests.plugins.vision.helpers import write_fashion, write_folder

CONFIG = """
from tests.plugins.attack.helpers import tiny_classifier, tiny_images

model = dict(type="QuadAttack", classifier=dict(type=tiny_classifier), steps=22, lr=0.01, uint8=True)
trainer = dict(type="AttackTrainer", save_results=True)
test_dataloader = dict(
    batch_size=1,
    dataset=dict(type="AttackDataset", dataset=dict(type=tiny_images), k=3, seed=[0, 1], num_classes=10),
)
test_evaluator = [dict(type="AttackMetrics")]
lightning = dict(accelerator="cpu")
"""


def summary(run):
    return json.loads((run / "summary.json").read_text())["test"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("attack")
    (folder / "tiny.py").write_text(CONFIG)
    assert main(["test", str(folder / "tiny.py"), "--work-dir", str(folder)]) == 0
    return folder / "latest"


class Recorder(nn.Module):
    """A model of someone else's, which returns plain logits."""

    def __init__(self):
        super().__init__()
        self.logits, self.calls = nn.Parameter(torch.arange(10.0)), []

    def forward(self, *args):
        self.calls.append((self.training, *args))
        logits = self.logits.expand(len(args[0]), -1)
        return logits if len(args) == 2 else (logits, args[0] * 0)


@pytest.mark.parametrize("overfit", [False, True])
def test_both_halves_of_the_step_contract(overfit):
    samples, labels, targets, _ = batch = tiny_batch()
    model, seen = Recorder(), []
    loss = dict(type=lambda: lambda *args: seen.append(args) or args[0].sum(1))
    module = AttackTrainer(model, loss, overfit=overfit).train()
    assert module.compute_losses(batch) == {"attack_loss": 45}
    evaluated = module.evaluate_batch(batch)
    logits = model.logits.expand(7, -1)
    expected = [(not overfit, samples, targets), (not overfit, samples, targets, labels)]
    torch.testing.assert_close(model.calls, expected)
    torch.testing.assert_close(seen, [(logits, targets, labels)])
    torch.testing.assert_close(evaluated, (logits, targets, labels, samples * 0))


def test_the_saved_images_bear_out_the_metrics(run):
    images = tiny_batch()[0]
    success, norms = np.zeros((7, 2), bool), np.zeros((7, 2))
    for sample_id, seed in np.ndindex(7, 2):
        saved = np.load(run / f"results/{sample_id}.npz")
        image = to_tensor(read_image(run / f"results/{sample_id}_{seed}.png"))
        targets = torch.from_numpy(saved["targets"][seed])
        success[sample_id, seed] = ranks_first(tiny_classifier(), image[None], targets[None]).item()
        norms[sample_id, seed] = (image - images[sample_id]).norm()
        assert saved["success_uint8"][seed] == success[sample_id, seed]
    result = summary(run)
    assert 0 < result["asr"] == result["asr_uint8"] == pytest.approx(success.mean())
    assert result["asr_worst"] == pytest.approx(success.mean(0).min())
    assert result["l2"] == pytest.approx(norms.mean(0, where=success).mean())
    assert np.asarray(Image.open(run / "attack.png")).std() > 0


def test_two_ranks_give_the_same_figures_and_files(run, tmp_path):
    options = ["--work-dir", str(tmp_path), "--cfg-options", "lightning.devices=2"]
    root = str(Path(__file__).parents[3])
    environment = {**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": root}
    command = [sys.executable, "-m", "mmtrain", "test", str(run.parent / "tiny.py"), *options]
    subprocess.run(command, env=environment, check=True, timeout=300)
    assert summary(tmp_path / "latest") == pytest.approx(summary(run), rel=1e-6)
    assert sorted(os.listdir(tmp_path / "latest/results")) == sorted(os.listdir(run / "results"))  # noqa: PTH208


def test_the_progress_note_is_the_success_rate_so_far():
    module = AttackTrainer(Recorder())
    samples, labels, _, ids = tiny_batch(size=2)
    for targets in ([[9, 8], [9, 8]], [[9, 8], [8, 9]]):
        module.evaluate_batch((samples, labels, torch.tensor(targets), ids))
    assert module.progress_note == "asr 0.750"


def test_impossible_samples_are_named_and_class_names_stay_text(tmp_path, caplog):
    batch = tiny_batch()
    evaluated = AttackTrainer(QuadAttack(tiny_classifier(features=3), steps=1)).evaluate_batch(batch)
    ids = ", ".join(map(str, batch[3][~evaluated[0].feasible].tolist()))
    assert f"cannot give the order asked of samples {ids}." in caplog.text
    draw([next(results_of(batch, evaluated))], [r"$\nonsense{$"] * 10, tmp_path / "attack.png")
    assert (tmp_path / "attack.png").stat().st_size


def test_a_plain_data_set_is_told_to_use_the_wrapper():
    with pytest.raises(ConfigError, match="AttackDataset"):
        AttackTrainer(Recorder()).evaluate_batch(tiny_batch()[:2])


def test_the_generator_keeps_to_epsilon_at_any_size():
    classifier = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 10))
    generator = PerturbationGenerator(classifier, num_classes=10, k=3, epsilon=0.05)
    images, targets = torch.rand(2, 3, 13, 30).round(), torch.tensor([[1, 2], [3, 4]])
    delta = generator.perturb(images, targets)
    assert 0 < delta.abs().max() <= 0.05 + 1e-6
    assert torch.equal((images + delta).clamp(0, 1), images + delta)


def test_the_generator_learns_in_mixed_precision_and_leaves_the_classifier_alone(tmp_path, monkeypatch):
    write_fashion(tmp_path / "fashion-mnist", train=400)
    monkeypatch.setenv("MMTRAIN_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    small = ["datamodule.batch_size=32", "train_cfg.max_epochs=1"]
    Runner.from_cfg(Config.fromfile("mmtrain::vision/fashion_mnist.py", small)).train()
    ones = [f"{key}.k=1" for key in ("model", "datamodule.dataset", "datamodule.test_dataset")]
    options = [*ones, small[0], "train_cfg.max_epochs=3", "model.epsilon=1", "lightning.precision=bf16-mixed"]
    result = Runner.from_cfg(Config.fromfile("mmtrain::attack/generator_fashion_mnist.py", options)).train()
    assert result["test"]["asr"] > 0.5

    before, after = (
        torch.load(f"work_dirs/{name}/latest/checkpoints/best.ckpt")["state_dict"]
        for name in ("fashion_mnist", "generator_fashion_mnist")
    )
    for key, value in before.items():
        assert torch.equal(after[key.replace("model.", "model.classifier.net.")], value)


def test_one_override_points_the_resnet_config_at_a_folder(tmp_path):
    root = write_folder(tmp_path / "val", ["n01443537"], per_class=2)
    untrained = ["model.classifier.name=test_resnet", "model.classifier.pretrained=False", "model.steps=1"]
    data = [f"test_dataloader.dataset.dataset.root={root}", "test_dataloader.dataset.correct_by=None"]
    options = ["--work-dir", str(tmp_path), "--cfg-options", *untrained, *data, "trainer.save_results=True"]
    assert main(["test", "mmtrain::attack/quadattack_resnet18.py", *options]) == 0
    assert summary(tmp_path / "latest")["asr"] == 0
    assert [np.load(path)["label"] for path in tmp_path.glob("latest/results/*.npz")] == [1, 1]
