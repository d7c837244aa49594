import matplotlib.figure
import pytest

from mmtrain.federation.picture import draw_partition


class Labelled(list):
    classes = ("cat", r"$\broken{$")

    @property
    def targets(self):
        return self


@pytest.fixture
def draw(tmp_path, monkeypatch):
    figures = []
    save = matplotlib.figure.Figure.savefig
    monkeypatch.setattr(
        matplotlib.figure.Figure, "savefig", lambda self, *a, **k: (figures.append(self), save(self, *a, **k))
    )

    def draw(datasets, names):
        draw_partition(datasets, names, tmp_path / "partition.png")
        return figures[0]

    return draw


def test_the_bars_show_sizes_and_shares_of_known_labels_under_the_users_names(draw):
    figure = draw([Labelled([0, 0, 0, 1]), Labelled([1, float("nan")])], ["Oslo", r"$\site{$"])
    sizes, shares = ([bar.get_width() for bar in axes.patches] for axes in figure.axes)
    assert (sizes, shares) == ([4, 2], [0.75, 0, 0.25, 1])
    assert [text.get_text() for text in figure.legends[0].texts] == list(Labelled.classes)


def test_of_many_clients_with_no_targets_the_first_sizes_are_shown(draw):
    figure = draw([range(5)] * 1000, list(map(str, range(1000))))
    assert (len(figure.axes), figure.get_suptitle()) == (1, "The first 40 of 1000 clients")
