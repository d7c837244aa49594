import signal
from pathlib import Path

import pytest

from mmtrain import Config
from mmtrain.engine.signals import Interrupted
from tests.toy import assert_same_run, hard_config, train

CONFIGS = sorted(Path(__file__).parents[3].glob("configs/flit/*.py"))


def test_with_no_federation_a_resume_in_mid_epoch_keeps_the_global_model_and_the_mean(tmp_path, monkeypatch):
    trainer = dict(type="FLITPlusTrainer", loss=dict(type="MSELoss"), vat_eps=0.1)
    whole, cut = (hard_config(tmp_path / name, trainer=trainer) for name in ("whole", "cut"))
    train(whole)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setenv("SIGNAL_AT", f"9,{int(signal.SIGTERM)},0")
        train(cut)
    train(cut, resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_the_molecule_configs_take_equal_steps_on_the_data_of_their_name():
    steps = set()
    for path in CONFIGS:
        if path.name.startswith("fashion"):
            continue
        cfg = Config.fromfile(path)
        assert cfg.datamodule.dataset.name == path.stem.split("_")[0]
        assert (cfg.federation is None) == path.stem.endswith("pooled")
        if cfg.federation is None:
            steps.add(cfg.train_cfg.max_iters)
        else:
            clients = 1 if "only_client" in cfg.federation else cfg.federation.partition.num_clients
            steps.add(cfg.train_cfg.max_epochs * clients * cfg.federation.local_steps)
    assert len(steps) == 1
