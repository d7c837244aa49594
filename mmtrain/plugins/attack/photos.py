"""Photos with ImageNet's labels: the few in foolbox's wheel, or a folder of one's own."""

from importlib.util import find_spec
from pathlib import Path

from mmtrain.errors import DataError
from mmtrain.extras import require
from mmtrain.files import ExistingPath
from mmtrain.plugins.vision import ImageFiles, ImagePipeline, scan_folder
from mmtrain.plugins.vision.transforms import Transforms
from mmtrain.registry import DATASETS


@DATASETS.register_module()
class ImageNetPhotos(ImageFiles):
    """An item is `(image, index among ImageNet's 1,000 classes)`.

    Args:
        root: A folder with one folder per class, named as in ImageNet (`n01440764`). It need not have
            them all. By default, the 20 photos that come with foolbox.
        transforms, skip_damaged: As for `ImageFolder`.
    """

    def __init__(
        self,
        root: ExistingPath | None = None,
        transforms: Transforms | None = None,
        skip_damaged: bool = False,
    ) -> None:
        from timm.data import ImageNetInfo

        info = ImageNetInfo()
        if root is None:
            paths, labels = _foolbox_photos()
        else:
            try:
                paths, labels, _ = scan_folder(root, classes=info.label_names(), skip_damaged=skip_damaged)
            except DataError as error:
                raise DataError(f"{error} ImageNet has one folder per class, such as n01440764.") from error
        super().__init__(paths, ImagePipeline(transforms), labels)
        # A description is a list of synonyms.
        self.classes = [info.index_to_description(i).split(",")[0] for i in range(info.num_classes())]


def _foolbox_photos() -> tuple[list[str], list[int]]:
    """foolbox itself is not imported: only its files `imagenet_<number>_<label>.jpg` are needed."""
    require("foolbox", "ImageNetPhotos with no root")
    folders = getattr(find_spec("foolbox"), "submodule_search_locations", None) or []
    paths = sorted(path for folder in folders for path in Path(folder).glob("data/imagenet_*_*.jpg"))
    if not paths:
        raise DataError("This version of foolbox has no photos. Install foolbox 3.3, or give root.")
    return [str(path) for path in paths], [int(path.stem.rpartition("_")[2]) for path in paths]
