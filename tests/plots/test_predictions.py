import warnings
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from mmtrain import Config, Runner
from mmtrain.plots import hook
from mmtrain.plots.predictions import draw_confusion, draw_parity, draw_roc, roc_curve
from mmtrain.registry import DATASETS
from tests.plots.figures import legend, panels
from tests.toy import ToyData, toy_config


@DATASETS.register_module()
class ToyDataWithGaps(ToyData):
    """Every third sample lacks its first label. With `binary`, the last task has only one class."""

    def __init__(self, tasks=1, classes=0, binary=False):
        super().__init__(size=30, tasks=tasks, classes=classes)
        self.targets = (self.targets > 0 if binary else self.targets).float().reshape(30, -1)
        self.targets[::3, 0] = torch.nan
        if binary:
            self.targets[:, -1] = 1
        self.target_names = [f"task {letter}" for letter in "abc"[:tasks]]
        self.classes = ["cat", "dog", "eel"][:classes] or None


@pytest.fixture
def tested(tmp_path, figures):
    """Tests an untrained model. Returns its picture, its outputs, the targets and the test's scores."""

    def run(picture, loss, metric, **data):
        config = toy_config(
            tmp_path,
            model=dict(type="ToyNet", outputs=data.get("classes") or data.get("tasks", 1)),
            trainer=dict(type="SupervisedTrainer", loss=dict(type=loss)),
            test_dataloader=dict(dataset=dict(type="ToyDataWithGaps", **data), batch_size=4),
            test_evaluator=metric and [dict(type=metric)],
        )
        runner = Runner.from_cfg(Config(config))
        scores = runner.test()["test"]
        assert [path.name for path in (tmp_path / "latest").glob("*.png")] == [picture]
        dataset = ToyDataWithGaps(**data)
        return (figures[0], runner.module.cpu()(dataset.inputs).detach().numpy(), dataset.targets.numpy(), scores)

    return run


@pytest.mark.parametrize("metric", ["RMSE", None])
def test_the_parity_plot_has_each_labelled_sample_of_each_task(tested, metric):
    figure, outputs, targets, _ = tested("parity.png", "MSELoss", metric, tasks=2)
    assert list(panels(figure)) == ["task a", "task b"]
    for axes, predicted, true, count in zip(figure.axes, outputs.T, targets.T, (20, 30), strict=True):
        predicted, true = predicted[~np.isnan(true)], true[~np.isnan(true)]
        np.testing.assert_allclose(axes.lines[1].get_xydata(), np.c_[true, predicted], atol=1e-5)
        rmse, r2 = metrics.root_mean_squared_error(true, predicted), metrics.r2_score(true, predicted)
        assert axes.texts[0].get_text() == f"RMSE {rmse:.4g}\nR² {r2:.3f}\nn = {count}"


def test_roc_curves_skip_gaps_and_a_task_with_one_class(tested):
    figure, outputs, targets, scores = tested("roc.png", "BCEWithLogitsLoss", "ROCAUC", tasks=3, binary=True)
    known = ~np.isnan(targets)
    areas = [metrics.roc_auc_score(targets[known[:, task], task], outputs[known[:, task], task]) for task in (0, 1)]
    assert legend(figure) == [f"task a: {areas[0]:.3f}", f"task b: {areas[1]:.3f}"]
    assert list(panels(figure)) == [f"mean ROC AUC {scores['roc_auc']:.3f}"]
    assert "1 without both classes" in figure.get_suptitle()


def test_the_confusion_matrix_is_scikit_learns_on_the_labelled_samples(tested):
    figure, outputs, targets, scores = tested("confusion.png", "CrossEntropyLoss", "Accuracy", classes=3)
    known = ~np.isnan(targets[:, 0])
    (axes,) = figure.axes
    drawn = np.zeros((3, 3))
    for text in axes.texts:
        drawn[text.get_position()[::-1]] = int(text.get_text())
    assert (drawn == metrics.confusion_matrix(targets[known, 0], outputs[known].argmax(1), labels=range(3))).all()
    assert [label.get_text() for label in axes.get_yticklabels()] == ["cat", "dog", "eel"]
    assert axes.get_title("left") == f"accuracy {scores['accuracy']:.4f}"


def test_a_large_test_set_is_cut_and_the_title_says_so(tested, monkeypatch):
    monkeypatch.setattr(hook, "MOST_SAMPLES", 10)
    monkeypatch.setitem(hook.MOST_TASKS, "regression", 2)
    figure, *_ = tested("parity.png", "MSELoss", "RMSE", tasks=3)
    assert figure.get_suptitle() == "the first 10 of 30 test samples, the first 2 of 3 tasks"


def test_of_many_classes_those_with_the_most_errors_are_shown(tmp_path, figures):
    pairs = Counter({(label, label): 5 for label in range(1000)}) + Counter({(999, 3): 2})
    draw_confusion(pairs, [], tmp_path / "x.png")
    labels = [label.get_text() for label in figures[0].axes[0].get_yticklabels()]
    assert (len(labels), labels[-1]) == (30, "999")
    assert "30 of 1,000 classes" in figures[0].get_suptitle()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_the_roc_curve_is_scikit_learns_with_ties(samples):
    scores, positive = map(np.array, zip(*samples, (2, True), (2, False), strict=True))
    expected = metrics.roc_curve(positive, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(scores / 5, positive), expected)


def test_odd_names_and_degenerate_values_are_drawn_with_no_warning(tmp_path):
    names, ones = [r"_$\oops$ 溶解度"], np.ones((2, 1))
    with warnings.catch_warnings(action="error"):
        draw_parity(ones, ones, names, tmp_path / "parity.png", "")
        draw_parity(ones * np.nan, ones, names, tmp_path / "nothing.png", "")
        draw_roc(ones, np.array([[0.0], [1.0]]), names, tmp_path / "roc.png", "")
        draw_confusion({(0, 1): 1}, names, tmp_path / "confusion.png")
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["confusion", "parity", "roc"]
