"""Two labs' tables, and a stand-in for Flower's grid that runs the real apps on real, serialised messages."""

import runpy
import tomllib
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import torch
from flwr.app import Context, Error, Message, RecordDict
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.supercore.task_identity import TaskIdentity

from mmtrain import Config
from mmtrain.plugins.flower import post
from mmtrain.plugins.flower.app import run_options, write_app
from mmtrain.plugins.flower.roles import count_sites
from tests.plugins.chem.helpers import series, write_assay
from tests.toy import stored

SILENCE = "silence"


def write_labs(folder, sizes=(14, 22)):
    """`lab0.csv`, `lab1.csv`, ... with different molecules, and `pooled.csv` with them all."""
    molecules = series(sum(sizes))
    write_assay(folder / "pooled.csv", molecules)
    for lab, size in enumerate(sizes):
        start = sum(sizes[:lab])
        write_assay(folder / f"lab{lab}.csv", molecules[start : start + size])


def table(path):
    return dict(type="MoleculeDataset", path=str(path), target_columns=["y"])


def labs_config(folder, labs=2, holdout=0.0, **changes):
    """Each lab has its own table, and the server has none."""
    clients = [table(folder / f"lab{lab}.csv") for lab in range(labs)]
    return {
        "model": dict(type="MPNN", num_outputs=1, width=8, steps=1, readout_steps=1, readout_layers=1),
        "trainer": trainer("SupervisedTrainer"),
        "train_dataloader": dict(batch_size=6),
        "val_evaluator": [dict(type="RMSE")],
        "optim_wrapper": dict(optimizer=dict(type="Adam", lr=0.01), clip_grad=dict(max_norm=1.0)),
        "param_scheduler": [dict(type="CosineAnnealingLR", by_epoch=True)],
        "federation": dict(clients=clients, local_steps=2, holdout=holdout),
        "train_cfg": dict(max_epochs=3),
        "randomness": dict(seed=0),
        "lightning": dict(accelerator="cpu"),
        "work_dir": str(folder / "flower"),
        **changes,
    }


def pooled_config(folder, **changes):
    """A simulation's config: one table, a split and a partition."""
    pooled = dict(
        train_dataloader=None,
        datamodule=dict(type="SplitDataModule", dataset=table(folder / "pooled.csv"), batch_size=6),
        test_evaluator=[dict(type="RMSE")],
        federation=dict(partition=dict(type="ScaffoldPartition", num_clients=2, alpha=1.0), local_steps=2),
        default_hooks=dict(checkpoint=dict(save_best="rmse")),
    )
    return labs_config(folder, **{**pooled, **changes})


def trainer(kind):
    return dict(type=kind, loss=dict(type="MSELoss"), normalize_targets=True)


def assert_same_weights(one, other, tolerance=0.0):
    torch.testing.assert_close(stored(one)["state_dict"], stored(other)["state_dict"], rtol=0, atol=tolerance)


class StandInGrid:
    """`nodes` holds each online node's config by its id.

    `meddle(grid, node, kind, round)` is called before a node answers. It may return SILENCE, or an `Error`.
    """

    def __init__(self, nodes, meddle=None):
        self.nodes = dict(enumerate(nodes, start=100))
        self.meddle = meddle or (lambda *_: None)
        self.app = None
        self.sent, self.replies, self._waiting = [], [], {}

    def get_node_ids(self):
        return list(self.nodes)[::-1]

    def push_messages(self, messages):
        for message in messages:
            message.metadata.__dict__["_message_id"] = message.object_id
            self.sent.append(_over_the_wire(message))
            self._answer(self.sent[-1])
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, message_ids):
        return [self._waiting.pop(each) for each in reversed(message_ids) if each in self._waiting]

    def _answer(self, message):
        about = message.metadata
        outcome = self.meddle(self, about.dst_node_id, about.message_type, int(about.group_id or 0))
        if isinstance(outcome, Error):
            reply = Message(outcome, reply_to=message)
        elif outcome == SILENCE:
            return
        else:
            context = Context(1, about.dst_node_id, self.nodes[about.dst_node_id], RecordDict(), {})
            with _as_in_a_new_process():
                reply = self.app(message, context)
        self.replies.append(_over_the_wire(reply))
        self._waiting[about.message_id] = self.replies[-1]


@contextmanager
def _as_in_a_new_process():
    """Outside the precision that Lightning has set for the server's step."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(before)


def _over_the_wire(message):
    proto = message_to_proto(message)
    return message_from_proto(type(proto).FromString(proto.SerializeToString()))


def run_app(config, nodes=2, meddle=None, **run_config):
    """Write the app and run it, on a clock that moves only while the server sleeps. Returns the grid."""
    cfg = Config(config)
    folder = Path(config["work_dir"]).with_name("app")
    write_app(cfg, folder, count_sites(cfg), run_options(cfg, timeout=3, min_replies=0))
    apps = runpy.run_path(str(folder / "mmtrain_app.py"))
    options = tomllib.loads((folder / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
    options.update({name.replace("_", "-"): value for name, value in run_config.items()})
    grid = StandInGrid([{"client": n} for n in range(nodes)] if isinstance(nodes, int) else nodes, meddle)
    grid.app = apps["client"]
    slept = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(post, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
        for name in ("_task_id", "_run_id", "_node_id"):
            patch.setattr(TaskIdentity, name, 1)
        apps["server"](grid, Context(1, 1, {}, RecordDict(), options))
    return grid


def processes_in(folder):
    """The commands of the other processes that run in `folder`, as all of a run's do."""
    inside = [p for p in psutil.process_iter(["cwd", "cmdline"]) if p.info["cwd"] == str(folder.resolve())]
    return [process.info["cmdline"] for process in inside if process != psutil.Process()]
