import csv
import math

import numpy as np
import pytest

from mmtrain.sweep.grid import Run, Setting
from mmtrain.sweep.picture import draw_results
from mmtrain.sweep.report import Report, format_spread, short_keys
from mmtrain.sweep.results import Result, Spread


def result(value, val, test=None, *, score="rmse", seeds=3, **facts):
    setting = Setting("toy", {"model.width": value}, [Run("toy.py", (), str(seed)) for seed in range(seeds)])
    summaries = [{"val": {score: v}, "test": {score: t}} for v, t in zip(val, test or val, strict=True)]
    return Result(setting, f"width={value}", summaries, facts)


def winners(*results):
    return [winner.label for winner in Report(results).winners]


def test_the_best_is_chosen_on_validation_even_if_the_test_disagrees():
    assert winners(result("a", [2, 2, 2], [0, 0, 0]), result("b", [1, 1, 1], [9, 9, 9])) == ["width=b"]


def test_test_scores_alone_choose_nothing():
    results = [result("a", [1, 1, 1]), result("b", [2, 2, 2])]
    for summary in results[0].summaries + results[1].summaries:
        summary["val"] = {}
    assert winners(*results) == []
    assert "no validation score" in Report(results).text(100)


@pytest.mark.parametrize(
    ("score", "facts", "expected"),
    [
        ("roc_auc", {}, ["width=b"]),
        ("mae", {}, ["width=a"]),
        ("charm", {"save_best": "charm", "rule": "greater"}, ["width=b"]),
        ("charm", {}, []),
    ],
)
def test_the_direction_comes_from_the_rule_or_the_name_and_is_never_guessed(score, facts, expected):
    low, high = (result(name, [x] * 3, score=score, **facts) for name, x in (("a", 1), ("b", 2)))
    assert winners(low, high) == expected


def test_a_setting_with_a_failed_seed_or_an_undefined_score_cannot_win():
    assert winners(result("a", [0.1]), result("b", [None, 0.1, 0.1]), result("c", [1, 1, 1])) == ["width=c"]


def test_settings_on_different_data_do_not_compete():
    results = [result(name, [x] * 3, data=name[0]) for name, x in dict(a1=1, a2=2, b1=40, b2=30).items()]
    assert winners(*results) == ["width=a1", "width=b2"]


def test_settings_within_the_noise_of_the_best_are_named():
    # Each deviation is 1, so two standard errors of a difference are 2·sqrt(2/3) = 1.63.
    results = [result("a", [1, 2, 3]), result("b", [2.6, 3.6, 4.6]), result("c", [2.7, 3.7, 4.7])]
    assert Report(results).text(100).endswith("width=a. Within two standard errors of it: width=b.")


def test_the_files_hold_the_mean_and_the_sample_deviation(tmp_path):
    val, test = [0.61, 0.72, 0.64], [0.5, 0.9, 0.8]
    Report([result("8", val, test), result("16", [0.9]), result("32", [])]).write(tmp_path)
    with (tmp_path / "results.csv").open() as file:
        first, second, third = csv.DictReader(file)
    assert float(first["val_rmse_mean"]) == pytest.approx(np.mean(val))
    assert float(first["test_rmse_std"]) == pytest.approx(np.std(test, ddof=1))
    assert (first["model.width"], first["runs"], first["best"]) == ("8", "3", "True")
    assert (second["failed"], second["val_rmse_std"], third["val_rmse_mean"]) == ("2", "", "")
    markdown = (tmp_path / "results.md").read_text("utf-8")
    assert "| **8** | **3** | **0.6567 ± 0.0569** | **0.7333 ± 0.2082** |" in markdown
    assert "| 16 | 1 of 3 | 0.9000 | 0.9000 |" in markdown


def test_a_value_stays_text_in_the_spreadsheet_the_page_and_the_picture(tmp_path):
    report = Report([result("=1+1", [1, 2, 3]), result(r"<b>|$\x$", [2, 3, 4])])
    report.write(tmp_path)
    draw_results(report.contests, tmp_path / "results.png")
    assert "'=1+1" in (tmp_path / "results.csv").read_text("utf-8")
    assert r"| \<b\>\|\$\\x\$ |" in (tmp_path / "results.md").read_text("utf-8")
    assert (tmp_path / "results.png").stat().st_size > 0


def test_a_narrow_terminal_keeps_the_score_that_decides():
    wide = result("a", [1, 2, 3], save_best="rmse", rule="less")
    for summary in wide.summaries:
        summary["val"] = {f"other_{index}": 1.0 for index in range(9)} | summary["val"]
    header = Report([wide]).text(60).splitlines()[0]
    assert "val rmse" in header
    assert len(header) <= 60


@pytest.mark.parametrize(
    ("values", "text"),
    [([1200, 1300], "1250 ± 71"), ([0.0], "0.000"), ([2e-7], "2.000e-07"), ([1, math.nan], ""), ([], "")],
)
def test_a_spread_is_shown_to_a_fitting_precision(values, text):
    assert format_spread(Spread(values)) == text


def test_headings_are_as_short_as_tells_them_apart():
    keys = ["optim_wrapper.optimizer.lr", "trainer.loss.type", "a.x.gamma", "b.x.gamma"]
    assert list(short_keys(keys).values()) == ["lr", "loss.type", "a.x.gamma", "b.x.gamma"]
