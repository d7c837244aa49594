"""What a message holds: plain values as one JSON text, and named groups of tensors. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from torch import Tensor

FORMAT_VERSION = 1
# Flower's three kinds of message.
GREET, TRAIN, VALIDATE = "query", "train", "evaluate"


class OtherFormat(ValueError):
    """The other side runs a version of mmtrain whose messages differ."""


@dataclass(frozen=True)
class Letter:
    values: dict[str, Any]
    tensors: Mapping[str, Mapping[str, Tensor]] = field(default_factory=dict)

    def pack(self) -> RecordDict:
        # A learning rate may be a tensor.
        text = json.dumps(self.values, default=float)
        content = RecordDict({"values": ConfigRecord({"format_version": FORMAT_VERSION, "json": text})})
        for group, tensors in self.tensors.items():
            content[group] = ArrayRecord({name: _array(value) for name, value in tensors.items()})
        return content

    @classmethod
    def unpack(cls, content: RecordDict) -> "Letter":
        header: Any = content.config_records.get("values") or {}
        if header.get("format_version") != FORMAT_VERSION:
            raise OtherFormat("the server and the site need the same version of mmtrain")
        tensors = {
            group: {name: torch.from_numpy(array.numpy()) for name, array in record.items()}
            for group, record in content.array_records.items()
        }
        return cls(json.loads(header["json"]), tensors)


def shapes_of(tensors: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(torch.as_tensor(value).shape) for name, value in tensors.items()}


def _array(value: Tensor) -> Array:
    value = torch.as_tensor(value).detach().cpu()
    # NumPy has no bfloat16, and float32 holds each of its values.
    return Array((value.float() if value.dtype == torch.bfloat16 else value).numpy())
