import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmtrain.config.overrides import parse_value
from mmtrain.errors import UserError
from mmtrain.sweep.grid import config_names, parse_grid, plan


@pytest.fixture
def here(tmp_path, monkeypatch):
    for name in ("a.py", "configs/x/a.py", "configs/y/a.py", "../other/a.py"):
        (path := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    monkeypatch.chdir(tmp_path / "project")


def names(settings):
    return [run.name for setting in settings for run in setting.runs]


def test_commas_inside_brackets_and_quotes_belong_to_a_value():
    grid = parse_grid(["betas=(0.9,0.99),(0.8,0.9)", "loss=dict(type=A,x=[1,2]),None", "name='a,b',c"])
    assert grid == {
        "betas": ["(0.9,0.99)", "(0.8,0.9)"],
        "loss": ["dict(type=A,x=[1,2])", "None"],
        "name": ["'a,b'", "c"],
    }


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["lr"], "write key=a,b,c"),
        (["lr=0.1,"], "write key=a,b,c"),
        (["=1,2"], "write key=a,b,c"),
        (["lr=1", "lr=2"], "in the grid twice"),
        (["lr=1e-3,0.001"], "0.001 is there twice"),
        (["loss=dict(a=1"], "--grid loss=.*brackets"),
    ],
)
def test_a_malformed_grid_is_refused(texts, message):
    with pytest.raises(UserError, match=message):
        parse_grid(texts)


def test_seeds_are_the_runs_of_a_setting_and_other_keys_make_settings(here):
    grid = parse_grid(["randomness.seed=0,1", "trainer.type=A,B", "split.seed=5"])
    first, second = plan(["a.py"], grid, ["lr=1"])
    assert (first.values, second.values) == ({"trainer.type": "A"}, {"trainer.type": "B"})
    assert second.runs[1].overrides == ("lr=1", "randomness.seed=1", "trainer.type=B", "split.seed=5")
    assert second.runs[1].name == "a/trainer.type=B/randomness.seed=1,split.seed=5"


def test_a_run_keeps_its_folder_when_the_sweep_grows_or_is_spelt_otherwise(here):
    before = plan(["configs/x/a.py"], parse_grid(["lr=1e-3", "depth=2", "seed=0"]))
    after = plan(["configs/y/a.py", "./configs/x/a.py"], parse_grid(["seed=1,0", "depth=3,2", "lr=0.001"]))
    assert names(before) == ["x/a/depth=2,lr=0.001/seed=0"]
    assert names(before)[0] in names(after)


def test_configs_of_one_name_get_different_folders(here):
    inside, outside = config_names(["a.py", "../other/a.py"])
    assert inside != outside
    assert config_names(["mmtrain::quickstart.py"]) == ["quickstart"]
    with pytest.raises(UserError, match="named twice"):
        config_names(["a.py", "./a.py"])


@given(st.lists(st.text("/.aT1_ é$", max_size=130), min_size=2, max_size=3, unique=True))
def test_different_values_get_different_folders_inside_the_work_dir(texts):
    values = [*map(repr, texts), "True", "'True'", "2", "'2'"]
    settings = plan(["mmtrain::quickstart.py"], parse_grid([f"key={','.join(values)}"]))
    assert [parse_value(setting.values["key"]) for setting in settings[:-4]] == texts
    assert len(set(names(settings))) == len(values)
    for name in names(settings):
        _, folder = name.split("/")
        assert folder.startswith("key=")
        assert len(folder.encode()) <= 120


@pytest.mark.parametrize(
    ("grid", "overrides", "message"),
    [
        (["work_dir=a,b"], [], "--work-dir"),
        (["lr=1,2"], ["lr=3"], "both --grid and --cfg-options"),
        ([f"k{index}=0,1,2,3" for index in range(30)], [], "the limit is 10,000"),
    ],
)
def test_a_plan_that_cannot_be_meant_is_refused(here, grid, overrides, message):
    with pytest.raises(UserError, match=message):
        plan(["a.py"], parse_grid(grid), overrides)
