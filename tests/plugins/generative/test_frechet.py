import numpy as np
import pytest
import scipy.linalg
import torch
from torch import nn
from torchmetrics.image import fid

from mmtrain.engine.stored import load_trainer
from mmtrain.errors import ConfigError
from mmtrain.plugins.generative import FrechetDistance, frechet
from tests.device import ACCELERATOR
from tests.plugins.vision.helpers import write_fashion
from tests.toy import train


def images(count, shape, high, seed):
    return torch.randint(high, (count, *shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(seed))


def by_scipy(real, drawn):
    real, drawn = (features.detach().double().numpy() for features in (real, drawn))
    first, second = np.cov(real.T), np.cov(drawn.T)
    spread = np.trace(first + second - 2 * scipy.linalg.sqrtm(first @ second).real)
    return np.square(real.mean(0) - drawn.mean(0)).sum() + spread


def measure(metric, real, drawn):
    metric.train()
    metric.update(real, real=True)
    for part in drawn.split(16):
        metric.update(part, real=False)
    return float(metric.compute())


def test_a_modules_output_is_the_features_and_the_name_is_not_fid():
    real, drawn = images(50, (1, 2, 2), 256, 0), images(40, (1, 2, 2), 100, 1)
    metric = FrechetDistance(nn.Dropout(0.5), image_shape=(1, 2, 2))
    expected = by_scipy(real.flatten(1) / 255, drawn.flatten(1) / 255)
    assert (metric.name, measure(metric, real, drawn)) == ("frechet_distance", pytest.approx(expected, rel=1e-4))


@pytest.mark.filterwarnings("ignore:Matrix is singular")
def test_a_classifiers_checkpoint_gives_the_features_before_its_head(tmp_path):
    config = dict(
        model=dict(type="SmallCNN", widths=(2,), hidden=4),
        trainer=dict(type="SupervisedTrainer", loss=dict(type="CrossEntropyLoss")),
        train_dataloader=dict(dataset=dict(type="FashionMNIST", root=str(write_fashion(tmp_path))), batch_size=8),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.01)),
        train_cfg=dict(max_iters=1),
        randomness=dict(seed=0),
    )
    train(config, work_dir=str(tmp_path), lightning=dict(accelerator=ACCELERATOR))
    checkpoint = tmp_path / "latest/checkpoints/last.ckpt"
    real, drawn = images(50, (1, 28, 28), 256, 0), images(40, (1, 28, 28), 100, 1)
    features = load_trainer(checkpoint).model.features
    expected = by_scipy(features(real / 255), features(drawn / 255))
    assert measure(FrechetDistance(checkpoint), real, drawn) == pytest.approx(expected, rel=1e-3)


def test_only_inception_is_called_fid_and_it_gets_three_channels(monkeypatch):
    class Inception(nn.Module):
        def __init__(self, **settings):
            super().__init__()

        def forward(self, batch):
            self.given = batch.shape, batch.dtype
            return torch.zeros(len(batch), 2048)

    monkeypatch.setattr(frechet, "find_spec", lambda name: True)
    monkeypatch.setattr(fid, "_TORCH_FIDELITY_AVAILABLE", True)
    monkeypatch.setattr(fid, "NoTrainInceptionV3", Inception)
    metric = FrechetDistance()
    metric.update(images(2, (1, 5, 5), 256, 0), real=True)
    assert (metric.name, metric.inception.given) == ("fid", ((2, 3, 5, 5), torch.uint8))


def test_a_missing_network_says_what_to_do(monkeypatch):
    monkeypatch.setattr(frechet, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match="pip install torch-fidelity"):
        FrechetDistance()
    with pytest.raises(ConfigError, match="network: inceptoin is neither"):
        FrechetDistance("inceptoin")
