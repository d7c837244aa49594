"""The latent cache on disk: `<root>_<size>_latent/<class>/<file name>.pt`, as DDT lays it out."""

import json
import os
import pickle
import shlex
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from mmtrain.errors import DataError
from mmtrain.files import atomic_path, write_text

FORMAT = 1
RECORD_FILE = "vae.json"
DDT_VAE = "stabilityai/sd-vae-ft-ema"
# What torch.load raises on a file that is not a whole dict of tensors.
_DAMAGE = (OSError, RuntimeError, EOFError, ValueError, LookupError, TypeError, pickle.UnpicklingError)


@dataclass(frozen=True)
class VAERecord:
    """The VAE that wrote a cache. A model trains on `(latent - shift_factor) * scaling_factor`.

    `encoder` is a digest of the encoder's weights. The defaults describe DDT's caches, which have no record.
    """

    vae: str = DDT_VAE
    scaling_factor: float = 0.18215
    shift_factor: float = 0.0
    encoder: str | None = None

    def agrees_with(self, other: "VAERecord") -> bool:
        """Whether both give the same latents, as far as is known."""
        same_scale = (self.scaling_factor, self.shift_factor) == (other.scaling_factor, other.shift_factor)
        return same_scale and (self.encoder == other.encoder or None in (self.encoder, other.encoder))


class LatentCache:
    """The unscaled mean and log variance of each image under `root`, cropped to `size`."""

    def __init__(self, root: str | Path, size: int) -> None:
        # Links are not resolved: the cache lies beside the name that the user gave.
        self.root = os.path.abspath(Path(root).expanduser())  # noqa: PTH100
        self.size = size
        self.folder = Path(f"{self.root}_{size}_latent")

    def entry(self, image: str) -> str:
        """The file that holds the latent of `image`, a path that starts with `self.root`."""
        return f"{self.folder}{image[len(self.root) :]}.pt"

    def record(self) -> VAERecord | None:
        path = self.folder / RECORD_FILE
        if not path.exists():
            return None
        try:
            stored = dict(json.loads(path.read_text("utf-8")))
            version = stored.pop("format")
            if version == FORMAT:
                scaling, shift = float(stored["scaling_factor"]), float(stored["shift_factor"])
                return VAERecord(str(stored["vae"]), scaling, shift, stored["encoder"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            command = self.fill_command("NAME")
            raise DataError(f"{path} is damaged ({error!r}). Delete it, and run: {command}") from error
        raise DataError(f"{path}: this cache has format {version}, and mmtrain reads {FORMAT}. Update mmtrain.")

    def write_record(self, record: VAERecord) -> None:
        text = json.dumps({"format": FORMAT, **asdict(record)}, indent=2)
        write_text(self.folder / RECORD_FILE, f"{text}\n")

    def fill_command(self, vae: str | None = None) -> str:
        """With no `vae`, the command uses the recorded one."""
        command = ["mmtrain", "cache-latents", self.root, "--size", str(self.size)]
        return shlex.join([*command, "--vae", vae] if vae else command)

    def missing(self, images: Sequence[str]) -> list[str]:
        """The images that have no latent, or one that was cut short."""
        sizes = [_file_size(self.entry(image)) for image in images]
        usual = statistics.median_high([size for size in sizes if size] or [0])
        # Whole files differ only by the name stored in them, so just the short ones need to be opened.
        return [
            image
            for image, size in zip(images, sizes, strict=True)
            if not size or (size < usual - 256 and not self._is_readable(image))
        ]

    def read(self, image: str) -> tuple[Tensor, Tensor]:
        """The mean and the log variance, each float32 `(C, H, W)`."""
        path = self.entry(image)
        try:
            # Files written on a GPU name that device.
            stored = torch.load(path, map_location="cpu", weights_only=True)
            if not isinstance(stored, dict):
                raise TypeError("not a dict")
            mean, logvar = (torch.as_tensor(stored[key]).detach().float() for key in ("mean", "logvar"))
            return mean.reshape(mean.shape[-3:]), logvar.reshape(mean.shape[-3:])
        except _DAMAGE as error:
            raise DataError(
                f"{path}: this is not a whole latent, a dict of 'mean' and 'logvar'. "
                f"Delete it, and run: {self.fill_command()}"
            ) from error

    def write(self, image: str, mean: Tensor, logvar: Tensor) -> None:
        # A view would take its whole batch into the file.
        stored = {"mean": mean.float().cpu().clone(), "logvar": logvar.float().cpu().clone()}
        with atomic_path(self.entry(image)) as partial, partial.open("wb") as file:
            torch.save(stored, file)

    def _is_readable(self, image: str) -> bool:
        try:
            self.read(image)
        except DataError:
            return False
        return True


class MissingLatents(DataError):
    """A cache lacks entries. Whoever knows the VAE of the run sets `vae`, so that the command names it."""

    vae: str | None = None

    def __str__(self) -> str:
        cache, gap = self.args
        return f"{cache.folder}: {gap}. To fill it, run: {cache.fill_command(self.vae)}"


def _file_size(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116 - a Path for each of a million files is slow
    except OSError:
        return 0
