"""A tiny classifier and tiny images, on which an attack takes milliseconds."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

from mmtrain.plugins.attack import AttackDataset
from mmtrain.rng import seeded


def tiny_classifier(features=32, gain=40.0):
    with seeded("classifier"):
        layers = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Flatten(), nn.Linear(8 * 36, features)]
        net = nn.Sequential(*layers, nn.Dropout(0.5), nn.Linear(features, 10))
    net[4].weight.data *= gain
    return net


def tiny_images(size=7):
    """8-bit images, so that rounding leaves them as they are."""
    with seeded("images"):
        return TensorDataset(torch.randint(256, (size, 3, 8, 8)) / 255, torch.arange(size) % 10)


def tiny_batch(k=3, size=7, seed=0):
    dataset = AttackDataset(tiny_images(size), k, seed, num_classes=10)
    return torch.utils.data.default_collate([dataset[index] for index in range(size)])


def ranks_first(classifier, images, targets):
    return (classifier.eval()(images).topk(targets.shape[1]).indices == targets).all(1)
