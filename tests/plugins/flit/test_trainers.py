import copy
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from mmtrain.engine.optimizer import OptimSettings
from mmtrain.errors import ConfigError
from mmtrain.federation import LocalSettings, Round, train_client
from mmtrain.federation.weights import copy_weights
from mmtrain.plugins.chem import MPNN
from mmtrain.plugins.flit import FLITLoss, FLITPlusTrainer, FLITTrainer
from mmtrain.registry import TRAINERS
from tests.federation.helpers import Plane, PlaneNet
from tests.plugins.chem.helpers import batch_of

NAMES = ["FedFocalTrainer", "FLITTrainer", "FedVATTrainer", "FLITPlusTrainer"]
SMILES = ["C", "CCO", "c1ccccc1", "CC(=O)O", "CCN", "C1CC1", "O=C=O", "CCCl"]
MSE = dict(type="MSELoss")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def graphs():
    return batch_of(SMILES)


def task(kind):
    """The task loss, the number of outputs, and targets for eight samples."""
    if kind == "regression":
        return MSE, 1, torch.randn(8, 1)
    if kind == "multiclass":
        return dict(type="CrossEntropyLoss"), 3, torch.arange(8) % 3
    targets = torch.randint(2, (8, 3)).float()
    targets[::2, 0] = targets[:, 2] = torch.nan
    return dict(type="BCEWithLogitsLoss"), 3, targets


def gradient(module, batch, round=1):
    module.zero_grad()
    module.on_local_start(round, 0)
    torch.manual_seed(1)
    module.step_loss(batch).backward()
    return torch.cat([value.grad.flatten() for value in module.model.parameters()])


@pytest.mark.parametrize("on_graphs", [False, True])
@pytest.mark.parametrize("kind", ["regression", "multiclass", "gaps"])
@pytest.mark.parametrize("name", NAMES)
def test_each_method_turns_the_gradient_after_a_plain_first_round(name, kind, on_graphs, graphs):
    loss, outputs, targets = task(kind)
    model = MPNN(outputs, width=8, readout_layers=1) if on_graphs else PlaneNet(outputs)
    batch = (graphs if on_graphs else torch.randn(8, 4), targets)
    supervised = TRAINERS.build(dict(type="SupervisedTrainer", model=model, loss=loss))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(10):  # an untrained classifier finds all samples equally hard
        gradient(supervised, batch)
        optimizer.step()
    plain = gradient(supervised, batch)
    module = TRAINERS.build(dict(type=name, model=model, loss=loss))
    torch.testing.assert_close(gradient(module, batch, round=0), plain)
    assert F.cosine_similarity(gradient(module, batch).double(), plain.double(), dim=0) < 0.999


@pytest.mark.parametrize("layer", [None, "embed"])
@pytest.mark.parametrize("name", NAMES[2:])
def test_vat_sends_gradient_to_the_model_being_trained(name, layer, graphs):
    shared = dict(type=name, model=MPNN(width=8), loss=MSE, vat_layer=layer)
    batch = (graphs, torch.randn(8, 1))
    none, once, twice = (
        gradient(TRAINERS.build(dict(reweight=dict(gamma=0, vat_weight=rho), **shared)), batch) for rho in (0, 50, 100)
    )
    assert (once - none).norm() > 1e-3
    torch.testing.assert_close(twice - once, once - none, atol=1e-5, rtol=1e-3)


def test_the_vat_gradient_of_a_linear_model_is_the_one_worked_out_on_paper():
    model = nn.Linear(4, 1)
    module = FLITPlusTrainer(model, MSE, reweight=dict(gamma=0), vat_eps=2.0)
    gradient(module, (torch.zeros(1, 4), model.bias.detach()[None]))
    # v = (ε·|w|)². The bias gets gradient only because the clean pass is detached.
    torch.testing.assert_close(model.weight.grad, 2 * 2.0**2 * model.weight, rtol=1e-3, atol=0)
    assert model.bias.grad.abs().item() == pytest.approx(2 * 2.0 * model.weight.norm().item(), rel=1e-3)


def test_a_missing_label_is_not_a_zero():
    loss, outputs, targets = task("gaps")
    module = FLITPlusTrainer(PlaneNet(outputs), loss)
    gradient(module, (torch.randn(8, 4), targets))
    assert module.model[-1].bias.grad.ne(0).tolist() == [True, True, False]


def test_the_global_model_is_the_received_one_in_eval_mode():
    module, data = FLITTrainer(PlaneNet(noisy=True), MSE), Plane(8)
    with torch.no_grad():
        of_global = (copy.deepcopy(module.model).eval()(data.inputs) - data.targets).square()
    module.on_local_start(1, 0)
    module.train()
    nn.init.normal_(module.model[-1].weight)
    torch.manual_seed(1)
    expected = FLITLoss()((module.model(data.inputs) - data.targets).square(), global_loss=of_global)
    torch.manual_seed(1)
    torch.testing.assert_close(module.step_loss((data.inputs, data.targets)), expected)


def test_the_global_model_is_in_no_checkpoint_and_is_dropped_at_the_end():
    module = FLITTrainer(PlaneNet(), MSE)
    names = set(module.state_dict())
    module.on_local_start(1, 0)
    assert set(module.state_dict()) == names
    received = weakref.ref(module.global_model.model)
    module.on_local_end()
    gc.collect(0)
    assert received() is None


@pytest.mark.parametrize(("size", "passes"), [(24, [8, 8, 8]), (29, [8, 8, 8, 5])], ids=["even", "with a rest"])
def test_the_global_model_scores_a_sample_once_unless_it_is_augmented(size, passes):
    module, data, scored = FLITTrainer(PlaneNet(), MSE), Plane(size), []
    module.model.register_forward_hook(lambda model, _, out: None if model.training else scored.append(len(out)))
    round = Round(1, copy_weights(module), [{}])
    optim = OptimSettings(dict(optimizer=dict(type="SGD", lr=0.1)))
    settings = LocalSettings(dict(batch_size=8, drop_last=True), optim, seed=0, steps=12)
    cached = train_client(module, data, 0, round, settings)
    assert scored == passes
    data.deterministic = False
    torch.testing.assert_close(train_client(module, data, 0, round, settings).weights, cached.weights)
    assert scored == passes + [8] * 12


def test_validation_uses_the_plain_loss_and_leaves_the_running_mean_alone():
    module, data = FLITPlusTrainer(PlaneNet(), MSE), Plane(8)
    gradient(module, (data.inputs, data.targets))
    mean = module.reweight.running_mean.clone()
    with torch.no_grad():
        loss = module.eval().step_loss((data.inputs, -data.targets))
    torch.testing.assert_close(loss, F.mse_loss(module.model(data.inputs), -data.targets))
    assert torch.equal(module.reweight.running_mean, mean)


def test_the_running_mean_survives_a_checkpoint_and_not_a_new_round():
    module, data = FLITTrainer(PlaneNet(), MSE), Plane(8)
    gradient(module, (data.inputs, data.targets))
    resumed = FLITTrainer(PlaneNet(), MSE)
    resumed.load_state_dict(module.state_dict())
    assert torch.equal(resumed.reweight.running_mean, module.reweight.running_mean)
    resumed.on_local_start(2, 0)
    assert resumed.reweight.running_mean is None


@pytest.mark.parametrize("round", [0, 1])
def test_a_task_loss_that_gives_only_its_mean_is_refused(round):
    module, data = FLITTrainer(PlaneNet(), dict(type=nn.HuberLoss)), Plane(8)
    with pytest.raises(ConfigError, match=r"per.sample|each sample"):
        gradient(module, (data.inputs, data.targets), round)


def test_misspelt_arguments_are_named_with_the_right_spelling():
    with pytest.raises(ConfigError, match=r"vat_layer: .* Did you mean 'embed'"):
        FLITPlusTrainer(MPNN(width=8), MSE, vat_layer="embedd")
    (mistake,) = FLITTrainer.check_arguments(dict(reweight=dict(gama=1)))
    assert str(mistake) == "reweight.gama: FLITLoss has no argument 'gama'. Did you mean 'gamma'?"
