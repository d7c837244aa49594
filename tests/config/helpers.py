"""Config files for the tests."""

import textwrap
from pathlib import Path

from mmtrain.config import Config


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def load(text, *overrides, name="cfg.py"):
    return Config.fromfile(write(name, text), overrides)
