import subprocess
import sys
from types import SimpleNamespace

import mmengine
import pytest
import torch
from mmengine.registry import DefaultScope

from mmtrain import Config, Runner
from mmtrain.errors import DataError
from mmtrain.trainers.base_model import BaseModelTrainer
from tests.mmengine_toy import CONFIG, TheirNet
from tests.toy import records, stored


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """The config's file, and what mmengine's own Runner makes of it."""
    runner_module = pytest.importorskip("mmengine.runner", exc_type=ImportError)
    folder = tmp_path_factory.mktemp("mmengine")
    (folder / "cfg.py").write_text(CONFIG)
    cfg = mmengine.Config.fromfile(folder / "cfg.py")
    cfg.work_dir = str(folder)
    with DefaultScope.overwrite_default_scope("mmengine"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("mmengine.runner.runner.collect_env", dict)  # slow, and only logged
        patch.setattr("mmengine.model.BaseModel.to", lambda model, device: model)  # stay on the CPU
        runner = runner_module.Runner.from_cfg(cfg)
        runner.train()
    # The test data is the validation data. The Runner's own test would forget the average of the weights.
    logged = runner.message_hub.log_scalars.items()
    scores = {name.removeprefix("val/"): values.current() for name, values in logged if "val/their" in name}
    weights = torch.load(folder / "epoch_3.pth", weights_only=False)["state_dict"]
    return SimpleNamespace(config=folder / "cfg.py", pth=folder / "epoch_3.pth", weights=weights, scores=scores)


def ours(theirs, work_dir, *overrides):
    return Runner.from_cfg(Config.fromfile(theirs.config, [f"work_dir={work_dir}", *overrides]))


def test_the_same_file_gives_the_weights_and_scores_of_mmengines_runner(theirs, tmp_path):
    summary = ours(theirs, tmp_path).train()
    weights = {key.removeprefix("model."): value for key, value in stored(tmp_path)["state_dict"].items()}
    torch.testing.assert_close(weights, theirs.weights, rtol=0, atol=0)
    assert summary["test"] == pytest.approx(theirs.scores)
    last = records(tmp_path, "train")[-1]
    assert last["loss"] == pytest.approx(last["loss_class"] + last["loss_size"], rel=1e-4)
    assert 0 < last["hits"] < 1


def test_a_model_that_edits_its_config_can_be_resumed(theirs, tmp_path):
    ours(theirs, tmp_path, "param_scheduler.1.T_max=3", "train_cfg.max_epochs=1").train()
    ours(theirs, tmp_path, "param_scheduler.1.T_max=3", "resume=auto").train()
    assert [record["epoch"] for record in records(tmp_path, "val")] == [1, 2, 3]


def test_their_checkpoint_is_tested_and_predicts_as_it_is(theirs, tmp_path):
    runner = ours(theirs, tmp_path, f"load_from={theirs.pth}")
    assert runner.test()["test"] == pytest.approx(theirs.scores)
    torch.testing.assert_close(runner.predict().sum(1), torch.ones(7))


def test_a_pretrained_part_is_loaded_by_its_prefix(theirs):
    def loaded(prefix):
        model = TheirNet()
        model.head = mmengine.model.Sequential(init_cfg=dict(type="Pretrained", checkpoint=theirs.pth, prefix=prefix))
        model.head.weight = torch.nn.Parameter(torch.zeros(3, 8))
        BaseModelTrainer(model).init_weights()
        return model.head.weight

    assert torch.equal(loaded("head"), theirs.weights["head.weight"])
    with pytest.raises(DataError, match=r"starts with 'neck\.'"):
        loaded("neck")


def test_a_pretrained_model_trains_where_cv2_cannot_be_imported(theirs, tmp_path):
    overrides = [
        f"model.init_cfg=dict(_delete_=True,type=Pretrained,checkpoint={theirs.pth})",
        f"work_dir={tmp_path}",
    ]
    code = "import sys; sys.modules['cv2'] = None; from mmtrain.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "train", theirs.config, "--cfg-options", *overrides]
    done = subprocess.run(command, capture_output=True, text=True, cwd=__file__.rpartition("tests")[0])
    assert done.returncode == 0, done.stderr
    assert "Loaded 9 of the model's 9 tensors" in done.stdout


def test_the_preprocessor_follows_the_trainer_to_its_device():
    module = BaseModelTrainer(TheirNet()).to("meta")
    module.model.val_step = lambda batch: module.model.data_preprocessor(batch)
    outputs, _ = module.evaluate_batch([torch.zeros(1)])
    assert outputs[0].is_meta
