import weakref

import numpy as np
import pytest
import torch

from mmtrain.errors import ConfigError
from mmtrain.federation import FedAvg, Update
from mmtrain.registry import AGGREGATORS

NAMES = ["FedAvg", "FedAvgM", "FedAdam", "FedMedian", "FedTrimmedAvg"]


@pytest.mark.parametrize("clients", [5, 6])
@pytest.mark.parametrize(
    ("name", "ours", "theirs"),
    [
        ("FedAvg", {}, {}),
        ("FedAvgM", dict(lr=0.8, momentum=0.6), dict(server_learning_rate=0.8, server_momentum=0.6)),
        ("FedAdam", dict(lr=0.05, betas=(0.8, 0.9), eps=0.01), dict(eta=0.05, beta_1=0.8, beta_2=0.9, tau=0.01)),
        ("FedMedian", {}, {}),
        ("FedTrimmedAvg", dict(trim=0.25), dict(beta=0.25)),
    ],
)
def test_four_rounds_equal_those_of_flowers_strategy(name, ours, theirs, clients):
    from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
    from flwr.server import strategy

    def packed(weights):
        return ndarrays_to_parameters([value.numpy() for value in weights.values()])

    torch.manual_seed(0)
    weights = {"weight": torch.randn(4, 3), "bias": torch.randn(4)}
    aggregator = AGGREGATORS.build(dict(type=name, **ours))
    flower = getattr(strategy, name)(initial_parameters=packed(weights), **theirs)
    for round in range(1, 5):
        updates = [
            Update(client, 3 + 7 * client, {key: value + torch.randn_like(value) for key, value in weights.items()})
            for client in range(clients)
        ]
        replies = [(None, FitRes(Status(Code.OK, ""), packed(u.weights), u.size, {})) for u in updates]
        expected = parameters_to_ndarrays(flower.aggregate_fit(round, replies, [])[0])
        weights = aggregator(weights, updates, set(weights))
        for value, wanted in zip(weights.values(), expected, strict=True):
            np.testing.assert_allclose(value.numpy(), wanted, atol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_buffers_skip_the_server_optimizer_and_keep_their_types(name):
    def state(value, count):
        return {
            "weight": torch.tensor([value]),
            "running_var": torch.tensor([value]),
            "num_batches_tracked": torch.tensor(count),
            "mask": torch.tensor([-torch.inf, 0.1]),
            "flag": torch.tensor([True, False]),
        }

    aggregator, weights = AGGREGATORS.build(dict(type=name)), state(9.0, 0)
    for _ in range(2):
        updates = [Update(0, 5, state(1.0, 3)), Update(1, 5, state(2.0, 8))]
        weights = aggregator(weights, updates, {"weight"})
    expected = state(1.5, 6)
    assert (weights.pop("weight") == expected.pop("weight")) == (name not in ("FedAvgM", "FedAdam"))
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", NAMES[:3])
def test_averaging_lets_go_of_each_update_before_the_next_but_one(name):
    alive = []

    def updates():
        for client in range(20):
            assert sum(ref() is not None for ref in alive) <= 2
            value = torch.ones(3)
            alive.append(weakref.ref(value))
            yield Update(client, 1, {"weight": value})

    AGGREGATORS.build(dict(type=name))({"weight": torch.zeros(3)}, updates(), {"weight"})
    assert len(alive) == 20


def test_half_precision_weights_are_summed_without_overflow():
    weights = {"weight": torch.tensor([300.0], dtype=torch.float16)}
    assert FedAvg()(weights, [Update(0, 10**6, weights)] * 2, {"weight"})["weight"].item() == 300


@pytest.mark.parametrize(
    ("cfg", "key"),
    [
        (dict(type="FedAvgM", momentum=1.0), "momentum"),
        (dict(type="FedAvgM", lr="fast"), "lr"),
        (dict(type="FedAdam", betas=0.9), "betas"),
        (dict(type="FedTrimmedAvg", trim=0.5), "trim"),
    ],
)
def test_a_value_out_of_range_is_refused_by_name(cfg, key):
    with pytest.raises(ConfigError, match=f"^{key}: Expected"):
        AGGREGATORS.build(cfg)
