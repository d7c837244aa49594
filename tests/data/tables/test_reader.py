import gzip
import io
import math

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmtrain.data.tables import read_table, reader
from mmtrain.errors import ConfigError, DataError

CLEAN = "name,smiles,logS\néther,CCOCC,-0.09\nurea,NC(N)=O,0.96\nmethane,C,\nphenol,Oc1ccccc1,12\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [["name", "smiles", "logS"], ["éther", "CCOCC", -0.09], ["urea", "NC(N)=O", 0.96]]
ROWS += [["methane", "C", None], ["phenol", "Oc1ccccc1", 12]]


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="assay.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("-0.09", '"-0,09"').replace("0.96", '"0,96"'),
    "sep line": "sep=;\r\n" + GERMAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": CLEAN.replace("\n", "\r\r\n \n,,\n"),
    "title": "Solubility, March\n\n" + CLEAN,
    "padded title": "Solubility;;\nExported;2024-03-01;\n;;\n" + GERMAN,
    "comments": "# made by a, b, c and d\n" + CLEAN.replace("urea", "# second batch\nurea"),
    "header in other case": " Name , SMILES ,Log S\n" + BODY,
    "header twice": CLEAN.replace("urea", f"{HEADER}\nurea"),
    "trailing delimiter": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "short row": CLEAN.replace("C,\n", "C\n"),
    "spaces and quotes": CLEAN.replace(",CCOCC,", ', "CCOCC" , '),
    "typographic minus": CLEAN.replace("-", "\u2212").replace("0.96", "0.96\u00a0\u200b"),
    "other spellings of numbers": CLEAN.replace("0.96", "+.96").replace("12", "1.2E+01"),
    "xlsx": workbook(data=ROWS),
    "xlsx with a title and a margin": workbook(data=[[], [None, "Solubility"], *([None, *row] for row in ROWS)]),
    "xlsx on a later sheet": workbook(notes=[["Read me"]], hidden=ROWS[:2], data=ROWS),
}


@pytest.mark.parametrize("expected", [[], ["logS"]], ids=["unaided", "aided"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_saved_another_way_reads_as_the_clean_one(read, variant, expected):
    table = read(VARIANTS[variant], expected=expected)
    assert table.texts("name") == ["éther", "urea", "methane", "phenol"]
    assert table.texts("smiles") == ["CCOCC", "NC(N)=O", "C", "Oc1ccccc1"]
    np.testing.assert_array_equal(table.numbers("logS"), [-0.09, 0.96, np.nan, 12])


def test_lines_count_titles_blanks_and_line_breaks_in_cells(read):
    assert read('Title\n\nname,y\n"two\nlines",1\n\nlast,2\n').lines == [4, 7]
    assert read(workbook(data=[[], ["name", "y"], [], ["a", 1]])).lines == [4]


@pytest.mark.parametrize("missing", ["NA", "n/a", "NaN", "NULL", "None", "-", "?", "#N/A", "n.d.", "ND", "—"])
def test_the_usual_spellings_of_a_gap_are_nan(read, missing):
    assert math.isnan(read(f"y,name\n{missing},a\n1,b").numbers("y")[0])


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;y\nx;1,234\nx;0,5", {}, [1.234, 0.5]),
        ("a;y\nx;1,234\nx;2,500", {}, [1.234, 2.5]),
        ("a;y\nx;1.234\nx;2.500", {}, [1.234, 2.5]),
        ("a;y\nx;1.234\nx;2.500,5", {}, [1234, 2500.5]),
        ('a,y\nx,"1,234"\nx,"2,500.5"', {}, [1234, 2500.5]),
        ("a\ty\n0,5\t1,234\n0,5\t7", {}, [1.234, 7]),
        ("a\ty\nx\t1,234\nx\t7", {"decimal": "."}, [1234, 7]),
        ("a;y\nx;1.234\nx;7", {"decimal": ","}, [1234, 7]),
        ("a;y\nx;1 234,5\nx;1'000", {}, [1234.5, 1000]),
        ("a,y\nx,TRUE\nx,no", {}, [1, 0]),
        (workbook(data=[["a", "y"], ["x", 1.234], ["x", "0,5"], ["x", True]]), {}, [1.234, 0.5, 1]),
        (workbook(data=[["a", "y"], ["x", "1.234"], ["x", "1.000,5"]]), {}, [1234, 1000.5]),
    ],
    ids=range(12),
)
def test_the_decimal_mark_comes_from_the_cells_around(read, content, options, expected):
    assert read(content, **options).numbers("y").tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,logS\nx,1\n\nx,<0.5", r"assay.csv, line 4, column 'logS': '<0.5' is not a number"),
        (workbook(data=[["a", "logS"], ["x", ">10"]]), r"assay.csv, row 2, column 'logS': '>10' is not a number"),
        ("a,logS\nx,inf", "line 2, .*'inf' is not a number"),
        ("a,logS\nx,1_0", "line 2, .*'1_0' is not a number"),
        ("a,logS\nx,1e99", "line 2, .*too large"),
        ('a,logS\nx,"1,234"', "line 2, .*may be 1.234 or 1234. Set decimal="),
        ("a;logS\n0,5;1.234", "line 2, .*may be 1.234 or 1234"),
        ("a,logS\nx,1,5", "line 2: the row has 3 cells, but the table has 2"),
        ('a,logS\n"x,1\ny,2\n', "line 2: a quotation mark"),
        ('a,logS\n"x,1\ny,2\n"z",3\n', "line 2: a quotation mark"),
        ("a,logs_M\nx,1", "line 1: there is no column 'logS'. Did you mean 'logs_M'"),
        ("a,b\nx,1", "line 1: there is no column 'logS'. The columns are 'a', 'b'"),
        ("\nCCO,0.5\nCCN,1", "line 2: the table has no header"),
        ("logS,logS\n1,2", "line 1: columns 1 and 2 are both called 'logS'"),
        ("a,logS\n", "line 1: there are no rows below the header"),
        ("\n \n", "the table is empty"),
        ("a,logS\nx\0\0y,1\n" + "x,1\n" * 20, "line 2: the text is damaged"),
        (bytes(range(256)), "not a text file"),
        (gzip.compress(CLEAN.encode())[:-12], "the gzip file is damaged"),
        (workbook(data=ROWS)[:500], "no workbook that can be read"),
        ("a,logS\nx,1\n" + "C" * 100_001 + ",1", "line 3: a cell is longer than the limit of 100,000"),
        ("a,logS\nx,1\n" + "C" * 500_000 + ",1", "line 3: a cell is longer than the limit of 100,000"),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "bytes",
)
def test_a_mistake_is_named_with_its_line(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content, expected=["logS"]).numbers("logS")


def test_data_above_the_header_is_not_taken_for_a_title(read):
    with pytest.raises(DataError, match="line 1: there is data above the header"):
        read("CCO,1\nsmiles,y\nCCC,2", expected=["y"], is_value=lambda cell: cell.startswith("CC"))


def test_the_row_numbers_that_r_writes_have_no_name(read):
    assert read('"name"\t"y"\n"1"\t"a"\t5\n"2"\t"b"\tNA', expected=["y"]).texts("name") == ["a", "b"]


def test_a_stray_quotation_mark_in_tsv_swallows_no_row(read):
    assert read('name\ty\n"5 inch\t1\nb\t2\n').texts("name") == ['"5 inch', "b"]


def test_a_cell_that_starts_with_a_hash_is_no_comment(read):
    assert read("#,y\n#1,1\n#2,\n3,3", expected=["y"]).texts("#") == ["#1", "#2", "3"]


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("CCO  ethyl alcohol\nC\n", ["smiles", "name"], [["CCO", "ethyl alcohol"], ["C", ""]]),
        ("OCCO 1,2-diol\n", ["smiles", "name"], [["OCCO", "1,2-diol"]]),
        ("CCO\tethyl alcohol\t1\n", ["smiles", "name", "column_3"], [["CCO", "ethyl alcohol", "1"]]),
        ("C* |$;R$| core\n", ["smiles", "name"], [["C* |$;R$|", "core"]]),
        ("SMILES Name y\nCCO a 1\n", ["SMILES", "Name", "y"], [["CCO", "a", "1"]]),
        ("smiles,y\nCCO,1\n", ["smiles", "y"], [["CCO", "1"]]),
    ],
)
def test_smi_files_need_no_header(read, content, columns, rows):
    table = read(content, "list.smi", expected=["smiles"])
    assert (table.columns, list(table.rows())) == (columns, rows)


def test_sheets_that_fit_alike_are_reported_and_can_be_chosen(read, caplog):
    book = workbook(March=ROWS, April=ROWS[:3])
    assert len(read(book)) == 4 and "the sheet 'March', not 'April'" in caplog.text
    assert len(read(book, sheet="April")) == 2
    with pytest.raises(DataError, match="Did you mean 'April'"):
        read(book, sheet="Apirl")


def test_another_encoding_can_be_named(read):
    assert read("имя,y\nа,1".encode("cp1251"), encoding="cp1251").columns == ["имя", "y"]
    with pytest.raises(ConfigError, match="no encoding 'latin-99'"):
        read(VARIANTS["windows-1252"], encoding="latin-99")


@pytest.mark.parametrize("content", [b"a" * 9000, gzip.compress(b"a" * 9000), VARIANTS["xlsx"]], ids=range(3))
def test_the_size_limit_applies_to_the_unpacked_table(read, monkeypatch, content):
    monkeypatch.setattr(reader, "MAX_BYTES", 8000)
    with pytest.raises(DataError, match="larger than the limit of 8,000 bytes"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.csv: cannot be read"):
        read_table(tmp_path / "absent.csv")


@settings(max_examples=300)
@given(
    content=st.text('y1.,;|#" \t\r\n\0', max_size=30).map(str.encode) | st.binary(max_size=30),
    name=st.sampled_from(["any.csv", "any.smi"]),
)
def test_any_file_gives_a_rectangle_or_a_message(tmp_path_factory, content, name):
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(content)
    try:
        table = read_table(path, expected=["y"])
        assert {len(row) for row in table.rows()} == {len(table.columns)}
        assert len(table.numbers("y")) == len(table.lines)
    except DataError as error:
        assert str(error).startswith(str(path))
