"""The Runner: the one object that sees the whole config. Each method reads as the list of what happens."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mmtrain.config import Config, check_config, import_custom, translate
from mmtrain.config.keys import natural_command
from mmtrain.console import logger
from mmtrain.engine import ranks
from mmtrain.engine.build import build_engine, scope_of
from mmtrain.engine.checkpoint import is_ours, read_checkpoint
from mmtrain.engine.engine import Engine
from mmtrain.engine.launch import connect, following_the_leader
from mmtrain.engine.prediction import predict
from mmtrain.engine.quiet import quiet_libraries, speaking_on_rank_zero
from mmtrain.engine.recording import recorded_run
from mmtrain.engine.resume import check_ground, check_resume, find_resume, resume_source
from mmtrain.engine.schedule import Schedule
from mmtrain.engine.setup import Setup, choose_seed
from mmtrain.engine.stored import portable_config
from mmtrain.engine.training_setup import TrainingSetup
from mmtrain.engine.weights import load_whole, read_weights
from mmtrain.errors import ConfigError, Mistake
from mmtrain.federation import Federation

SomeSetup = TypeVar("SomeSetup", bound=Setup)
_NEEDED_FOR_A_BATCH = ("model", "trainer", "datamodule", "train_", "val_", "test_", "custom_imports", "federation")


class Runner:
    """Runs a config: `Runner.from_cfg(Config.fromfile("configs/quickstart.py")).train()`.

    Attributes:
        module: The trainer of the latest call, with its `.model`.
        trainer: The `lightning.Trainer` of that call. `trainer.run.path` is the run folder.
    """

    federation_class: Callable[..., Any] = Federation
    module: LightningModule
    trainer: Engine

    def __init__(self, cfg: Config | Mapping[str, Any]) -> None:
        if not isinstance(cfg, Config):
            cfg = Config(cfg)
        import_custom(cfg)
        self.cfg = cfg
        name = Path(cfg.filename).stem if cfg.filename else "run"
        self.work_dir = Path(cfg.get("work_dir") or Path("work_dirs", name)).expanduser()
        self._checkpoint: str | Path | None = None
        self._trained: dict[str, Any] | None = None

    @classmethod
    def from_cfg(cls, cfg: Config | Mapping[str, Any]) -> "Runner":
        return cls(cfg)

    @classmethod
    def from_checkpoint(cls, path: str | Path, overrides: Iterable[str] = ()) -> "Runner":
        """A Runner for the config and the weights in a checkpoint, on one device unless overridden."""
        runner = cls(portable_config(read_checkpoint(path), overrides))
        runner._checkpoint = path
        return runner

    def train(self) -> dict[str, Any]:
        """Train, then test the best checkpoint (else the last) if there is test data. Returns the summary."""
        with self._command("train") as (cfg, stack):
            trainer = self.trainer
            resume = find_resume(resume_source(cfg), self.work_dir, stack if trainer.is_global_zero else None)
            cfg.pop("resume", None)
            if resume:
                check_resume(cfg, resume, trainer.world_size)
            build = partial(TrainingSetup, cfg, trainer, federation_class=self.federation_class, resuming=bool(resume))
            setup = self._connected(cfg, build, stack)
            check_ground(resume, trainer.data_fingerprint)
            setup.attach()
            if resume:
                trainer.resume_from(resume.checkpoint)
            with recorded_run(cfg, trainer, self.work_dir, training=True, resume=resume) as summary:
                trainer.fit(self.module, datamodule=setup.data.datamodule, ckpt_path=resume.path if resume else None)
                trainer.stop_request.stop_deferring()
                summary.update(setup.load_best())
                if setup.data.has("test") and trainer.limit_test_batches != 0:
                    summary["test"] = setup.test()
            self._trained = {"state_dict": self.module.state_dict(), "data_info": getattr(self.module, "data_info", {})}
            self._checkpoint = summary["checkpoint"] and trainer.run.path / summary["checkpoint"]
        return summary

    def test(self, checkpoint: str | Path | None = None) -> dict[str, Any]:
        """Score `checkpoint` on the test data. The default is what this Runner trained, else `load_from`."""
        with self._command("test") as (cfg, stack):
            source = checkpoint or self._checkpoint or cfg.get("load_from")
            setup = self._connected(cfg, partial(self._for_test, cfg, source), stack)
            setup.attach()
            self.trainer.stop_request.stop_deferring()
            with recorded_run(cfg, self.trainer, self.work_dir, training=False) as summary:
                summary.update(checkpoint=source and str(source), test=setup.test())
        return summary

    def predict(
        self, checkpoint: str | Path | None = None, input: str | Path | None = None, out: str | Path | None = None
    ) -> Any:
        """Predict on the file or folder `input`, else on the config's prediction data, else on its test data.

        Returns the predictions in order: a tensor `(samples, ...)`, or a list. They are also written to `out`.
        """
        with self._command("predict") as (cfg, stack):
            source = checkpoint or self._checkpoint or cfg.get("load_from")
            setup = self._connected(cfg, partial(self._with_weights, cfg, source, ()), stack)
            return predict(setup, Path(input) if input else None, Path(out) if out else None)

    def check(self) -> None:
        """Raise a `ConfigError` with every mistake that can be found without training. Nothing is written."""
        command = natural_command(self.cfg)
        with self._command(command) as (cfg, _):
            if command == "test":
                self._for_test(cfg, cfg.get("load_from"), choose_seed(cfg))
                return
            failure = TrainingSetup(cfg, self.trainer, choose_seed(cfg), self.federation_class).failure
            # What a hook would have set up is missing in the rehearsal, and only in the rehearsal.
            if isinstance(failure, AttributeError):
                logger.warning(f"One batch could not be tried outside a run: {failure}")
            elif failure is not None:
                raise failure

    def mistakes(self, command: str) -> list[Mistake]:
        """What the static check finds in the parts of the config that "train", "test" or "predict" uses."""
        return check_config(self.cfg, command)

    @contextmanager
    def _command(self, command: str) -> Iterator[tuple[Config, ExitStack]]:
        """Check the config and make the Trainer. Mistakes that are raised inside get their file and line."""
        with ExitStack() as stack:
            stack.enter_context(quiet_libraries())
            mistakes = self.mistakes(command)
            if mistakes and command == "train":
                mistakes += self._further_mistakes(mistakes)
            if mistakes:
                raise ConfigError(*mistakes)
            cfg = translate(self.cfg)
            try:
                stack.enter_context(scope_of(cfg))
                self.trainer = build_engine(cfg, training=command == "train")
                stack.enter_context(following_the_leader(self.trainer))
                stack.enter_context(speaking_on_rank_zero(self.trainer.global_rank))
                yield cfg, stack
            except ConfigError as error:
                error.mistakes = cfg.locate(error.mistakes)
                raise
            except MisconfigurationException as error:
                raise ConfigError(*cfg.locate([Mistake(str(error))])) from error

    def _further_mistakes(self, known: list[Mistake]) -> list[Mistake]:
        """What trying a batch adds to the `known` mistakes, if they leave the model and the data buildable."""
        if any(mistake.key.startswith(_NEEDED_FOR_A_BATCH) for mistake in known):
            return []
        with suppress(Exception):  # whatever else fails here does so because of the known mistakes
            cfg = translate(self.cfg)
            try:
                with scope_of(cfg):
                    trainer = Engine(Schedule(**cfg.train_cfg), devices=1, num_nodes=1)
                    TrainingSetup(cfg, trainer, choose_seed(cfg), self.federation_class)
            except ConfigError as error:
                found = cfg.locate(error.mistakes)
                return [new for new in found if not any(old.key.startswith(new.key) for old in known)]
        return []

    def _connected(self, cfg: Config, build: Callable[[int], SomeSetup], stack: ExitStack) -> SomeSetup:
        """Build from a seed, and only then start the other ranks, so that a mistake is reported once."""
        setup = build(choose_seed(cfg))
        stack.enter_context(self.trainer.stop_request.listening())
        connect(self.trainer)
        # With no seed in the config, each rank has drawn its own.
        if (seed := ranks.gather_objects(setup.seed)[0]) != setup.seed:
            setup = build(seed)
        cfg.randomness = {**(cfg.get("randomness") or {}), "seed": seed}
        self.module = setup.module
        return setup

    def _for_test(self, cfg: Config, source: str | Path | None, seed: int) -> Setup:
        setup = self._with_weights(cfg, source, ("test",), seed)
        if not setup.data.has("test"):
            raise ConfigError("There is no test data. Give test_dataloader, or a split with a test part.")
        setup.describe_data(setup.data.dataset("test"))
        return setup

    def _with_weights(self, cfg: Config, source: str | Path | None, stages: tuple[str, ...], seed: int) -> Setup:
        content = read_weights(source) if source else {}
        if is_ours(content) and (cfg.get("randomness") or {}).get("seed") is None:
            seed = content["config"]["randomness"]["seed"]  # so that a split by the run's seed is the same
        setup = Setup(cfg, self.trainer, seed, stages)
        if self._trained and source in (None, cfg.get("load_from")):
            load_whole(setup.module, self._trained, "The trained model")  # it was trained with no checkpoints
        elif source:
            setup.load_trained(content, source)
        elif cfg.get("optim_wrapper"):
            logger.warning("No checkpoint was given, so the model is untrained.")
        return setup
