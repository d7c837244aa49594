import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmtrain.config.dump import literal
from mmtrain.config.overrides import parse_value
from mmtrain.errors import ConfigError
from tests.config.helpers import load

plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text("ab.", min_size=1), inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("007", "007"),
        ("2024_01_01", "2024_01_01"),
        ("1.2.3", "1.2.3"),
        ("nan", "nan"),
        ("'7'", "7"),
        ("-7", -7),
        ("10_000", 10000),
        ("1e-3", 0.001),
        ("true", True),
        ("None", None),
        ("", ""),
        ("data/it's here.csv", "data/it's here.csv"),
        ("a=b", "a=b"),
        ("a,b", ["a", "b"]),
        ("[logS]", ["logS"]),
        ("[(1,2),(3,)]", [(1, 2), (3,)]),
        ("dict(type=Adam, betas=(0.9, 0.99), id=007)", dict(type="Adam", betas=(0.9, 0.99), id="007")),
        ("{'a.b': [1]}", {"a.b": [1]}),
    ],
)
def test_a_value_is_read_as_it_was_meant(text, value):
    assert repr(parse_value(text)) == repr(value)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(plain_values)
def test_any_value_that_a_config_prints_can_be_pasted_as_an_override(value):
    assert repr(parse_value(literal(value))) == repr(value)


def test_overrides_reach_into_lists_merge_dicts_and_leave_aliases_alone():
    cfg = load(
        "val = test = [dict(type='A', k=1), dict(type='B')]\nmodel = dict(type='M', width=1)\nnothing = None",
        *("val.0.k=2", "val[-1]=dict(k=3)", "model=dict(_delete_=True,type=N)", "nothing.a.b=1"),
    )
    assert cfg.val == [dict(type="A", k=2), dict(type="B", k=3)]
    assert cfg.test == [dict(type="A", k=1), dict(type="B")]
    assert (cfg.model, cfg.nothing) == (dict(type="N"), dict(a=dict(b=1)))


def test_every_bad_override_is_named():
    with pytest.raises(ConfigError) as caught:
        load("hooks = [1]\nlr = 2", "lr", "hooks.1=3", "lr.x=1", "a=dict(x=1")
    assert [(m.origin.removeprefix("--cfg-options "), m.message.split(".")[0]) for m in caught.value.mistakes] == [
        ("lr", "Write an override as key=value, such as train_cfg"),
        ("hooks.1=3", "This is a list of 1"),
        ("lr.x=1", "This is 2, not a dict, so it has no 'x'"),
        ("a=dict(x=1", "The brackets in dict(x=1 do not match"),
    ]
