"""Clients that hold different chemistry."""

from typing import Any

from mmtrain.federation import GroupPartition
from mmtrain.plugins.chem.scaffolds import scaffolds_of
from mmtrain.registry import PARTITIONS


@PARTITIONS.register_module()
class ScaffoldPartition(GroupPartition):
    """Clients that differ in their Bemis-Murcko scaffolds, and the more so the smaller `alpha` is."""

    def groups(self, dataset: Any) -> list[str]:
        return scaffolds_of(dataset)
