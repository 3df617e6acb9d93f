import csv
import io
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from winnowrec.data_lake import spreadsheets


def read_back(table):
    spreadsheets.write_csv(table, file := io.StringIO(newline=""))
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))


@pytest.mark.parametrize("text", ["=1", " +1", "@a", "-2+3", "-a\n", "\x1c=1", "\ta", "\r", "- a"])
def test_a_formula_is_marked_as_text_in_a_cell_a_category_and_the_header(text):
    table = pl.DataFrame({text: [text], "kind": pl.Series([text], dtype=pl.Categorical)})
    assert read_back(table) == [[f"'{text}", "kind"], [f"'{text}"] * 2]


@given(st.lists(st.from_regex(r'-[a-z0-9_.-]*|[a-zé][=+@, "\n\r-]*|', fullmatch=True)))
def test_any_other_text_comes_back_as_it_was(texts):
    assert read_back(pl.DataFrame({"a": texts}, {"a": pl.String})) == [["a"], *([t] for t in texts)]


def test_each_type_is_written_and_no_empty_row_is_lost(monkeypatch):
    monkeypatch.setattr(spreadsheets, "_BATCH_ROWS", 1)
    row = [-2, -0.5, True, datetime(2024, 1, 2, 3), timedelta(1), ["é"], {"a": 1}]
    table = pl.DataFrame([row, [None] * 7], list("abcdefg"), orient="row")
    assert read_back(table)[1:] == [
        ["-2", "-0.5", "True", "2024-01-02 03:00:00", "1 day, 0:00:00", '["é"]', '{"a": 1}'],
        [""] * 7,
    ]
    assert read_back(table.select("a")) == [["a"], ["-2"], [""]]
