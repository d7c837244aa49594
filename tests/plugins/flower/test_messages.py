"""What leaves a site."""

import json

import pytest
import torch
from flwr.app import ConfigRecord, RecordDict
from flwr.common.serde import message_to_proto
from hypothesis import given
from hypothesis import strategies as st

from mmtrain.errors import UserError
from mmtrain.plugins.flower.letters import Letter, OtherFormat
from mmtrain.plugins.flower.node_config import NodeConfig, NodeConfigError
from tests.plugins.chem.helpers import series
from tests.plugins.flower.helpers import labs_config, run_app
from tests.toy import stored


def numbers_in(value):
    return sum(map(numbers_in, value.values())) if isinstance(value, dict) else isinstance(value, int | float)


def test_only_weights_counts_sums_and_metrics_leave_a_site(labs):
    metrics = [dict(type=name) for name in ("RMSE", "R2", "SpearmanCorrCoef")]  # each keeps all its rows
    grid = run_app(labs_config(labs, holdout=0.3, val_evaluator=metrics, train_cfg=dict(max_epochs=1)))
    weights = {name: tuple(value.shape) for name, value in stored(labs / "flower")["state_dict"].items()}
    errors = ["count", "squared_error", "absolute_error"]
    sums = [f"0.{name}" for name in errors] + [f"1.{name}" for name in (*errors, "target", "squared_target")]
    allowed = {
        "query": ({"shapes", "score_names"}, {"statistics": dict.fromkeys(["count", "sum", "squares"], (1,))}),
        "train": ({"losses", "loss_scale"}, {"weights": weights}),
        "evaluate": ({"scores"}, {"sums": dict.fromkeys(sums, (1,))}),
    }
    assert sorted(reply.metadata.message_type for reply in grid.replies) == sorted([*allowed] * 2)
    for reply in grid.replies:
        fields, arrays = allowed[reply.metadata.message_type]
        content = reply.content
        assert set(content) == {"values", *arrays}
        assert set(content["values"]) == {"format_version", "json"}
        for group, shapes in arrays.items():
            assert {name: tuple(array.shape) for name, array in content[group].items()} == shapes
        values = json.loads(content["values"]["json"])
        assert set(values) == {"client", "name", "data_info", "size", *fields}
        assert values["data_info"] == {"target_names": ["y"]}
        assert values.get("score_names") in (None, ["rmse", "r2", "spearman_corr_coef"])
        for scores in (values.get("losses", {}), values.get("scores", {})):
            assert numbers_in(scores) == len(scores) <= 3
        wire = message_to_proto(reply).SerializeToString()
        assert not [text for text in (*series(36), "lab0.csv", "lab1.csv") if text.encode() in wire]


def test_an_error_that_quotes_the_data_stays_in_the_sites_log(labs, caplog):
    with (labs / "lab1.csv").open("a") as file:
        file.write("m99,CCO,trade secret\n")
    grids = []
    with pytest.raises(UserError, match=r"Refused site 1: .* the target column 'y'") as refusal:
        run_app(labs_config(labs), meddle=lambda grid, *_: grids.append(grid))
    wire = b"".join(message_to_proto(reply).SerializeToString() for reply in grids[0].replies)
    assert b"secret" not in wire and b"lab1.csv" not in wire and "secret" not in str(refusal.value)
    assert "trade secret" in caplog.text


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.bool])
@pytest.mark.parametrize("shape", [(), (0,), (3, 2)])
def test_a_tensor_arrives_with_its_values_and_shape(dtype, shape):
    tensor = (torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 99).to(dtype).t()
    arrived = Letter.unpack(Letter({}, {"weights": {"a.b": tensor}}).pack()).tensors["weights"]["a.b"]
    torch.testing.assert_close(arrived.to(dtype), tensor, rtol=0, atol=0)


@pytest.mark.parametrize("content", [{}, {"values": ConfigRecord({"format_version": 2})}])
def test_a_message_of_another_format_is_refused(content):
    with pytest.raises(OtherFormat, match="same version"):
        Letter.unpack(RecordDict(content))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "needs client=N"),
        ({"client": "0"}, "needs client=N"),
        ({"client": -1}, "needs client=N"),
        ({"client": 0, "dta": "a.csv"}, "'dta', where 'data' may be meant"),
        ({"client": 0, "data": ""}, "is empty"),
        ({"client": 0, "name": "two\nlines"}, "one line of text"),
        ({"client": 0, "options": "a='b"}, "quotes"),
    ],
)
def test_a_mistake_in_the_node_config_is_named(values, message):
    with pytest.raises(NodeConfigError, match=message):
        NodeConfig.read(values)


def test_the_node_config_may_hold_keys_of_other_apps():
    values = {"client": 1, "partition-id": 7, "options": "a=1 b='x y'"}
    assert NodeConfig.read(values) == NodeConfig(1, None, None, ["a=1", "b=x y"])


@given(st.dictionaries(st.sampled_from(["client", "name", "data", "options"]), st.integers() | st.text()))
def test_any_node_config_is_read_or_refused_cleanly(values):
    try:
        assert NodeConfig.read(values).client == values["client"]
    except NodeConfigError as error:
        assert "node config" in str(error)
