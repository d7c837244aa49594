import copy
import pickle

import pytest
import torch

from mmtrain.errors import ConfigError
from mmtrain.plugins.chem import MPNN, GraphBatch
from tests.plugins.chem.helpers import DRUGS, batch_of
from tests.plugins.chem.pyg_mpnn import PygMPNN

BONDLESS = ["C", "[Na+].[Cl-]"]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return MPNN(num_outputs=2)


def outputs_and_gradients(model, graph):
    x = graph.x.clone().requires_grad_()
    outputs = model(graph.replace(x=x))
    (outputs * torch.linspace(-1, 2, outputs.numel()).view_as(outputs)).sum().backward()
    gradients = {name: weight.grad for name, weight in model.named_parameters()}
    return outputs, x.grad, gradients


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 2e-6)])
@pytest.mark.parametrize("smiles", [[*DRUGS, *BONDLESS], ["CCO"]], ids=["many", "one"])
def test_outputs_and_gradients_equal_those_of_pyg_layers(model, smiles, dtype, tolerance):
    oracle, graph = PygMPNN(model).to(dtype), batch_of(smiles).to(dtype)
    *ours, our_gradients = outputs_and_gradients(model.to(dtype), graph)
    *theirs, their_gradients = outputs_and_gradients(oracle, graph)
    torch.testing.assert_close(ours, theirs, atol=tolerance, rtol=0)
    for name, gradient in our_gradients.items():
        assert gradient.any(), name
        torch.testing.assert_close(gradient, their_gradients[oracle.names[name]], atol=tolerance, rtol=tolerance)


def test_frozen_weights_leave_the_gradient_of_the_input_as_it_is(model):
    _, expected, _ = outputs_and_gradients(model, batch_of(DRUGS))
    _, found, _ = outputs_and_gradients(model.requires_grad_(False), batch_of(DRUGS))
    assert torch.equal(found, expected)


def test_a_batch_with_no_bond_at_all_trains(model):
    outputs, _, gradients = outputs_and_gradients(model, batch_of(BONDLESS))
    torch.testing.assert_close(outputs, model(batch_of([*BONDLESS, "CCO"]))[:2])
    # DDP needs a gradient for every weight.
    assert all(gradient is not None and gradient.isfinite().all() for gradient in gradients.values())


def test_a_prediction_depends_on_neither_the_batch_nor_the_spelling(model):
    spellings = ["C[C@H](N)C(=O)O", "OC(=O)[C@@H](N)C", "[H]OC(=O)[C@@H](N)C"]
    outputs = model(batch_of([*spellings, *DRUGS]))
    torch.testing.assert_close(outputs[:3], model(batch_of(spellings[:1])).expand(3, -1))
    assert not torch.allclose(outputs[3], outputs[4])


@pytest.mark.parametrize("sum_atoms", [False, True])
def test_only_the_sum_of_atoms_tells_one_copy_of_a_molecule_from_two(sum_atoms):
    torch.manual_seed(0)
    model = MPNN(sum_atoms=sum_atoms)
    one, two, _ = model(batch_of(["CCO", "CCO.CCO", "C"]))
    assert torch.allclose(one, two) != sum_atoms
    torch.testing.assert_close(one, model(batch_of(["CCO"]))[0])


def test_the_same_batch_gives_the_same_bits(model):
    first, second = (outputs_and_gradients(copy.deepcopy(model), batch_of(DRUGS)) for _ in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_follows_full_precision(model, dtype):
    exact, _, exact_gradients = outputs_and_gradients(copy.deepcopy(model), batch_of(DRUGS))
    with torch.autocast("cpu", dtype):
        outputs, _, gradients = outputs_and_gradients(model, batch_of(DRUGS))
    assert outputs.dtype == dtype
    torch.testing.assert_close(outputs.float(), exact, atol=0.01, rtol=0)
    for name, gradient in gradients.items():
        assert torch.cosine_similarity(gradient.flatten(), exact_gradients[name].flatten(), dim=0) > 0.95, name


def test_a_model_in_half_precision_runs(model):
    exact = model(batch_of(DRUGS))
    outputs, _, _ = outputs_and_gradients(model.bfloat16(), batch_of(DRUGS).to(torch.bfloat16))
    torch.testing.assert_close(outputs.float(), exact, atol=0.01, rtol=0)


def test_a_batch_moves_whole_and_keeps_its_indices_whole_numbers():
    graph = pickle.loads(pickle.dumps(batch_of(DRUGS))).to("meta", torch.float16, non_blocking=True)
    tensors = [value for value in vars(graph).values() if torch.is_tensor(value)]
    assert isinstance(graph, GraphBatch) and len(graph) == len(DRUGS)
    assert all(tensor.is_meta for tensor in tensors)
    assert {tensor.dtype for tensor in tensors} == {torch.float16, torch.int64}


def test_a_batch_holds_the_graphs_that_rdkit_sees():
    from rdkit import Chem

    graph, molecule = batch_of(DRUGS), Chem.MolFromSmiles(".".join(DRUGS))
    assert len(graph.x) == molecule.GetNumAtoms()
    assert graph.edge_index.shape[1] == 2 * molecule.GetNumBonds()
    seen = {}
    for (source, target), features in zip(graph.edge_index.T.tolist(), graph.edge_attr.tolist(), strict=True):
        bond = molecule.GetBondBetweenAtoms(source, target)
        kind = (bond.GetBondType(), bond.GetIsConjugated(), bond.IsInRing(), bond.GetStereo())
        assert seen.setdefault(tuple(features), kind) == kind
    assert len(set(seen.values())) == len(seen) > 5


@pytest.mark.parametrize(
    "pair", [("F/C=C/F", "F/C=C\\F"), ("C[NH3+]", "CN"), ("C1CC1", "C1CCCCC1"), ("CCl", "CBr"), ("[U]", "[He]")]
)
def test_features_tell_molecules_apart_unless_their_elements_are_rare(model, pair):
    first, second = model(batch_of(pair))
    assert torch.allclose(first, second) == (pair[0] == "[U]")


def test_wrong_sizes_and_inputs_are_named(model):
    with pytest.raises(ConfigError, match=r"width: .* at least 1"):
        MPNN(width=0)
    with pytest.raises(ConfigError, match="dropout"):
        MPNN(dropout=20)
    with pytest.raises(ConfigError, match="MPNN takes molecules"):
        model(torch.zeros(3, 4))


def test_compile_leaves_the_model_as_it_is(model, caplog):
    expected = model(batch_of(DRUGS))
    model.compile()
    assert "not compiled" in caplog.text
    assert torch.equal(model(batch_of(DRUGS)), expected)
