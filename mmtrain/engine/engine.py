"""The `lightning.Trainer` that hooks receive."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Timer
from lightning.pytorch.plugins import TorchCheckpointIO

from mmtrain.console import logger
from mmtrain.data.exact_loader import exact
from mmtrain.engine import ranks
from mmtrain.engine.checkpoint import FORMAT_VERSION, write_checkpoint
from mmtrain.engine.launch import launcher_defaults
from mmtrain.engine.loop import FitLoop, Position
from mmtrain.engine.loss_watch import LossWatch
from mmtrain.engine.rank_state import RankState
from mmtrain.engine.run_folder import RunFolder
from mmtrain.engine.schedule import Schedule
from mmtrain.engine.shortcuts import NoProfiler
from mmtrain.engine.signals import Interrupted, StopRequest
from mmtrain.errors import RunError


class _CheckpointIO(TorchCheckpointIO):
    """Writes as we do, and hands Lightning a checkpoint that we have already read and checked."""

    loaded: dict[str, Any]

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        write_checkpoint(checkpoint, Path(path))

    def load_checkpoint(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        checkpoint, self.loaded = self.loaded, {}
        return checkpoint


class Engine(Trainer):
    """Lightning's Trainer on our loop. Besides what Lightning gives, a hook may use:

    Attributes:
        run: The run folder.
        schedule: The run's length and validations.
        step: The batches begun over the whole run, so the number of this step, from 1.
        epoch: The number of that step's epoch, from 1.
        total_steps: The batches of the whole run.
        scores: Those of the latest validation or test, from `on_validation_end` or `on_test_end` on.

    A hook's method `on_step_settled(trainer, module)`, if it has one, is called at each settled point.
    """

    callbacks: list[Callback]
    fit_loop: FitLoop
    run: RunFolder

    def __init__(self, schedule: Schedule, **arguments: Any) -> None:
        self._io = _CheckpointIO()
        plugins = arguments.pop("plugins", None) or []
        defaults = {**launcher_defaults(), "logger": False, "profiler": NoProfiler(), "num_sanity_val_steps": 0}
        super().__init__(
            **{"enable_model_summary": False, **defaults, **arguments},
            plugins=[self._io, *(plugins if isinstance(plugins, list) else [plugins])],
            max_epochs=schedule.length if schedule.by_epoch else -1,
            enable_checkpointing=False,
            enable_progress_bar=False,
            inference_mode=False,
            use_distributed_sampler=False,
        )
        self.schedule = schedule
        self.fit_loop = FitLoop(self)
        self.losses = LossWatch()
        self.rank_state = RankState()
        self.stop_request = StopRequest()
        self.stored_config: dict[str, Any] = {}
        self.data_fingerprint: list[Any] = []
        self.scores: dict[str, float] = {}
        self._saved_step = 0
        self.strategy.process_dataloader = lambda loader: exact(loader, self.training)  # type: ignore[method-assign,assignment]
        # Lightning's handler talks to the other ranks from inside the signal, and can hang.
        self._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]

    @property
    def default_root_dir(self) -> str:
        return str(self.run.path) if hasattr(self, "run") else super().default_root_dir

    @property
    def step(self) -> int:
        return self.fit_loop.epoch_loop.batch_progress.total.ready

    @property
    def epoch(self) -> int:
        return self.fit_loop.epoch_progress.total.ready + bool(self.fit_loop.epoch_loop.batches_to_skip)

    @property
    def total_steps(self) -> float:
        return self.schedule.steps(self.num_training_batches)

    @property
    def estimated_stepping_batches(self) -> int | float:
        self.fit_loop.setup_data()
        return -(-self.total_steps // self.accumulate_grad_batches)

    @property
    def position(self) -> Position:
        return self.fit_loop.position

    @property
    def finished(self) -> bool:
        """Whether the step that has just settled was the run's last."""
        return self.fit_loop.done

    def logged_this_step(self) -> Mapping[str, Any]:
        """What hooks and modules gave to Lightning's own `self.log` in this training step."""
        return self._logger_connector.metrics["log"] if self._results else {}

    def record(self, stage: str, values: Mapping[str, float]) -> None:
        """Add a line to `metrics.jsonl`, and pass it on to Lightning's loggers."""
        place = {"stage": stage, "epoch": self.epoch, "step": self.step}
        self.run.record({**place, **{name: value for name, value in values.items() if name not in place}})
        for backend in self.loggers:
            backend.log_metrics({f"{stage}/{name}": value for name, value in values.items()}, self.step)

    def settle(self) -> None:
        """Give the hooks their settled point, then stop with a checkpoint if any rank was told to."""
        for hook in self.callbacks:
            if on_step_settled := getattr(hook, "on_step_settled", None):
                on_step_settled(self, self.lightning_module)
        if signum := ranks.largest(self.stop_request.signum, self.strategy.root_device):
            if self._saved_step != self.step:
                self.save()
            logger.info(f"Stopped after step {self.step} and saved. Go on with --resume.")
            raise Interrupted(signum)

    def save(self, *names: str) -> None:
        """Write the run's state as each of `names` in its checkpoint folder, and then as `last.ckpt`."""
        checkpoint = self._dump()
        with ranks.failing_together():
            if self.is_global_zero:
                write_checkpoint(checkpoint, *(self.run.checkpoints / name for name in (*names, "last.ckpt")))
        self._saved_step = self.step

    def save_checkpoint(self, filepath: Any, weights_only: bool | None = None, storage_options: Any = None) -> None:
        self.strategy.save_checkpoint(self._dump(), filepath)
        self.strategy.barrier()

    def resume_from(self, checkpoint: dict[str, Any]) -> None:
        """Make the next `fit(ckpt_path=...)` go on from `checkpoint`."""
        self._io.loaded = {key: value for key, value in checkpoint.items() if key != "loops"}
        self.fit_loop.start_at(Position(**checkpoint["position"]))
        self.rank_state.waiting = checkpoint["ranks"]
        self.fit_loop.stopped_early = checkpoint["stopped_early"]
        self._saved_step = self.step

    def _dump(self) -> dict[str, Any]:
        self.losses.check()
        with ranks.failing_together():
            self._require_sound_weights()
        return {
            **self._checkpoint_connector.dump_checkpoint(weights_only=False),
            "format_version": FORMAT_VERSION,
            "config": self.stored_config,
            "data_fingerprint": self.data_fingerprint,
            "position": asdict(self.position),
            "stopped_early": self.should_stop and not self._out_of_time(),
            "records": self.run.record_count,
            "ranks": self.rank_state.gather(self),
        }

    def _out_of_time(self) -> bool:
        """Such a run may go on when it is given more."""
        left = (hook.time_remaining() for hook in self.callbacks if isinstance(hook, Timer))
        return any(seconds is not None and seconds <= 0 for seconds in left)

    def _require_sound_weights(self) -> None:
        module = self.lightning_module
        # A buffer may hold an infinity on purpose, as a mask does.
        bad = [name for name, value in module.named_parameters() if not torch.isfinite(value).all()]
        bad += [name for name, value in getattr(module, "model", module).named_buffers() if value.isnan().any()]
        if bad:
            raise RunError(
                f"{bad[0]} is not finite after step {self.step}, so no checkpoint was written. "
                "Lower the learning rate, or set optim_wrapper.clip_grad."
            )
