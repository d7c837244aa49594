"""One molecule, and a batch of them laid out for the network."""

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data._utils.collate import default_collate_fn_map

from mmtrain.plugins.chem.features import ATOM_WIDTH, BOND_FEATURES


@dataclass(slots=True, eq=False)
class Graph:
    """A featurised molecule.

    Attributes:
        atoms: `(atoms, properties)`: the columns that are 1 in each atom's features.
        bonds: `(bonds, 3)`: the two atoms and the kind of each bond.
    """

    atoms: np.ndarray
    bonds: np.ndarray


@dataclass(eq=False)
class GraphBatch:
    """Molecules as one graph. A bond is an edge each way, and edges are sorted by kind, then by target.

    The edges of one kind into one atom form a *bundle*. They share a matrix, so they can be summed first.

    Attributes:
        x: `(atoms, ATOM_WIDTH)` features.
        batch: `(atoms,)`: the molecule of each atom, ascending.
        molecule_starts: `(molecules,)`: the first atom of each.
        edge_index: `(2, edges)`: source and target atoms.
        kinds: `(kinds, BOND_WIDTH)`: the features of each kind of bond in the batch.
        bundle_counts: How many bundles each kind has.
        bundle_starts: `(bundles,)`: the first edge of each.
        inbox: `(bundles,)`: the bundles in order of their target.
        inbox_starts: `(atoms,)`: where each atom's bundles start in `inbox`.
    """

    x: Tensor
    batch: Tensor
    molecule_starts: Tensor
    edge_index: Tensor
    kinds: Tensor
    bundle_counts: list[int]
    bundle_starts: Tensor
    inbox: Tensor
    inbox_starts: Tensor

    @classmethod
    def of(cls, graphs: Sequence[Graph]) -> "GraphBatch":
        sizes = np.array([len(graph.atoms) for graph in graphs])
        starts, count = sizes.cumsum() - sizes, sizes.sum()
        x = np.zeros((count, ATOM_WIDTH), dtype=np.float32)
        np.put_along_axis(x, np.concatenate([graph.atoms for graph in graphs]), 1, axis=1)

        bonds = np.concatenate([graph.bonds for graph in graphs]).T.astype(np.int64)
        ends = bonds[:2] + starts.repeat([len(graph.bonds) for graph in graphs])
        edges = np.hstack([ends, ends[::-1]])
        keys = np.tile(bonds[2], 2) * count + edges[1]
        order = keys.argsort(kind="stable")
        bundles, bundle_starts = np.unique(keys[order], return_index=True)
        bundle_kinds, targets = np.divmod(bundles, count)
        kinds, bundle_counts = np.unique(bundle_kinds, return_counts=True)
        inbox_sizes = np.bincount(targets, minlength=count)
        return cls(
            x=torch.from_numpy(x),
            batch=torch.from_numpy(np.arange(len(graphs)).repeat(sizes)),
            molecule_starts=torch.from_numpy(starts),
            edge_index=torch.from_numpy(edges.take(order, axis=1)),
            kinds=torch.from_numpy(BOND_FEATURES[kinds]),
            bundle_counts=bundle_counts.tolist(),
            bundle_starts=torch.from_numpy(bundle_starts),
            inbox=torch.from_numpy(targets.argsort(kind="stable")),
            inbox_starts=torch.from_numpy(inbox_sizes.cumsum() - inbox_sizes),
        )

    def __len__(self) -> int:
        return len(self.molecule_starts)

    @property
    def edge_attr(self) -> Tensor:
        """`(edges, BOND_WIDTH)`: with `x`, `edge_index` and `batch`, what a PyG layer takes."""
        bundle_sizes = self.bundle_starts.diff(append=self.batch.new_tensor([self.edge_index.shape[1]]))
        by_bundle = self.kinds.repeat_interleave(self.batch.new_tensor(self.bundle_counts), dim=0)
        return by_bundle.repeat_interleave(bundle_sizes, dim=0)

    def replace(self, **changes: Any) -> "GraphBatch":
        return dataclasses.replace(self, **changes)

    def to(self, *args: Any, **kwargs: Any) -> "GraphBatch":
        """As `Tensor.to`. A dtype applies to the features alone."""
        like = self.x.new_empty(0).to(*args, **kwargs)
        # A copy to a GPU need never be waited for, and Lightning says so only to plain tensors.
        non_blocking = kwargs.get("non_blocking", like.is_cuda)
        return self._map(
            lambda tensor: tensor.to(like.device, like.dtype if tensor.is_floating_point() else None, non_blocking)
        )

    def pin_memory(self) -> "GraphBatch":
        return self._map(Tensor.pin_memory)

    def _map(self, function: Callable[[Tensor], Tensor]) -> "GraphBatch":
        return self.replace(**{name: function(v) for name, v in vars(self).items() if isinstance(v, Tensor)})


default_collate_fn_map[Graph] = lambda graphs, *, collate_fn_map=None: GraphBatch.of(graphs)
