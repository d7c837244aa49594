import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from mmtrain import BaseTrainer
from mmtrain.engine.optimizer import OptimSettings
from mmtrain.errors import ConfigError
from mmtrain.federation import LocalSettings, Round, train_client
from mmtrain.federation.batches import ClientLoader
from mmtrain.federation.weights import copy_weights
from tests.federation.helpers import Plane, PlaneNet, assert_same_bits


class Counting(BaseTrainer):
    """Scales its loss by the steps it has ever taken, so state that leaks between clients shows."""

    steps = 0

    def compute_losses(self, batch):
        self.steps += 1
        self.log("epoch_seen", self.current_epoch)
        return {"mse": F.mse_loss(self.model(batch[0]), batch[1]) / self.steps}

    def get_extra_state(self):
        return self.steps

    def set_extra_state(self, state):
        self.steps = state


class Plain(BaseTrainer):
    def compute_losses(self, batch):
        return {"mse": F.mse_loss(self.model(batch[0]), batch[1])}


def settings(steps, batch_size=8, proximal_mu=0.0, **optim_wrapper):
    optim = OptimSettings(dict(optimizer=dict(type="SGD", lr=99.0), **optim_wrapper))
    return LocalSettings(dict(batch_size=batch_size), optim, seed=0, steps=steps, proximal_mu=proximal_mu)


def start(kind=Plain, **model):
    torch.manual_seed(0)
    module = kind(PlaneNet(**model))
    return module, Round(2, copy_weights(module), [dict(lr=0.1)])


def test_an_update_depends_on_the_seed_the_round_and_the_client_alone():
    module, round = start(Counting, noisy=True)
    data, local = Plane(24, jitter=0.1), settings(5)
    first = train_client(module, data, 1, round, local)
    for other in (
        train_client(module, data, 0, round, local),
        train_client(module, data, 1, replace(round, index=3), local),
        train_client(module, data, 1, round, replace(local, seed=1)),
    ):
        assert other.losses["loss"] != first.losses["loss"]
    torch.manual_seed(5)
    before = torch.get_rng_state()
    again = train_client(module.eval(), data, 1, round, replace(local, loader=dict(batch_size=8, num_workers=1)))
    assert_same_bits(again.weights, first.weights)
    assert torch.equal(torch.get_rng_state(), before)


def test_log_and_current_epoch_work_with_no_lightning_trainer():
    module, round = start(Counting)
    update = train_client(module, Plane(24), 0, round, settings(3))
    assert (update.size, update.losses["epoch_seen"]) == (24, 2)
    assert update.losses["loss"] == update.losses["mse"]


def test_clipping_and_the_proximal_term_equal_a_loop_written_out():
    (module, round), data = start(), Plane(8)
    model, anchor = copy.deepcopy(module.model), copy.deepcopy(module.model)
    for _ in range(3):
        model.zero_grad()
        F.mse_loss(model(data.inputs), data.targets).backward()
        for own, received in zip(model.parameters(), anchor.parameters(), strict=True):
            own.grad += 4.0 * (own - received).detach()
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5) > 0.5
        torch.optim.SGD(model.parameters(), lr=0.1).step()
    train_client(module, data, 0, round, settings(3, proximal_mu=4.0, clip_grad=dict(max_norm=0.5)))
    torch.testing.assert_close(module.model.state_dict(), model.state_dict())


@pytest.mark.parametrize("counts", [4, 7])
def test_accumulated_batches_equal_one_large_batch_also_in_a_short_window(counts):
    (module, round), data = start(), Plane(32)
    whole = train_client(module, data, 0, round, settings(1, batch_size=32))
    parts = train_client(module, data, 0, round, settings(4, accumulative_counts=counts))
    torch.testing.assert_close(parts.weights, whole.weights)


def test_bf16_learns_inside_a_callers_autocast_and_gives_the_same_bits_outside():
    (module, round), data = start(), Plane(64)
    round = replace(round, precision="bf16-mixed")
    with torch.autocast("cpu", torch.bfloat16):
        inside = train_client(module, data, 0, round, settings(40))
    assert F.mse_loss(module.model(data.inputs), data.targets) < 0.05 * data.targets.var()
    assert_same_bits(train_client(module, data, 0, round, settings(40)).weights, inside.weights)


def test_an_fp16_overflow_skips_its_step_and_lowers_the_scale_for_the_next_round():
    module, round = start()
    update = train_client(module, Plane(8), 0, replace(round, precision="16-mixed", loss_scale=2.0**30), settings(2))
    assert_same_bits(update.weights, round.weights)
    assert update.loss_scale == 2.0**28


@pytest.mark.parametrize(
    ("size", "drop_last", "steps", "epochs", "lengths"),
    [
        (10, False, 4, None, [4, 4, 2, 4]),
        (10, True, 3, None, [4, 4, 4]),
        (10, False, None, 2, [4, 4, 2, 4, 4, 2]),
        (3, True, 2, None, [3, 3]),
        (1, True, None, 1, [1]),
    ],
)
def test_a_client_gets_its_batches_however_small_it_is(size, drop_last, steps, epochs, lengths):
    loader = ClientLoader(Plane(size), dict(batch_size=4, drop_last=drop_last), 0, steps, epochs)
    assert [len(inputs) for inputs, _ in loader] == lengths


def test_each_pass_holds_every_sample_in_a_new_order():
    first, second = ClientLoader(Plane(10), dict(batch_size=10), 0, None, 2).batches
    assert first != second and sorted(first) == sorted(second) == list(range(10))


def test_a_sampler_of_the_users_own_is_refused():
    with pytest.raises(ConfigError, match="Each client shuffles its own samples"):
        ClientLoader(Plane(10), dict(sampler=[0, 1]), 0, 1, None)
