import pytest
from mmengine.optim import MultiStepLR
from torchmetrics import MeanSquaredError

from mmtrain.arguments import argument_mistakes, arguments_of


class Parent:
    def __init__(self, first, second, third, size=1):
        pass


class Filling(Parent):
    def __init__(self, own=0, **kwargs):
        self.extra = kwargs.pop("extra", None)
        super().__init__(1, second=2, **kwargs)


class Keeping(Parent):
    def __init__(self, **kwargs):
        self.options = kwargs


def test_kwargs_are_followed_to_the_base_less_what_the_subclass_fills_in():
    assert list(arguments_of(Filling).parameters) == ["own", "extra", "third", "size"]
    assert [mistake.message for mistake in argument_mistakes(Filling, ["sise"])] == [
        "Filling has no argument 'sise'. Did you mean 'size'?",
        "Filling needs the argument 'third'.",
    ]


def test_kwargs_that_are_kept_admit_any_name():
    assert argument_mistakes(Keeping, ["anything"]) == []


def test_a_misspelt_required_argument_is_one_mistake():
    assert len(argument_mistakes(MultiStepLR, ["milestone"], supplied=["optimizer"])) == 1


@pytest.mark.parametrize("name", ["squared", "compute_on_cpu", "sqared"])
def test_torchmetrics_agrees_on_which_names_it_takes(name):
    try:
        accepted = MeanSquaredError(**{name: False}) is not None
    except ValueError:
        accepted = False
    assert accepted == (not argument_mistakes(MeanSquaredError, [name]))
