"""The nearest features whose logits rank the targets first: a quadratic program, solved exactly.

With u = z − f, the problem is min ‖u‖² subject to A·u ≥ r, with a row for every class but one. Few rows
bind, so we solve for a few, add those that are then violated, and repeat. Each solve is a non-negative
least squares problem (Lawson and Hanson's least distance programming).
"""

import numpy as np
import torch
from torch import Tensor

from mmtrain.errors import ConfigError
from mmtrain.plugins.attack.checks import check_targets

TOLERANCE = 1e-7  # in logits
ROWS_ADDED = 32


def project_features(
    features: Tensor, weight: Tensor, bias: Tensor | None, targets: Tensor, margin: float = 0.2
) -> tuple[Tensor, Tensor]:
    """Move each feature vector the least distance that puts its targets on top, in order.

    Each target's logit ends at least `margin` above the next one's, and the last at least `margin` above
    every other class. The work is done on the CPU in float64, and has no gradient.

    Args:
        features: `(N, D)`, the input of the head.
        weight, bias: `(classes, D)`, and `(classes,)` or None.
        targets: `(N, K)` class indices.

    Returns:
        `projected` `(N, D)`, of the type and device of `features`, and `feasible` `(N,)`. Where no such
        point exists, `feasible` is False and the features come back unchanged.
    """
    check_targets(targets, len(weight))
    if features.shape != (len(targets), weight.shape[1]):
        raise ConfigError(f"Expected features of {(len(targets), weight.shape[1])}, but got {tuple(features.shape)}.")
    start, head = features.detach().cpu().double(), weight.detach().cpu().double()
    logits = start @ head.T if bias is None else start @ head.T + bias.detach().cpu().double()
    problems = [
        _Problem(head.numpy(), row, order, margin)
        for row, order in zip(logits.numpy(), targets.cpu().numpy(), strict=True)
    ]
    # The samples advance together, so that the large matrix is read once a pass and not once a sample.
    unsolved = [problem for problem in problems if problem.feasible and problem.improve(problem.logits)]
    while unsolved:
        shifts = (torch.from_numpy(np.stack([problem.move for problem in unsolved])) @ head.T).numpy()
        unsolved = [p for p, shift in zip(unsolved, shifts, strict=True) if p.improve(p.logits + shift)]

    feasible = torch.tensor([problem.feasible for problem in problems], dtype=torch.bool)
    moves = np.array([problem.move * problem.feasible for problem in problems]).reshape(start.shape)
    return (start + torch.from_numpy(moves)).to(features), feasible.to(features.device)


class _Problem:
    """One sample. Constraint c says: the logit of `above[c]` is at least `margin` over that of class c."""

    def __init__(self, weight: np.ndarray, logits: np.ndarray, targets: np.ndarray, margin: float) -> None:
        self.weight, self.logits, self.targets, self.margin = weight, logits, targets, margin
        self.above = np.full(len(logits), targets[-1])
        self.above[targets[1:]] = targets[:-1]
        self.rows = targets[1:]
        self.move = np.zeros(weight.shape[1])
        self.length = 0.0
        self.feasible = bool(np.isfinite(logits).all())

    def improve(self, logits: np.ndarray) -> bool:
        """Solve again with the rows that `logits` violate most. False once there is no more to do."""
        violation = self.margin - logits[self.above] + logits
        violation[self.targets[0]] = 0
        violated = np.flatnonzero(violation > TOLERANCE)
        if not len(violated):
            return False
        rows = np.union1d(self.rows, violated[np.argsort(-violation[violated])[:ROWS_ADDED]])
        if self.length and len(rows) == len(self.rows):  # nothing is new: the point is beyond float64
            self.feasible = False
            return False
        above = self.above[rows]
        needed = self.margin - self.logits[above] + self.logits[rows]
        move, binding = _least_distance(self.weight[above] - self.weight[rows], needed)
        if move is None:
            self.feasible = False
            return False
        # Slack rows may go while the move grows, since then no set of rows can come back.
        length = float(move @ move)
        self.rows = rows[binding] if length > self.length else rows
        self.move, self.length = move, max(length, self.length)
        return True


def _least_distance(a: np.ndarray, r: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """The shortest u with a·u ≥ r, or None if there is none, and which rows bind."""
    from scipy.optimize import nnls

    # With rows of length 1 and distances near 1, one threshold suits heads of any scale.
    norms = np.sqrt(np.einsum("ij,ij->i", a, a))
    norms[norms == 0] = 1
    scale = (r / norms).max()
    columns = np.column_stack([a, r / scale]) / norms[:, None]
    unit = np.zeros(columns.shape[1])
    unit[-1] = 1
    y, residual = nnls(columns.T, unit, maxiter=100 * len(r))
    binding = y > 0
    if residual < 1e-9:
        return None, binding
    move = (y @ columns)[:-1] * (scale / residual**2)
    if (r - a @ move).max() > TOLERANCE / 10:  # a far point loses digits in that division
        move = np.linalg.lstsq(a[binding], r[binding], rcond=None)[0]
    return (move if (r - a @ move).max() <= TOLERANCE else None), binding
