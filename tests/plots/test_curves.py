import warnings

import numpy as np
import pytest
from matplotlib.image import imread

from mmtrain.plots.curves import draw_curves
from mmtrain.plots.history import Curve
from tests.plots.figures import legend, panels, points, write_run


def test_the_chosen_checkpoint_is_marked_with_its_scores(tmp_path, figures):
    records = [("val", n, 10 * n, {"rmse": score}) for n, score in enumerate([3.0, 1.0, None, 2.0], 1)]
    records += [("train", 1, 5, {"lr": 0.1, "loss": 4}), ("test", 4, 40, {"rmse": 1.5})]
    draw_curves(write_run(tmp_path, records, {"val": {"rmse": 1.0}}))
    found = panels(figures[0])
    assert list(found) == ["loss", "rmse", "learning rate"]
    curve, chosen, test = map(points, found["rmse"].lines)
    assert (curve, chosen, test) == ([(10, 3), (20, 1), (40, 2)], [(20, 1)], [(20, 1.5)])
    assert found["rmse"].get_title("right") == "val 1   test 1.5"


def test_a_federation_is_drawn_by_round_with_each_client(tmp_path, figures):
    records = [("client", n, n, {"client": c, "size": 9, "loss": c + n}) for n in (1, 2) for c in (0, 1)]
    records += [("train", n, n, {"loss": n + 0.5}) for n in (1, 2)]
    draw_curves(write_run(tmp_path, [*records, ("client", 3, 3, {"client": 0, "left_out": "NaN"})]))
    (axes,) = figures[0].axes
    assert axes.get_xlabel() == "round"
    assert [points(line) for line in axes.lines[1:]] == [[(1, 1), (2, 2)], [(1, 2), (2, 3)]]
    assert legend(figures[0]) == ["training", "each client"]


def test_many_scores_leave_room_for_the_loss_and_the_rate(tmp_path, figures):
    scores = {f"f1_{index}": 0.5 for index in range(100)}
    draw_curves(write_run(tmp_path, [("train", 1, 1, {"lr": 0.1, "loss": 1}), ("val", 1, 1, scores)]))
    names = list(panels(figures[0]))
    assert (len(names), names[0], names[-1]) == (12, "loss", "learning rate")


def test_a_score_that_only_repeats_another_gets_no_panel(tmp_path, figures):
    scores = [{"asr": n, "asr_best": n, "asr_uint8": 1, "l2": n} for n in (1, 2)]
    draw_curves(write_run(tmp_path, [("val", n, n, own) for n, own in enumerate(scores, 1)]))
    assert list(panels(figures[0])) == ["asr", "asr_uint8", "l2"]


@pytest.mark.parametrize(("losses", "scale"), [((5, 1), "linear"), ((5, 0.01), "log"), ((5, 0), "linear")])
def test_a_loss_that_falls_far_gets_a_log_scale(tmp_path, figures, losses, scale):
    draw_curves(write_run(tmp_path, [("train", 1, step, {"loss": loss}) for step, loss in enumerate(losses, 1)]))
    assert figures[0].axes[0].get_yscale() == scale


def test_a_run_with_no_records_gets_no_picture(tmp_path):
    draw_curves(run := write_run(tmp_path, []))
    assert not (run.path / "curves.png").exists()


def test_odd_names_and_values_are_drawn_with_no_warning(tmp_path):
    values = [{"loss": loss, r"$\oops$ 溶解度": -loss, "lr": 0.0} for loss in (1e30, 1.0, 1e-12)]
    run = write_run(tmp_path, [("train", 1, step, own) for step, own in enumerate(values, 1)])
    with warnings.catch_warnings(action="error"):
        draw_curves(run)
    assert imread(run.path / "curves.png").std() > 0


def test_smoothing_keeps_a_trend_and_damps_the_noise():
    x = np.arange(5000.0)
    smooth = Curve(x, 0.01 * x + np.random.default_rng(0).normal(size=len(x))).smoothed()
    assert len(smooth.x) <= 100
    assert np.abs(smooth.y - 0.01 * smooth.x).mean() < 0.2
