import math
import subprocess
import sys

import mmengine
import pytest

from mmtrain.config import Config
from mmtrain.errors import ConfigError
from tests.config.helpers import load, write

BASE = """
width = 8
model = dict(
    type="Net",
    width=width,
    head=dict(type="Head", classes=2),
)
pipeline = [dict(type="Resize", size=4), dict(type="Flip")]
"""


def error_of(text, name="cfg.py"):
    with pytest.raises(ConfigError) as caught:
        load(text, name=name)
    return str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "model = dict(head=dict(classes=5))",
        "model = dict(head=dict(_delete_=True, type='Other'))",
        "pipeline = [dict(type='Crop')]",
        "wide = {{_base_.model.width}}; again = dict(steps={{ _base_.pipeline }})",
        "_base_.model.head.classes = 7; _base_['pipeline'][0]['size'] = 9",
        "double = _base_.width * 2",
        "name = '{{fileBasenameNoExtension}}'; folder = '{{ fileDirname }}'",
        "root = '{{$TEST_ROOT:/data}}/x'; n = {{'$TEST_UNSET:80'}}",
        "def helper(n): return [n] * width\nwidth = 2\nsizes = [helper(i) for i in range(2)]",
    ],
)
def test_a_child_config_reads_as_in_mmengine(text, monkeypatch):
    monkeypatch.setenv("TEST_ROOT", "/mine")
    write("bases/base.py", BASE)
    path = write("cfg.py", f"_base_ = ['bases/base.py']\n{text}")
    assert Config.fromfile(path).to_dict() == mmengine.Config.fromfile(path).to_dict()


def test_a_lazy_import_config_reads_as_in_mmengine():
    write("base.py", "from torch.optim import SGD\noptimizer = dict(type=SGD, lr=1, more=dict(a=1, b=2))")
    path = write(
        "cfg.py",
        """
        from mmengine.config import read_base
        from torch.nn import Linear
        with read_base():
            from .base import *
        optimizer.update(lr=2)
        optimizer.merge(dict(more=dict(_delete_=True, c=3)))
        model = dict(type=Linear, other=SGD)
        """,
    )
    ours, theirs = Config.fromfile(path), mmengine.Config.fromfile(path)
    assert set(ours) == {"model", "optimizer"}
    assert all(dict(ours[key].items()) == dict(theirs[key].items()) for key in ours)
    assert (ours.origins.of("optimizer.type"), ours.origins.of("optimizer.lr")) == ("base.py:2", "cfg.py:5")


def test_a_config_may_import_and_call_the_standard_library():
    cfg = load("import os, math\nfrom pathlib import Path\nx = math.sqrt(2); y = os.path.join('a', 'b')")
    assert cfg.to_dict() == dict(x=math.sqrt(2), y="a/b")


def test_loading_imports_neither_torch_nor_mmengines_hooks():
    write("cfg.py", "from mmengine.hooks import LoggerHook\ncustom_hooks = [dict(type=LoggerHook)]")
    code = "import sys, mmtrain; mmtrain.Config.fromfile('cfg.py').to_source(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "cv2", "mmengine.hooks"} & set(modules.split())


def test_json_and_yaml_inherit_too():
    write("base.json", '{"model": {"a": 1, "b": 2}}')
    assert load("_base_: base.json\nmodel: {b: 3}", name="cfg.yaml").model == dict(a=1, b=3)


def test_two_bases_may_share_an_ancestor_and_each_keeps_its_changes():
    write("root.py", BASE)
    write("left.py", "_base_ = 'root.py'\nmodel = dict(width=16)")
    write("right.py", "_base_ = 'root.py'\nmodel = dict(head=dict(_delete_=True, type='Other'))")
    for order in (["left.py", "right.py"], ["right.py", "left.py"], ["left.py", "root.py", "right.py"]):
        cfg = load(f"_base_ = {order}")
        assert cfg.model == dict(type="Net", width=16, head=dict(type="Other"))
        assert [cfg.origins.of(f"model.{key}") for key in ("type", "width", "head.type")] == [
            "root.py:3",
            "left.py:2",
            "right.py:2",
        ]


def test_bases_that_disagree_are_both_named():
    write("root.py", BASE)
    write("left.py", "_base_ = 'root.py'\nmodel = dict(width=16)")
    write("right.py", "_base_ = 'root.py'\n\nmodel = dict(width=32)")
    assert error_of("_base_ = ['left.py', 'right.py']").startswith(
        "right.py:3  model.width: Two bases disagree: left.py:2"
    )


def test_another_packages_config_is_found_and_marked_with_its_scope(tmp_path):
    write("site/mmtoy/__init__.py", "raise RuntimeError('must not be imported')")
    write("site/mmtoy/.mim/configs/toy/net.py", BASE)
    sys.path.append(str(tmp_path / "site"))
    cfg = load("_base_ = 'mmtoy::toy/net.py'")
    assert cfg.model._scope_ == "mmtoy"
    assert "_scope_" not in cfg.model.head
    assert "Did you mean 'mmtoy::toy/net.py'?" in error_of("_base_ = 'mmtoy::toy/nett.py'")


def test_every_missing_base_is_reported_with_the_nearest_name():
    write("schedule.py", "")
    first, second = error_of("\nx = 1\n_base_ = ['schedul.py', 'nowhere::a.py']").splitlines()
    assert first == "cfg.py:2  _base_: The config schedul.py does not exist. Did you mean 'schedule.py'?"
    assert "'nowhere' is not installed" in second


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("a = 1\nb = dict(x=1 y=2)", "cfg.py:2: SyntaxError"),
        ("a = 1\nb = dict(x=1, x=2)", "cfg.py:2: SyntaxError: keyword argument repeated"),
        ("a = 1\n\nb = dict(\n  x=widht)", "cfg.py:4: NameError: name 'widht'"),
        ("def f():\n  return 1 / 0\nb = f()", "cfg.py:2: ZeroDivisionError"),
        ("a = 1\nb = '{{$TEST_UNSET:}}'", "cfg.py:2: The environment variable TEST_UNSET"),
        ("_base_ = 'cfg.py'", "cfg.py:1  _base_: cfg.py inherits from itself"),
    ],
)
def test_a_broken_config_is_named_with_its_line(text, start):
    assert error_of(text).startswith(start)


def test_each_value_knows_the_line_that_set_it():
    write("base.py", BASE)
    cfg = load(
        """
        _base_ = "base.py"
        _base_.pipeline[0].size = 5
        part = dict(a=1)
        if False:
            model = dict(width=0)
        else:
            model = dict(head=dict(classes=3), part=part)
        """,
        "model.head.type=Other",
    )
    assert {
        "model.width": "base.py:4",
        "pipeline.0.type": "base.py:7",
        "pipeline.0.size": "cfg.py:2",
        "model.part.a": "cfg.py:3",
        "model.head.classes": "cfg.py:7",
        "model.head.type": "--cfg-options model.head.type=Other",
    }.items() <= cfg.origins.items()


@pytest.mark.parametrize("folder", [".", "configs"])
def test_custom_imports_are_found_beside_the_config_or_in_the_current_folder(folder, monkeypatch):
    monkeypatch.delitem(sys.modules, "my_parts", raising=False)
    write(f"{folder}/my_parts.py", f"WHERE = {folder!r}")
    load("custom_imports = dict(imports=['my_parts'])", name="configs/cfg.py")
    assert folder == sys.modules.pop("my_parts").WHERE


def test_a_missing_custom_import_is_a_mistake_unless_allowed():
    assert error_of("custom_imports = dict(imports=['no_such'])").startswith("cfg.py:1  custom_imports.imports.0")
    assert load("custom_imports = dict(imports=['no_such'], allow_failed_imports=True)\nx = 1").x == 1
