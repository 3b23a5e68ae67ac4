"""Whatever is logged stays text in a spreadsheet, and `chainerlite plot` reads the log."""

import csv
import decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, strategies as st

from chainerlite._cli import main
from chainerlite.training._runs.logs import Log
from chainerlite.training.extensions._log_files import FORMATS

TEXTS = st.text("a1 ,;\t|\"'=-[{#\n\r\0\x0c\ufeff", max_size=5)


def write(format, *entries):
    FORMATS[format](False).write("log", list(entries))


def test_any_object_that_reads_as_a_formula_is_quoted():
    class Odd:
        def __str__(self):
            return " @SUM(1)"

    texts = [Path("=3+4"), np.array("=1+2"), np.str_("-1"), Odd(), ValueError("+A1"), "'=1"]
    numbers = [-1, np.float32(-0.5), np.array(-2), -np.inf, decimal.Decimal("-1.5")]
    write("csv", {Path(f"={i}"): value for i, value in enumerate(texts + numbers)})
    header, row = csv.reader(Path("log").read_text().splitlines())
    assert all(cell.startswith("'=") for cell in header)
    assert row == [f"'{text}" for text in texts] + [str(number) for number in numbers]


@pytest.mark.parametrize("format", FORMATS)
@given(keys=st.lists(TEXTS, max_size=3, unique=True), note=TEXTS)
@example(keys=["a\nb", "a\rb", "a", " a", "=a", "'=a"], note="1,5")
@example(keys=["[a]", "\ud800"], note="x" * 200_000)
@example(keys=["{a}", "x;epoch;y"], note="\ud800")
def test_any_keys_and_texts_leave_the_numbers_readable(format, keys, note):
    others = dict.fromkeys(keys, 1.5) | {"note": note}
    write(format, *[others | {"loss": 1 / epoch, "epoch": epoch} for epoch in (1, 2)])
    assert Log("log", ["epoch"]).points("epoch", "loss") == [(1, 1), (2, 0.5)]


@pytest.mark.parametrize("format", FORMATS)
def test_a_key_of_several_lines_is_drawn(format):
    write(format, {"a\nb": 0.5, "$\\x$": 1, "\ud800": 2, "epoch": 1})
    assert Log("log", ["epoch"]).points("epoch", "a\nb") == [(1, 0.5)]
    assert main(["plot", "log"]) == 0
