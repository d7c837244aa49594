"""Flow matching: learn the velocity along the straight line from noise at t = 0 to data at t = 1."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningDataModule
from torch import Tensor, nn

from mmtrain.data.fields import attribute
from mmtrain.engine import ranks
from mmtrain.engine.base_trainer import BaseTrainer
from mmtrain.errors import ConfigError, Mistake, RunError, at_key, suggest
from mmtrain.hooks.ema import EMAHook
from mmtrain.limits import require_count, require_number
from mmtrain.plugins.generative.datamodule import GenerativeDataModule
from mmtrain.plugins.generative.evaluation_data import RealImages
from mmtrain.plugins.generative.hooks import PredictionWriter, SampleGrid, TestWriter
from mmtrain.plugins.generative.pixels import to_uint8
from mmtrain.plugins.generative.samplers import FLOW_SAMPLERS, EulerSampler, FlowSampler
from mmtrain.plugins.generative.vae import VAE
from mmtrain.registry import TRAINERS

TIME_SAMPLINGS: dict[str, Callable[..., Tensor]] = {
    "logit_normal": lambda count, device: torch.randn(count, device=device).sigmoid(),
    "uniform": lambda count, device: torch.rand(count, device=device),
}


@TRAINERS.register_module()
class FlowMatchingTrainer(BaseTrainer):
    """Trains `model(x, t, labels)`, and samples from a moving average of its weights.

    Args:
        sampler: From `FLOW_SAMPLERS`. By default 50 Euler steps with no guidance.
        time_sampling: t is "uniform", or "logit_normal": the sigmoid of a standard normal draw.
        label_dropout: How often a label is replaced by the null class, which guidance needs.
        num_classes: Also the index of the null class. By default `model.num_classes`.
        vae: The hub name or folder of the VAE that decodes samples, if the model trains on latents.
        grid_size: How many samples each validation draws into the run folder.
    """

    def __init__(
        self,
        model: nn.Module,
        sampler: Annotated[Mapping[str, Any], FLOW_SAMPLERS] | FlowSampler | None = None,
        time_sampling: str = "logit_normal",
        label_dropout: float = 0.1,
        num_classes: int | None = None,
        vae: str | Path | None = None,
        grid_size: int = 100,
        overfit: bool = False,
    ) -> None:
        super().__init__(model, overfit)
        with at_key("sampler"):
            sampler = EulerSampler() if sampler is None else sampler
            self.sampler = sampler if isinstance(sampler, FlowSampler) else FLOW_SAMPLERS.build(sampler)
        if time_sampling not in TIME_SAMPLINGS:
            hint = suggest(time_sampling, TIME_SAMPLINGS)
            raise ConfigError(Mistake(f"There is no time sampling {time_sampling!r}.{hint}", "time_sampling"))
        self.label_dropout = require_number("label_dropout", label_dropout, at_least=0, at_most=1)
        if label_dropout == 0 and self.sampler.guidance != 1:
            message = "Guidance needs the null class, which is never trained with label_dropout=0."
            raise ConfigError(Mistake(message, "sampler.guidance"))
        own: Any = getattr(model, "num_classes", num_classes)
        if own is None or num_classes not in (None, own):
            found = "The model has no attribute num_classes" if own is None else f"The model has {own} classes"
            raise ConfigError(Mistake(f"{found}. Give their number here.", "num_classes"))
        self.num_classes = require_count("num_classes", own)
        self.grid_size = require_count("grid_size", grid_size)
        self.time_sampling, self.vae_name = time_sampling, vae

    @cached_property
    def vae(self) -> VAE | None:
        with at_key("trainer.vae"):
            return None if self.vae_name is None else VAE(self.vae_name)

    def compute_losses(self, batch: Any) -> dict[str, Tensor]:
        if len(batch) != 3 or _is_noise(batch):
            raise ConfigError("It trains on (image, image in [−1, 1] or latent, label): use GenerativeDataModule.")
        _, data, labels = batch
        t = TIME_SAMPLINGS[self.time_sampling](len(data), data.device).to(data.dtype)
        noise = torch.randn_like(data)
        dropped = torch.rand(len(data), device=data.device) < self.label_dropout
        between = torch.lerp(noise, data, t.view(-1, *[1] * (data.ndim - 1)))
        velocity = self.model(between, t, labels.masked_fill(dropped, self.num_classes))
        return {"loss": F.mse_loss(velocity.float(), (data - noise).float())}

    def generate(self, noise: Tensor, labels: Tensor) -> Tensor:
        """uint8 images `(N, C, H, W)` of `labels` `(N,)`, from noise of the training data's shape."""
        if self.rehearsal:
            samples = EulerSampler(num_steps=1)(self.model, noise[:2], labels[:2], self.num_classes)
        else:
            samples = self.sampler(self.model, noise, labels, self.num_classes)
        images = samples if self.vae is None else self.vae.decode(samples)
        if not images.isfinite().all():
            raise RunError("The samples are not finite. Try more steps, less guidance, or a higher precision.")
        return to_uint8(images)

    def predict_step(self, batch: Any) -> Tensor:
        return self.generate(batch[0], batch[1])

    def evaluate_batch(self, batch: Any) -> tuple[Tensor, bool]:
        """uint8 images, and whether they are real: what torchmetrics' FID and KID take."""
        if isinstance(batch, RealImages):
            return batch.images, True
        if not _is_noise(batch):
            raise ConfigError("Its evaluators score samples, so their data must be a RandomNDataset.")
        return self.predict_step(batch), False

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        """Noise has no loss. With no evaluator, validation samples just the batches that reach the grid."""
        if not isinstance(batch, RealImages) and not _is_noise(batch):
            return super().validation_step(batch, batch_idx)
        self.step_values = {}
        past_grid = batch_idx * ranks.world_size() * len(batch[0]) >= self.grid_size
        if past_grid and not self.has_evaluator and not self.trainer.testing:
            return None
        return self.evaluate_batch(batch)

    def default_hooks(self) -> list[Callback]:
        return [EMAHook(), SampleGrid(self.grid_size), TestWriter()]

    def prediction_writer(self, out: Path) -> Callback:
        return PredictionWriter(out)

    def check_data(self, datamodule: LightningDataModule | None) -> None:
        if not isinstance(datamodule, GenerativeDataModule):
            return
        if datamodule.num_classes > self.num_classes:
            message = f"It is {datamodule.num_classes}, but the model has {self.num_classes} classes."
            raise ConfigError(Mistake(message, "datamodule.num_classes"))
        datamodule.vae_name = None if self.vae is None else self.vae.name
        channels = datamodule.latent_shape[0]
        if self.vae is None and (datamodule.latent or channels not in (1, 3)):
            message = f"Samples are latents of {channels} channels. Name the VAE that makes images of them."
            raise ConfigError(Mistake(message, "trainer.vae"))
        if self.vae is not None and self.vae.channels != channels:
            message = f"Its latents have {self.vae.channels} channels, but datamodule.latent_shape has {channels}."
            raise ConfigError(Mistake(message, "trainer.vae"))

    def data_statistics(self, dataset: Any) -> dict[str, Tensor]:
        """There are none to fit, but here the latents can be compared with the VAE that will decode them."""
        cache, record = attribute(dataset, "cache"), attribute(dataset, "vae_record")
        if record is not None and self.vae is not None and not record.agrees_with(self.vae.record):
            written = f"was written by {record.vae}"
            if record.encoder is None:
                written = f"names no VAE, so it counts as {record.vae}'s (mmtrain cache-latents --vae records one)"
            message = f"{cache.folder} {written}, and this VAE has another encoder or scaling."
            raise ConfigError(Mistake(message, "trainer.vae"))
        return {}


def _is_noise(batch: Any) -> bool:
    """Whether the batch is `(noise, labels, file names)`."""
    return len(batch) == 3 and not isinstance(batch[2], Tensor)
