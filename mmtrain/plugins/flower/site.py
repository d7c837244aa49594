"""The client app. Everything that leaves a site is put into a letter in this file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from mmtrain.config import Config, check_config, translate
from mmtrain.config.tree import entries, walk
from mmtrain.console import format_scores, logger
from mmtrain.engine.build import build_engine, scope_of
from mmtrain.engine.optimizer import OptimSettings
from mmtrain.engine.quiet import quiet_libraries
from mmtrain.engine.rehearsal import Rehearsal
from mmtrain.engine.setup import Setup
from mmtrain.errors import ConfigError, UserError, at_key
from mmtrain.federation import Federation, LocalSettings, Round, train_client
from mmtrain.federation.batches import ClientLoader
from mmtrain.federation.holdout import hold_out, score_client
from mmtrain.federation.roster import listed_clients, partitioned_clients
from mmtrain.federation.weights import load_weights
from mmtrain.plugins.flower.letters import GREET, TRAIN, VALIDATE, Letter, OtherFormat, shapes_of
from mmtrain.plugins.flower.node_config import NodeConfig, NodeConfigError
from mmtrain.plugins.flower.roles import on_one_device, reading, training_set
from mmtrain.rng import seeded


class Client:
    """A site's trainer and data, for one request. `letter` is that request."""

    def __init__(self, cfg: Config, node: NodeConfig, letter: Letter) -> None:
        self.cfg, self.client, self.letter = cfg, node.client, letter
        seed = letter.values["seed"]
        self.engine = build_engine(cfg, training=True)
        self.setup = Setup(cfg, self.engine, seed, ("val",))
        self.module: Any = self.setup.module
        self.module.trainer = None
        self.evaluator = self.setup.evaluation.evaluators["val"]
        federation = Federation(**cfg.federation)
        with seeded(seed, "federation"):
            whole, self.name = self._own_data(federation, node.data)
        self.dataset, self.held_out = hold_out(whole, letter.values["holdout"], seed, node.client)
        self.setup.describe_data(self.dataset)
        self.settings = LocalSettings(
            self.setup.data.train_settings(),
            OptimSettings(cfg.optim_wrapper),
            seed,
            federation.local_steps,
            federation.local_epochs,
            federation.proximal_mu,
        )

    def greet(self) -> Letter:
        """Try one batch, so that a mistake shows before the run starts."""
        shapes = shapes_of(dict(self.module.named_parameters()))
        with seeded(self.settings.seed, "statistics"):
            statistics = self.module.data_statistics(self.dataset)
        self.module.use_statistics(statistics)
        loader = ClientLoader(self.dataset, self.settings.loader, seed=0, steps=1, epochs=None)
        rehearsal = Rehearsal(self.module, self.engine, None)
        rehearsal.run(loader, loader if self.held_out else None, self.evaluator)
        if rehearsal.mistakes:
            raise ConfigError(*rehearsal.mistakes)
        sent = {"size": len(self.dataset), "shapes": shapes, "score_names": rehearsal.val_names or []}
        return Letter(sent, {"statistics": statistics})

    def train(self) -> Letter:
        values, weights = self.letter.values, self._take_model()
        # JSON has made lists of tuples, such as Adam's betas.
        rates = [{k: tuple(v) if isinstance(v, list) else v for k, v in group.items()} for group in values["rates"]]
        round = Round(values["round"], weights, rates, self.engine.precision, values["loss_scale"])
        with self.engine.precision_plugin.train_step_context():
            update = train_client(self.module, self.dataset, self.client, round, self.settings)
        logger.info(f"Round {round.index + 1}  {format_scores(update.losses)}")
        sent = {"size": update.size, "losses": update.losses, "loss_scale": update.loss_scale}
        return Letter(sent, {"weights": update.weights})

    def validate(self) -> Letter:
        load_weights(self.module, self._take_model())
        self.module.current_epoch = self.letter.values["round"]
        report = score_client(
            self.module.eval(), self.held_out, self.client, self.evaluator, self.settings, self.engine.precision
        )
        logger.info(f"Round {self.module.current_epoch + 1}  held out  {format_scores(report.scores)}")
        return Letter({"size": report.size, "scores": report.scores}, {"sums": report.sums})

    def _take_model(self) -> dict[str, Any]:
        """Make the trainer ready for the letter's weights, and return them."""
        self.module.use_statistics(self.letter.tensors["statistics"])
        self.engine.precision_plugin.convert_module(self.module).to(self.engine.strategy.root_device)
        return dict(self.letter.tensors["weights"])

    def _own_data(self, federation: Federation, path: str | None) -> tuple[Any, str]:
        """The site's data set and its name. Without a list of clients or a `path`, it takes its share."""
        shares, names = federation.clients, None
        if shares is None and path is None:
            with at_key("federation.partition"):
                shares, names = partitioned_clients(federation.partition, self.setup.data.dataset("train"))
        if shares is not None and self.client >= len(shares):
            raise NodeConfigError(f"the config's clients are numbered from 0 to {len(shares) - 1}")
        dataset = training_set(self.cfg) if shares is None else shares[self.client]
        (dataset,), _ = listed_clients([dataset if path is None else reading(dataset, path)])
        return dataset, names[self.client] if names else str(self.client)


def client_app(config: str | Path) -> ClientApp:
    """Flower's client app for a federated config file."""
    app = ClientApp()

    def answering(work: Callable[[Client], Letter]) -> Callable[[Message, Context], Message]:
        def handle(message: Message, context: Context) -> Message:
            return Message(_answer(Path(config), work, message, context).pack(), reply_to=message)

        return handle

    for kind, work in {GREET: Client.greet, TRAIN: Client.train, VALIDATE: Client.validate}.items():
        getattr(app, kind)()(answering(work))
    return app


def _answer(config: Path, work: Callable[[Client], Letter], message: Message, context: Context) -> Letter:
    sender: dict[str, Any] = {"client": None}
    cfg: Any = {}
    try:
        node = NodeConfig.read(context.node_config)
        sender = {"client": node.client, "name": node.name or str(node.client)}
        cfg = Config.fromfile(config, node.options)
        with _running(cfg, checked=work is Client.greet) as translated:
            client = Client(translated, node, Letter.unpack(message.content))
            letter = work(client)
        sender.update(name=node.name or client.name, data_info=client.module.data_info)
        return Letter({**sender, **letter.values}, letter.tensors)
    except Exception as error:  # noqa: BLE001 - Flower would send its text, which may quote the data
        logger.error(str(error), exc_info=not isinstance(error, UserError))
        return Letter({**sender, "fault": _discreet(error, cfg)})


@contextmanager
def _running(cfg: Config, checked: bool) -> Iterator[Config]:
    with quiet_libraries():
        if checked and (mistakes := check_config(cfg, files=False)):
            raise ConfigError(*mistakes)
        cfg = on_one_device(translate(cfg))
        with scope_of(cfg):
            yield cfg


def _discreet(error: Exception, cfg: Mapping[str, Any]) -> str:
    """What the server may know of an error: its kind, and the names from the config that it is about."""
    if isinstance(error, NodeConfigError | OtherFormat):
        return str(error)
    columns = {
        name
        for key, value in walk(dict(cfg.items()))
        if key.endswith("target_columns")
        for _, name in entries(value, key)
        if repr(name) in str(error)
    }
    if columns:
        what = f"its data lacks, or has a mistake in, the target column {', '.join(map(repr, sorted(columns)))}"
    elif isinstance(error, ConfigError) and any(mistake.key == "model" for mistake in error.mistakes):
        what = "its model cannot be built, or does not fit its data"
    else:
        what = f"it failed with a {type(error).__name__}"
    return f"{what} (the SuperNode's log has the details)"
