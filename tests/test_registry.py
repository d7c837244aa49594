import subprocess
import sys

import pytest

from mmtrain import discovery, extras
from mmtrain.errors import ConfigError, at_key
from mmtrain.registry import DATASETS, HOOKS, LOSSES, METRICS, REGISTRIES


def test_an_unknown_type_names_its_key_and_the_nearest_spelling():
    message = r"trainer\.loss\.type: .*'MSELos'.*Did you mean 'MSELoss'"
    with pytest.raises(ConfigError, match=message), at_key("trainer"), at_key("loss"):
        LOSSES.build(dict(type="MSELos"))


def test_an_unknown_argument_names_the_nearest_spelling():
    with pytest.raises(ConfigError, match=r"LoggerHook has no argument 'intervall'.*'interval'"):
        HOOKS.build(dict(type="LoggerHook", intervall=3))


def test_our_hooks_and_lightnings_are_found_but_not_mmengines():
    assert HOOKS.get("LoggerHook").__module__ == "mmtrain.hooks.logger"
    assert HOOKS.get("ModelCheckpoint").__module__.startswith("lightning")
    assert HOOKS.get("IterTimerHook") is None


def test_a_name_that_is_not_ours_falls_back_to_mmengine_and_torchmetrics():
    assert DATASETS.get("RepeatDataset").__module__.startswith("mmengine")
    assert METRICS.get("PearsonCorrCoef").__module__.startswith("torchmetrics")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    monkeypatch.setattr(DATASETS, "_module_dict", {})
    with pytest.raises(ConfigError, match=r"MoleculeDataset needs rdkit.*mmtrain\[chem\]"):
        DATASETS.get("MoleculeDataset")


def test_each_plugin_manifest_lists_exactly_what_the_plugin_registers():
    for _ in range(2):  # a plugin may bring registries of its own
        for name, registry in list(REGISTRIES.items()):
            for kind in discovery.plugin_types(name):
                assert registry.get(kind) is not None, kind
    for name, registry in REGISTRIES.items():
        if name in vars(sys.modules["mmtrain.registry"]):
            of_plugins = {k for k, v in registry.module_dict.items() if v.__module__.startswith("mmtrain.plugins")}
            assert of_plugins <= set(discovery.plugin_types(name))


def test_importing_the_package_and_asking_for_help_load_no_torch():
    code = "import sys, mmtrain.cli; mmtrain.cli.main(['--help']); sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0
    assert "predict" in done.stdout
