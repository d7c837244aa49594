from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize

from mmtrain.errors import ConfigError
from mmtrain.plugins.attack import project_features


def problem(size, width, classes, k, seed=0):
    generator = torch.Generator().manual_seed(seed)
    features, weight, bias = (
        torch.randn(shape, generator=generator, dtype=torch.float64)
        for shape in ((size, width), (classes, width), (classes,))
    )
    targets = torch.stack([torch.randperm(classes, generator=generator)[:k] for _ in range(size)])
    return features, weight, bias, targets


def constraints(weight, bias, order, margin=0.2):
    """A and r of A·z ≥ r, written out in full."""
    order = order.tolist()
    pairs = [
        *pairwise(order),
        *((order[-1], j) for j in range(len(bias)) if j not in order),
    ]
    upper, lower = map(list, zip(*pairs, strict=True))
    return (weight[upper] - weight[lower]).numpy(), (margin - bias[upper] + bias[lower]).numpy()


def slsqp(start, a, r):
    return minimize(
        lambda z: ((z - start) @ (z - start) / 2, z - start),
        start,
        jac=True,
        method="SLSQP",
        constraints=dict(type="ineq", fun=lambda z: a @ z - r, jac=lambda z: a),
        options=dict(ftol=1e-13, maxiter=500),
    ).x


def test_a_case_worked_out_on_paper():
    # The logits are the features. Class 1 must gain 1.2 on class 0, and each gives half.
    features = torch.tensor([[1.0, 0.0, -5.0], [0.0, 3.0, 1.0]])
    projected, feasible = project_features(features, torch.eye(3), None, torch.tensor([[1], [1]]))
    torch.testing.assert_close(projected, torch.tensor([[0.4, 0.6, -5.0], [0.0, 3.0, 1.0]]))
    assert feasible.tolist() == [True, True]


@pytest.mark.parametrize(("width", "classes", "k"), [(16, 10, 1), (16, 10, 9), (40, 150, 5), (64, 200, 20)])
def test_it_equals_a_general_solver(width, classes, k):
    features, weight, bias, targets = problem(3, width, classes, k)
    projected, feasible = project_features(features, weight, bias, targets, margin=0.5)
    assert feasible.all()
    for start, ours, order in zip(features.numpy(), projected.numpy(), targets, strict=True):
        a, r = constraints(weight, bias, order, 0.5)
        assert (a @ ours - r).min() > -1e-7
        np.testing.assert_allclose(ours, slsqp(start, a, r), atol=1e-6)


@settings(max_examples=40)
@given(st.integers(1, 8), st.integers(1, 9), st.sampled_from([1e-4, 1.0, 1e3]), st.integers(0, 1000))
def test_narrow_heads_are_feasible_exactly_when_a_linear_program_says_so(width, k, scale, seed):
    features, weight, bias, targets = problem(4, width, 10, k, seed)
    projected, feasible = project_features(features, weight * scale, bias, targets)
    for row, order in enumerate(targets):
        a, r = constraints(weight, bias, order)
        assert feasible[row] == linprog(np.zeros(width), -a, -r, bounds=(None, None)).success
        if feasible[row]:
            assert (scale * a @ projected[row].numpy() - r).min() > -2e-7
        else:
            assert torch.equal(projected[row], features[row])


def test_classes_with_equal_weights_cannot_be_parted():
    weight = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    projected, feasible = project_features(torch.ones(2, 2), weight, torch.zeros(3), torch.tensor([[0], [2]]))
    assert feasible.tolist() == [False, True]
    assert projected.isfinite().all()


@pytest.mark.parametrize(
    ("targets", "message"),
    [([0, 1, 2], "below the number of classes, 3"), ([1, 1], "different"), ([3], "has 3 classes")],
)
def test_wrong_targets_are_refused(targets, message):
    with pytest.raises(ConfigError, match=message):
        project_features(torch.zeros(1, 3), torch.eye(3), None, torch.tensor([targets]))
