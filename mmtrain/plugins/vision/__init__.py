"""Images: a reader for files as people have them, two data sets, transforms and classifiers."""

from mmtrain.plugins.vision.fashion_mnist import FashionMNIST
from mmtrain.plugins.vision.image_folder import ImageFiles, ImageFolder
from mmtrain.plugins.vision.model_zoos import TimmModel, TorchvisionModel
from mmtrain.plugins.vision.reader import MAX_PIXELS, image_size, read_image
from mmtrain.plugins.vision.scan import FolderScan, find_images, scan_folder
from mmtrain.plugins.vision.small_cnn import SmallCNN
from mmtrain.plugins.vision.transforms import ImagePipeline, to_tensor

__all__ = [
    "MAX_PIXELS",
    "FashionMNIST",
    "FolderScan",
    "ImageFiles",
    "ImageFolder",
    "ImagePipeline",
    "SmallCNN",
    "TimmModel",
    "TorchvisionModel",
    "find_images",
    "image_size",
    "read_image",
    "scan_folder",
    "to_tensor",
]
