"""Class-conditional generation by flow matching, on pixels or on a VAE's latents."""

from mmtrain.plugins.generative.buckets import BucketBatchSampler, VARTransformEngine
from mmtrain.plugins.generative.datamodule import GenerativeDataModule
from mmtrain.plugins.generative.dit import DiT
from mmtrain.plugins.generative.folders import LatentFolder, PixelFolder
from mmtrain.plugins.generative.frechet import FrechetDistance
from mmtrain.plugins.generative.noise import RandomNDataset
from mmtrain.plugins.generative.samplers import FLOW_SAMPLERS, EulerSampler, FlowSampler, HeunSampler
from mmtrain.plugins.generative.trainer import FlowMatchingTrainer

__all__ = [
    "FLOW_SAMPLERS",
    "BucketBatchSampler",
    "DiT",
    "EulerSampler",
    "FlowMatchingTrainer",
    "FlowSampler",
    "FrechetDistance",
    "GenerativeDataModule",
    "HeunSampler",
    "LatentFolder",
    "PixelFolder",
    "RandomNDataset",
    "VARTransformEngine",
]
