"""The tensors that travel between the server and the clients."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from torch import Tensor, nn

Weights = dict[str, Tensor]
EXTRA_STATE = "_extra_state"


def copy_weights(module: nn.Module) -> Weights:
    """A copy, on the CPU, of the parameters and buffers that a checkpoint would hold."""
    return {
        name: value.to("cpu", copy=True)
        for name, value in module.state_dict().items()
        if isinstance(value, Tensor) and not name.endswith(EXTRA_STATE)
    }


def load_weights(module: nn.Module, weights: Weights) -> None:
    """Put back what `copy_weights` gave."""
    module.load_state_dict(weights, strict=False)


def trainable_names(module: nn.Module) -> set[str]:
    """The names of the weights that are learnt by gradient, which a server optimizer may step."""
    return {name for name, value in module.named_parameters(remove_duplicate=False) if value.requires_grad}


def first_broken(weights: Weights, before: Weights) -> str | None:
    """The name of a tensor that has gained a NaN or an infinity. A mask may have had them all along."""
    for name, value in weights.items():
        finite = value.isfinite()
        if not finite.all() and (before[name].isfinite() & ~finite).any():
            return name
    return None


@contextmanager
def extra_state_kept(module: nn.Module) -> Iterator[None]:
    """Undo changes to `get_extra_state()`: it cannot be averaged, and must not reach the next client."""
    owners = [part for part in module.modules() if type(part).get_extra_state is not nn.Module.get_extra_state]
    states = [deepcopy(owner.get_extra_state()) for owner in owners]
    try:
        yield
    finally:
        for owner, state in zip(owners, states, strict=True):
            owner.set_extra_state(state)
