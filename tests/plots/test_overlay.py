from pathlib import Path

import pytest

from mmtrain.cli import main
from tests.plots.figures import legend, panels, points, write_run


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(folder, *scores):
    records = [("val", n, 10 * n, {"rmse": score}) for n, score in enumerate(scores, 1)]
    return write_run(Path(folder), [("train", 1, 5, {"loss": 4.0}), ("train", 1, 10, {"loss": 2.0}), *records])


def test_runs_are_laid_over_one_another_under_what_tells_them_apart(figures):
    run("work/_a", 3, 2), run("work/b", 5, 4, 3)
    assert main(["plot", "work/_a", "work/b/latest"]) == 0
    assert Path("runs.png").exists()
    assert legend(figures[0]) == ["_a", "b"]
    lines = panels(figures[0])["val rmse"].lines
    assert list(map(points, lines)) == [[(10, 3), (20, 2)], [(10, 5), (20, 4), (30, 3)]]


def test_a_sweep_is_drawn_as_the_mean_over_its_seeds(figures):
    run("sweep/toy/lr=1/randomness.seed=0", 3, 2, 1), run("sweep/toy/lr=1/randomness.seed=1", 5, 6)
    run("sweep/toy/lr=2/randomness.seed=0", 9)
    assert main(["plot", "sweep", "--keys", "rmse"]) == 0
    (axes,) = figures[0].axes
    assert legend(figures[0]) == ["lr=1 (mean of 2)", "lr=2"]
    assert points(axes.lines[0]) == [(10, 4), (20, 4)]


def test_a_federation_meets_an_ordinary_run_by_epoch(figures):
    run("pooled", 3)
    write_run(Path("federated"), [("client", 1, 1, {"client": 0, "loss": 7}), ("train", 1, 1, {"loss": 7})])
    assert main(["plot", "pooled", "federated"]) == 0
    axes = panels(figures[0])["train loss"]
    assert (axes.get_xlabel(), list(map(points, axes.lines))) == ("epoch or round", [[(1, 3)], [(1, 7)]])


def test_the_name_of_the_file_chooses_its_format():
    run("$a$", 3, 2)
    assert main(["plot", "$a$", "--out", "new/plot.svg", "--keys", "rmse"]) == 0
    assert "<!-- $a$ -->" in Path("new/plot.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a", "--keys", "rsme"], "Did you mean 'rmse'?"),
        (["a", "--out", "x.doc"], "must end in .png"),
        (["a", "--out", "a/latest/config.py/x.png"], "cannot be written"),
        (["a", "--epoch-length", "3"], "--epoch-length is not for runs"),
        (["a", "mmtrain::quickstart.py"], "either runs or configs"),
        (["gone"], "gone is not a folder or a config"),
        (["empty"], "neither a run folder nor a work dir"),
        (["damaged"], "metrics.jsonl is damaged"),
    ],
)
def test_a_mistake_is_named(figures, capsys, arguments, message):
    run("a", 1), Path("empty").mkdir()
    (run("damaged").path / "metrics.jsonl").write_text("{oops\n")
    assert main(["plot", *arguments]) == 2
    assert message in capsys.readouterr().err
