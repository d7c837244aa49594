"""Faults, in one process. `test_trials.py` makes them happen to real processes."""

import signal

import pytest
from flwr.app import Error
from flwr.common.constant import ErrorCode

from mmtrain.engine.run_folder import RunFolder
from mmtrain.errors import ConfigError, RunError, UserError
from tests.plugins.flower.helpers import (
    SILENCE,
    assert_same_weights,
    labs_config,
    run_app,
    write_labs,
)
from tests.toy import records, stored, train

OFFLINE = Error(ErrorCode.NODE_UNAVAILABLE, "")
SECOND = 101  # the node of client 1


def failing(outcome, round, kind="train", nodes=(SECOND,)):
    return lambda grid, *asked: outcome if asked[0] in nodes and asked[1:] == (kind, round) else None


def attendance(labs, client=1, stage="client"):
    """For each round, why the client was left out, or None."""
    return [each.get("left_out") for each in records(labs / "flower", stage) if each["client"] == client]


def rename_target(path):
    path.write_text(path.read_text().replace("smiles,y", "smiles,z"))


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (SILENCE, "it did not answer within 3 s"),
        (OFFLINE, "it went offline"),
        (Error(ErrorCode.CLIENT_APP_CRASHED, ""), "its process died"),
    ],
)
def test_a_site_that_fails_is_left_out_of_that_round_and_reported(labs, outcome, reason):
    run_app(labs_config(labs), [dict(client=0), dict(client=1, name="south")], failing(outcome, round=2))
    assert attendance(labs) == [None, reason, None]
    log = (labs / "flower/latest/train.log").read_text()
    assert f"Round 2 leaves out site 'south' (client 1): {reason}." in log


def test_the_round_is_then_the_other_sites_alone(labs):
    config = labs_config(labs, train_cfg=dict(max_epochs=1))
    config["trainer"]["normalize_targets"] = False
    run_app(config, meddle=failing(SILENCE, round=1))
    train(config, federation={**config["federation"], "only_client": 0}, work_dir=str(labs / "alone"))
    assert_same_weights(labs / "alone", labs / "flower")


@pytest.mark.parametrize("still_listed", [False, True])
def test_a_site_comes_back_as_a_new_node(labs, still_listed):
    def meddle(grid, node, kind, round):
        if node == SECOND and kind == "train":
            grid.nodes[200] = grid.nodes[node] if still_listed else grid.nodes.pop(node)
            return SILENCE

    run_app(labs_config(labs), meddle=meddle)
    assert attendance(labs) == ["it did not answer within 3 s", None, None]


def test_a_late_site_joins_a_run_that_has_started(labs, caplog):
    def meddle(grid, node, kind, round):
        if round == 1:
            grid.nodes[200] = dict(client=1)

    run_app(labs_config(labs), nodes=1, meddle=meddle)
    assert "No site has answered as client 1 within 3 s" in caplog.text
    assert attendance(labs) == ["it is not connected", None, None]


def test_a_site_that_misses_a_validation_is_left_out_of_its_score(labs):
    run_app(labs_config(labs, holdout=0.2), meddle=failing(OFFLINE, round=3, kind="evaluate"))
    assert attendance(labs, stage="holdout") == [None, None, "it went offline"]
    summary = RunFolder.open(labs / "flower").summary()
    assert summary["val"]["rmse"] == pytest.approx(summary["holdout"]["clients"][0]["rmse"])


@pytest.mark.parametrize(("kind", "round"), [("train", 1), ("train", 3), ("evaluate", 2)])
def test_too_few_replies_stop_the_run_with_a_checkpoint_from_which_it_resumes_exactly(labs, kind, round):
    hooks = dict(default_hooks=dict(checkpoint=dict(interval=-1)), custom_hooks=[dict(type="EMAHook")])
    config = labs_config(labs, holdout=0.2, **hooks)
    config["federation"]["aggregator"] = dict(type="FedAvgM")
    with pytest.raises(RunError, match=f"Round {round}: 1 of 2 sites answered, and min-replies is 2"):
        run_app(config, meddle=failing(OFFLINE, round, kind), min_replies=2)
    assert RunFolder.open(labs / "flower").summary()["status"] == "failed"
    assert stored(labs / "flower")["position"]["epoch"] == round - 1
    run_app(config, resume=True)
    train(config, work_dir=str(labs / "whole"))
    assert_same_weights(labs / "whole", labs / "flower")
    assert records(labs / "whole") == records(labs / "flower")


def test_a_round_in_which_every_site_fails_is_no_success(labs):
    with pytest.raises(RunError, match="0 of 2 sites answered"):
        run_app(labs_config(labs), meddle=failing(OFFLINE, round=1, nodes=(100, SECOND)))


def test_a_signal_stops_the_server_without_waiting_for_the_sites(labs):
    def meddle(grid, node, kind, round):
        if round == 2:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(RunError, match="stopped"):
        run_app(labs_config(labs), meddle=meddle)
    assert RunFolder.open(labs / "flower").summary()["status"] == "interrupted"
    assert stored(labs / "flower")["position"]["epoch"] == 1


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (dict(data="z.csv"), "its data lacks, or has a mistake in, the target column 'y'"),
        (
            dict(data="z.csv", options="federation.clients.1.target_columns=z"),
            r"its target_names are \['z'\], but those of site 0 are \['y'\]",
        ),
        (
            dict(options="model.width=4"),
            r"its model has another shape: model.\S+ is \(4, \d+\) there, and \(8, ",
        ),
        (dict(options="model.num_outputs=2"), "its model cannot be built, or does not fit its data"),
        (dict(options="modle.width=8"), "it failed with a ConfigError"),
        (dict(data="absent.csv"), "it failed with a DataError"),
    ],
)
def test_a_site_that_does_not_fit_is_refused_by_name_before_the_run(labs, node, message):
    rename_target((labs / "pooled.csv").rename(labs / "z.csv"))
    with pytest.raises(UserError, match=rf"^Refused site 'south' \(client 1\): {message}"):
        run_app(labs_config(labs), [dict(client=0), dict(client=1, name="south", **node)])
    assert not (labs / "flower").exists()


def test_the_odd_one_out_is_refused_even_if_it_is_the_first(labs):
    write_labs(labs, sizes=(8, 8, 8))
    rename_target(labs / "lab0.csv")
    odd = dict(client=0, options="federation.clients.0.target_columns=z")
    with pytest.raises(UserError, match=r"^Refused site 0: its target_names are \['z'\][^\n]*$"):
        run_app(labs_config(labs, labs=3), [odd, dict(client=1), dict(client=2)])


@pytest.mark.parametrize(("client", "message"), [(0, "has the same client number"), (2, "from 0 to 1")])
def test_a_wrong_client_number_is_refused(labs, client, message):
    with pytest.raises(UserError, match=message):
        run_app(labs_config(labs), [dict(client=0), dict(client=client)])


def test_a_site_that_changes_during_the_run_is_left_out(labs):
    def meddle(grid, node, kind, round):
        if node == SECOND and round == 2:
            rename_target(labs / "lab1.csv")
            grid.nodes[node] = dict(client=1, options="federation.clients.1.target_columns=z")

    run_app(labs_config(labs), meddle=meddle)
    assert [reason and reason[:25] for reason in attendance(labs)] == [
        None,
        *["its data_info has changed"] * 2,
    ]


def test_a_run_is_not_resumed_on_other_target_columns(labs):
    run_app(labs_config(labs, train_cfg=dict(max_epochs=1), param_scheduler=None))
    for lab in range(2):
        rename_target(labs / f"lab{lab}.csv")
    nodes = [dict(client=lab, options=f"federation.clients.{lab}.target_columns=z") for lab in range(2)]
    with pytest.raises(UserError, match="the run to resume had"):
        run_app(labs_config(labs, param_scheduler=None), nodes, resume=True)


def test_a_resume_reports_a_site_whose_table_has_grown(labs, caplog):
    run_app(labs_config(labs, train_cfg=dict(max_epochs=1), param_scheduler=None))
    write_labs(labs, sizes=(14, 30))
    run_app(labs_config(labs, train_cfg=dict(max_epochs=2), param_scheduler=None), resume=True)
    assert "The data of site 1 has changed: it had 22 training samples, and has 30." in caplog.text


def test_a_node_that_is_no_site_is_mentioned_once_and_ignored(labs, caplog):
    run_app(labs_config(labs), [dict(client=0), dict(client=1), {"partition-id": 0}])
    assert caplog.text.count("Node 102 takes no part: its node config needs client=N") == 1
    assert attendance(labs) == [None] * 3


def test_without_enough_sites_the_run_does_not_start(labs):
    with pytest.raises(RunError, match="No site has answered as client 0, 1 within 3 s"):
        run_app(labs_config(labs), nodes=0)


@pytest.mark.parametrize(
    ("option", "message"), [({"min_replies": 3}, "asks only 2 sites"), ({"timeout": "long"}, "timeout")]
)
def test_a_wrong_run_config_is_refused(labs, option, message):
    with pytest.raises(UserError, match=message):
        run_app(labs_config(labs), **option)


def test_a_score_that_no_site_gives_is_refused_before_the_first_round(labs):
    def meddle(grid, node, kind, round):
        assert kind == "query"

    config = labs_config(labs, holdout=0.3, default_hooks=dict(checkpoint=dict(save_best="rsme", rule="less")))
    with pytest.raises(ConfigError, match=r"save_best: No metric gives 'rsme'\. Did you mean 'rmse'"):
        run_app(config, meddle=meddle)
    assert RunFolder.latest(labs / "flower") is None


def test_a_missing_file_of_the_servers_own_is_reported_before_any_site_is_asked(labs):
    absent = dict(dataset=dict(type="MoleculeDataset", path="absent.csv", target_columns="y"))
    with pytest.raises(ConfigError, match=r"val_dataloader\.dataset\.path"):
        run_app(labs_config(labs, val_dataloader=absent), meddle=lambda *_: pytest.fail("a site was asked"))
