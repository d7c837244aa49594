"""Keeping molecules with the same core together."""

import random
from collections import defaultdict
from typing import Any

from mmtrain.data.fields import per_sample
from mmtrain.data.splits import RandomSplit
from mmtrain.errors import ConfigError
from mmtrain.registry import SPLITS


def scaffolds_of(dataset: Any) -> list[str]:
    """Each sample's Bemis-Murcko scaffold as a SMILES. Molecules with no ring share the scaffold ""."""
    scaffolds = per_sample(dataset, "scaffolds")
    if scaffolds is None:
        raise ConfigError("Scaffolds need a data set of molecules, such as MoleculeDataset or MoleculeNet.")
    return scaffolds


@SPLITS.register_module()
class ScaffoldSplit(RandomSplit):
    """A split in which no scaffold is in two parts, so that the test is of new chemistry.

    Scaffolds are dealt in a seeded random order, each to the part with most room left. Those
    too large for half of the smallest part go first, so validation and test sets hold many scaffolds.
    """

    def __call__(self, dataset: Any) -> tuple[list[int], list[int], list[int]]:
        by_scaffold = defaultdict(list)
        for index, scaffold in enumerate(scaffolds_of(dataset)):
            by_scaffold[scaffold].append(index)
        wanted = self.sizes(len(dataset))
        used = [part for part in range(3) if wanted[part]]
        if len(by_scaffold) < len(used):
            raise ConfigError(
                f"The molecules have {len(by_scaffold)} scaffold(s), too few for {len(used)} parts. Use RandomSplit."
            )
        groups = [by_scaffold[scaffold] for scaffold in sorted(by_scaffold)]
        random.Random(self.seed).shuffle(groups)
        large = min(wanted[part] for part in used) / 2
        groups.sort(key=lambda group: -len(group) if len(group) > large else 0)
        parts: tuple[list[int], list[int], list[int]] = ([], [], [])
        for dealt, group in enumerate(groups):
            empty = [part for part in used if not parts[part]]
            choices = empty if len(empty) == len(groups) - dealt else used
            parts[max(choices, key=lambda part: wanted[part] - len(parts[part]))].extend(group)
        return sorted(parts[0]), sorted(parts[1]), sorted(parts[2])
