"""The values of a config file with their origins, and how two such layers are merged."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmtrain.config.origins import Origins
from mmtrain.config.tree import ABSENT, DELETE, join, rebuild, same
from mmtrain.errors import Mistake


@dataclass
class Layer:
    values: dict[str, Any] = field(default_factory=dict)
    origins: Origins = field(default_factory=Origins)
    # The variables that some file reads, each with a key that it went into, or with "".
    read: set[tuple[str, str]] = field(default_factory=set)
    # What the file imports or defines: no settings, but `read_base()` hands them on.
    helpers: dict[str, Any] = field(default_factory=dict)
    # Every file that went into this one, bases first and itself last.
    lineage: dict[Path, "Layer"] = field(default_factory=dict)

    def overlay(self, values: dict[str, Any], origins: Origins) -> None:
        """Put `values` on top: dicts merge unless they say `_delete_=True`, and the rest replaces."""
        self.values = self.merged(self.values, values, origins, "")

    def merged(self, old: Any, new: Any, origins: Origins, key: str) -> Any:
        if not (isinstance(old, dict) and isinstance(new, dict)) or new.get(DELETE):
            self.origins.take(key, origins, key)
            return _without_delete(rebuild(new))
        if key:
            self.origins[key] = origins.of(key)
        names = [name for name in new if name != DELETE]
        return old | {name: self.merged(old.get(name), new[name], origins, join(key, name)) for name in names}

    def default(self, key: str, value: Any, cause: str) -> None:
        """Set `key` unless it has a value. It gets the origin of the key `cause`."""
        *parents, name = key.split(".")
        holder = self.values
        for parent in parents:
            holder[parent] = holder = holder.get(parent) or {}
        if holder.get(name) is None:
            holder[name] = value
            self.origins.take(key, self.origins, cause)

    def add_base(self, other: "Layer") -> list[Mistake]:
        """Join a sibling base. Each may change what a shared ancestor set; returns where they disagree."""
        ancestor: dict[str, Any] = {}
        for path, layer in self.lineage.items():
            if path in other.lineage:
                ancestor |= layer.values
        clashes: list[Mistake] = []
        for name, value in other.values.items():
            ours = self.values.get(name, ABSENT)
            shared = ABSENT if ours is ABSENT else ancestor.get(name, ABSENT)
            self.values[name] = self._three_way(shared, ours, value, other, name, clashes)
        self.read |= other.read
        self.lineage |= other.lineage
        return clashes

    def _three_way(self, shared: Any, ours: Any, theirs: Any, other: "Layer", key: str, clashes: list[Mistake]) -> Any:
        if same(ours, theirs) or same(theirs, shared):
            return ours
        if same(ours, shared):
            self.origins.take(key, other.origins, key)
            return rebuild(theirs)
        sides = (shared, ours, theirs)
        # Arguments meant for one type must not be mixed into another's.
        if all(isinstance(side, dict) for side in sides) and same(ours.get("type"), theirs.get("type")):
            merged = {}
            for name in ours | theirs:
                shared_item, our_item, their_item = (side.get(name, ABSENT) for side in sides)
                merged[name] = self._three_way(shared_item, our_item, their_item, other, join(key, name), clashes)
            return {name: value for name, value in merged.items() if value is not ABSENT}
        message = f"Two bases disagree: {self.origins.of(key)} sets this too. Set it in one of them only."
        clashes.append(Mistake(message, key, other.origins.of(key)))
        return ours


def _without_delete(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_delete(item) for name, item in value.items() if name != DELETE}
    return value
