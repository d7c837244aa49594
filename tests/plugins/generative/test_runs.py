"""Whole runs, through the commands where there is one."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmtrain import Runner
from mmtrain.cli import main
from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import FrechetDistance, PixelFolder
from mmtrain.plugins.generative.pixels import to_uint8
from tests.device import ACCELERATOR
from tests.plugins.generative.helpers import (
    TINY_DIT,
    MeanColour,
    generator_config,
    write_ddt_cache,
    write_images,
    write_vae,
)
from tests.plugins.vision.helpers import write_fashion, write_folder
from tests.toy import assert_same_run, records, stored, train, write_config

BUCKETS = dict(type="VARTransformEngine", base_image_size=32, num_aspect_ratios=4)
POOLED = dict(type="FrechetDistance", network=dict(type="MeanColour"))
LAST = "work/latest/checkpoints/last.ckpt"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a short run in it, whose training images are gone."""
    folder = tmp_path_factory.mktemp("trained")
    train(generator_config(folder))
    shutil.rmtree(folder / "images")
    return folder


def predict(folder, out, *options):
    options = [f"lightning.accelerator={ACCELERATOR}", *options]
    return main(["predict", str(folder / LAST), "--out", str(out), "--cfg-options", *options])


def archive(folder):
    return np.load(folder / "samples.npz")["arr_0"]


def command(*arguments):
    """In a process of its own, which may start more."""
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-m", "mmtrain", *map(str, arguments)], check=True, cwd=root, timeout=300)


def test_prediction_writes_exactly_the_samples_asked_for(trained, tmp_path):
    assert predict(trained, tmp_path, "datamodule.pred_max_num_instances=5") == 0
    *pictures, last = sorted(tmp_path.iterdir())
    assert [path.name for path in pictures] == [f"00000{index}_class{index % 2}.png" for index in range(5)]
    assert last.name == "samples.npz"
    assert (archive(tmp_path).shape, archive(tmp_path).dtype) == ((5, 16, 16, 3), np.uint8)
    assert np.array_equal(archive(tmp_path), [np.array(Image.open(path)) for path in pictures])


def test_earlier_samples_are_neither_mixed_in_nor_deleted(trained, tmp_path, capsys):
    assert predict(trained, tmp_path) == predict(trained, tmp_path) == 0
    assert predict(trained, tmp_path, "datamodule.pred_max_num_instances=5") == 2
    assert "2 earlier samples" in capsys.readouterr().err
    assert predict(trained, tmp_path / "samples.npz") == 2
    assert len(archive(tmp_path)) == len(list(tmp_path.glob("*.png"))) == 7


def test_each_validation_draws_a_grid_of_the_averaged_weights_samples(trained):
    grids = sorted((trained / "work/latest/samples").iterdir())
    assert [path.name for path in grids] == ["step_0000002.png", "step_0000004.png"]
    runner = Runner.from_checkpoint(trained / LAST, [f"lightning.accelerator={ACCELERATOR}"])
    samples = runner.predict()
    grid = torch.from_numpy(np.array(Image.open(grids[1]))).permute(2, 0, 1)
    assert torch.equal(grid.unflatten(2, (7, 18))[:, 1:-1, :, 1:-1].permute(2, 0, 1, 3), samples)
    raw = stored(trained / "work")["ema"]["training_weights"]["model.head.weight"]
    assert not torch.equal(raw, runner.module.model.head.weight.cpu())
    assert all("loss" not in record for record in records(trained / "work", "val"))


def test_validation_samples_no_more_than_its_grid(tmp_path):
    config = generator_config(tmp_path, dict(eval_max_num_instances=300), train_cfg=dict(max_iters=1))
    config["trainer"] = dict(config["trainer"], grid_size=4)
    module = train(config).module
    calls = []
    module.model.register_forward_hook(lambda *_: calls.append(1))
    module.trainer.validate(module, datamodule=module.trainer.datamodule, verbose=False)
    assert len(calls) == 2 * 2


def test_a_trained_generator_draws_the_class_asked_for(tmp_path):
    config = generator_config(tmp_path, dict(train_image_size=4, train_batch_size=10, pred_max_num_instances=20))
    config["model"] = dict(TINY_DIT, patch_size=2, width=32)
    config["trainer"]["sampler"]["num_steps"] = 8
    samples = train(config, train_cfg=dict(max_iters=80, val_interval=80)).predict().float()
    # The first class is brighter by 180 in its upper half, and the second in its lower half.
    contrast = (samples[:, :, 2:] - samples[:, :, :2]).mean((1, 2, 3))
    assert contrast.tolist() == pytest.approx([-180, 180] * 10, abs=70)


def test_two_ranks_give_the_images_the_grid_and_the_distance_of_one(tmp_path):
    write_images(tmp_path / "images", [(64, 32), (32, 32), (30, 60)] * 3)
    real = write_folder(tmp_path / "real", per_class=4)
    data = dict(var_transform_engine=BUCKETS, test_nature_root=str(real), test_gen_root=str(tmp_path / "tested"))
    config = generator_config(tmp_path, data, lightning=dict(accelerator="cpu", devices=2))
    command("train", write_config(tmp_path, dict(config, test_evaluator=POOLED)))
    two = ["--cfg-options", "lightning.accelerator=cpu", "lightning.devices=2"]
    command("predict", tmp_path / LAST, "--out", tmp_path / "two", *two)
    assert predict(tmp_path, tmp_path / "one", "lightning.accelerator=cpu") == 0
    alone = archive(tmp_path / "one")
    assert np.array_equal(alone, archive(tmp_path / "two"))
    assert np.array_equal(alone, archive(tmp_path / "tested"))
    grid = np.array(Image.open(tmp_path / "work/latest/samples/step_0000004.png"))
    assert np.array_equal(alone, grid.reshape(18, 7, 18, 3)[1:-1, :, 1:-1].swapaxes(0, 1))

    metric = FrechetDistance(MeanColour())
    metric.update(torch.stack([to_uint8(item[1]) for item in PixelFolder(real, 16)]), real=True)
    metric.update(torch.from_numpy(alone).permute(0, 3, 1, 2), real=False)
    (tested,) = records(tmp_path / "work", "test")
    assert tested["frechet_distance"] == pytest.approx(float(metric.compute()), rel=1e-4)


@pytest.mark.parametrize("kind", ["buckets", "latents"])
def test_a_run_stopped_in_mid_epoch_resumes_exactly(tmp_path, monkeypatch, kind):
    root = write_images(tmp_path / "images", [(64, 32), (32, 32), (30, 60)] * 3)
    data = dict(var_transform_engine=BUCKETS, train_batch_size=2, train_num_workers=1)
    config = generator_config(tmp_path, data, train_cfg=dict(max_iters=9, val_interval=4))
    if kind == "latents":
        write_ddt_cache(root, 32, logvar=0.0)
        write_vae(tmp_path / "vae")
        config = generator_config(
            tmp_path,
            dict(train_dataset="LatentFolder", train_image_size=32, train_batch_size=2),
            model=dict(TINY_DIT, in_channels=4),
            trainer=dict(config["trainer"], vae=str(tmp_path / "vae")),
            train_cfg=config["train_cfg"],
        )
    path = write_config(tmp_path, dict(config, custom_hooks=[dict(type="SignalAt")]))
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    assert main(["train", path, "--work-dir", str(whole)]) == 0
    monkeypatch.setenv("SIGNAL_AT", f"7,{signal.SIGTERM},0")
    assert main(["train", path, "--work-dir", str(cut)]) == 143
    assert main(["train", path, "--work-dir", str(cut), "--resume"]) == 0
    assert_same_run(whole, cut)
    assert len({(folder / "latest/samples/step_0000009.png").read_bytes() for folder in (whole, cut)}) == 1


def short_run(config, folder, *options):
    sizes = ["eval_max_num_instances=2", "pred_max_num_instances=2", "train_batch_size=2", "train_num_workers=0"]
    small = ["model.width=16", "model.depth=1", "model.num_heads=2", "trainer.sampler.num_steps=2"]
    options = [*small, *(f"datamodule.{size}" for size in sizes), "train_cfg.max_iters=2", *options]
    arguments = ["--work-dir", str(folder / "work"), "--cfg-options", f"lightning.accelerator={ACCELERATOR}"]
    return main(["train", f"mmtrain::generative/{config}.py", *arguments, *options])


def test_the_fashion_mnist_config_runs_and_grey_samples_get_three_channels(tmp_path):
    root = write_fashion(tmp_path / "data", 20, 10)
    assert short_run("fashion_mnist", tmp_path, f"datamodule.train_root={root}", "param_scheduler=None") == 0
    assert predict(tmp_path, tmp_path / "out") == 0
    grey = np.array(Image.open(tmp_path / "out/000001_class1.png"))
    assert np.array_equal(archive(tmp_path / "out")[1], np.stack([grey] * 3, axis=2))


def test_the_pixel_imagenet_config_runs_on_a_small_folder_with_buckets(tmp_path):
    root = write_folder(tmp_path / "train")
    buckets = "datamodule.var_transform_engine=dict(type='VARTransformEngine')"
    assert short_run("imagenet64", tmp_path, f"datamodule.train_root={root}", buckets) == 0
    assert predict(tmp_path, tmp_path / "out") == 0
    assert archive(tmp_path / "out").shape == (2, 64, 64, 3)


def test_the_latent_imagenet_config_runs_once_its_cache_is_filled(tmp_path, capsys):
    root, vae = write_folder(tmp_path / "train", per_class=1), tmp_path / "vae"
    write_vae(vae)
    write_vae(tmp_path / "other", seed=1)
    run = ("imagenet256_latent", tmp_path, f"datamodule.train_root={root}")
    assert short_run(*run, f"trainer.vae={vae}") == 2
    assert f"mmtrain cache-latents {root} --size 256 --vae {vae}" in capsys.readouterr().err
    assert main(["cache-latents", str(root), "--vae", str(vae)]) == 0
    assert short_run(*run, f"trainer.vae={tmp_path / 'other'}") == 2
    assert "another encoder" in capsys.readouterr().err
    assert not (tmp_path / "work/latest").exists()
    assert short_run(*run, f"trainer.vae={vae}") == 0
    assert predict(tmp_path, tmp_path / "out") == 0
    assert archive(tmp_path / "out").shape == (2, 256, 256, 3)
    assert all(key.startswith("model.") for key in stored(tmp_path / "work")["state_dict"])


@pytest.mark.parametrize(
    ("data", "changes", "said"),
    [
        (dict(num_classes=3), {}, "datamodule.num_classes"),
        (dict(latent_shape=(4, 2, 2)), {}, "trainer.vae"),
        ({}, dict(model=dict(TINY_DIT, patch_size=3)), "model.patch_size"),
        ({}, dict(val_evaluator=POOLED), "reach only test_evaluator"),
        (dict(test_nature_root="nowhere"), {}, "test_nature_root"),
    ],
)
def test_mistakes_are_found_before_training(tmp_path, data, changes, said):
    with pytest.raises(ConfigError, match=said):
        Runner.from_cfg(generator_config(tmp_path, data, **changes)).check()


def test_reference_images_alone_ask_for_inception(tmp_path, monkeypatch):
    monkeypatch.setattr("mmtrain.plugins.generative.frechet.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="torch-fidelity"):
        Runner.from_cfg(generator_config(tmp_path, dict(test_nature_root=str(tmp_path / "images")))).check()
