import copy
import io
import pickle
import sys
from pathlib import Path

import torch
from hypothesis import HealthCheck, given, settings

from mmtrain.config import Config, import_custom
from tests.config.helpers import load, write
from tests.config.test_overrides import plain_values


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(plain_values)
def test_the_source_loads_as_the_same_config(value):
    values = dict(model=dict(a=value, long=["x" * 60] * 2), text="{{fileDirname}}{{{$A:b}}", top=float("inf"))
    Path("again.py").write_text(Config(values).to_source(), encoding="utf-8")
    assert Config.fromfile("again.py").to_plain() == values


def test_objects_become_plain_data_and_classes_come_back(tmp_path, monkeypatch):
    write("project/my_nets.py", "class Net: pass")
    text = """
    import numpy as np, pathlib, torch
    from my_nets import Net
    model = dict(type=Net, dtype=torch.float16, steps=np.arange(2), path=pathlib.Path("a"), at=range(2))
    """
    buffer = io.BytesIO()
    torch.save(load(text, name="project/cfg.py").to_plain(), buffer)
    del sys.modules["my_nets"]
    sys.path.remove(str(tmp_path / "project"))
    buffer.seek(0)

    cfg = Config(torch.load(buffer, weights_only=True))
    import_custom(cfg)
    net = sys.modules.pop("my_nets").Net
    assert cfg.model == dict(type=net, dtype=torch.float16, steps=[0, 1], path="a", at=[0, 1])


def test_a_stored_config_cannot_name_any_function_it_likes():
    names = ["os:system", "subprocess:Popen", "torch.hub:urlopen", "torch.hub:load"]
    imports = ["os", "subprocess", "torch.hub"]
    cfg = Config(dict(custom_imports=dict(imports=imports), custom_hooks=[dict(type=name) for name in names]))
    import_custom(cfg)
    assert [hook.type for hook in cfg.custom_hooks] == names


def test_copies_keep_their_origins():
    cfg = load("\n\nx = 0\nmodel = dict(a=1)")
    for other in (copy.copy(cfg), copy.deepcopy(cfg), pickle.loads(pickle.dumps(cfg))):
        assert (other.model.a, other.origins.of("model.a"), other.filename) == (1, "cfg.py:2", cfg.filename)
