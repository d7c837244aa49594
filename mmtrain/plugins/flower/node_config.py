"""What a SuperNode says about its site: `--node-config 'client=0 name="north" data="assay.csv"'`."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mmtrain.errors import UserError, nearest

_TEXTS = ("name", "data", "options")


class NodeConfigError(UserError):
    """Its message holds no value of the site's, so the server may see it."""


@dataclass(frozen=True)
class NodeConfig:
    """
    Attributes:
        client: The site's number, from 0. It fixes the site's random draws and its place in the average.
        name: For logs and the summary.
        data: The file or folder that takes the place of the config's.
        options: Overrides of the config, as for `--cfg-options`.
    """

    client: int
    name: str | None
    data: str | None
    options: list[str]

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> "NodeConfig":
        # Other keys may be for other apps, but a misspelt `data` would train on the wrong file.
        for key in values.keys() - {"client", *_TEXTS}:
            if match := nearest(key, ("client", *_TEXTS), cutoff=0.75):
                raise NodeConfigError(f"its node config has the key {key!r}, where {match!r} may be meant")
        client = values.get("client")
        if type(client) is not int or client < 0:
            raise NodeConfigError("its node config needs client=N, a whole number from 0")
        for key in _TEXTS:
            if key in values and not (isinstance(values[key], str) and values[key].isprintable()):
                raise NodeConfigError(f"{key} in its node config must be one line of text in quotes")
        if values.get("data") == "":
            raise NodeConfigError("data in its node config is empty")
        try:
            options = shlex.split(values.get("options", ""))
        except ValueError:
            raise NodeConfigError("the quotes in its node config's options do not match") from None
        return cls(client, values.get("name"), values.get("data"), options)
