import csv
import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmtrain.data.tables import read_table, write_table
from mmtrain.errors import DataError


def cells(path, **options):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-x", "＝1"])
def test_text_never_becomes_a_formula(tmp_path, text):
    write_table(tmp_path / "out.csv", [text], [[text]])
    assert cells(tmp_path / "out.csv") == [[f"'{text}"], [f"'{text}"]]


def test_numbers_stay_numbers_and_gaps_stay_empty(tmp_path):
    row = [-1.5, -3, np.float32(-0.1), -1e-9, "-2.5", "+4", "-0,5", "-", "C=O", None, np.nan, np.float32("nan")]
    write_table(tmp_path / "out.csv", ["c"] * len(row), [row])
    expected = ["-1.5", "-3", "-0.1", "-1e-09", "-2.5", "+4", "-0,5", "-", "C=O", "", "", ""]
    assert cells(tmp_path / "out.csv")[1] == expected


def test_the_name_chooses_the_format(tmp_path):
    write_table(tmp_path / "out.TSV.gz", ["a", "b"], [["é", 1]])
    assert gzip.decompress((tmp_path / "out.TSV.gz").read_bytes()).decode() == "a\tb\r\né\t1\r\n"
    with pytest.raises(DataError, match=r"\.csv or \.tsv"):
        write_table(tmp_path / "out.xlsx", ["a"], [])


def test_a_failure_leaves_the_old_file(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_table(path, ["a"], ([1 / n] for n in (1, 0)))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_folder_is_refused_by_name(tmp_path):
    with pytest.raises(DataError, match="cannot be written"):
        write_table(tmp_path, ["a"], [])


@settings(max_examples=60)
@given(
    rows=st.lists(
        st.tuples(st.text("ab ,;|\t\n\"'é耗").map(str.strip), st.floats(-1e30, 1e30)), min_size=1, max_size=6
    ),
    name=st.sampled_from(["out.csv", "out.tsv", "out.csv.gz"]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    write_table(path, ["name", "value"], rows)
    table = read_table(path, expected=["value"])
    assert list(zip(table.texts("name"), table.numbers("value"), strict=True)) == rows
