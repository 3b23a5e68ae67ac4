"""``chainerlite plot`` draws what the logs hold, or says in one line what is wrong."""

import json
import math
import os
import sys
from pathlib import Path

import pytest

from chainerlite._cli import main
from chainerlite.training.extensions._log_files import FORMATS
from tests.cli.plots import ENTRIES, names, save
from tests.cli.running import python

LOSS = [[10, 0.5], [20, 0.25]]


def curves(figure):
    return {a.get_title(): [line.get_xydata().tolist() for line in a.lines] for a in figure.axes}


def test_every_format_gives_the_same_curves(plot):
    for format in FORMATS:
        save(f"runs/{format}/log", format=format)
    figure = plot(*(f"runs/{format}" for format in FORMATS))
    assert curves(figure) == {"loss": [LOSS] * 3, "-late": [[[20, 3]]] * 3}
    assert names(figure) == list(FORMATS)
    assert not figure.axes[0].collections


def test_a_run_keeps_its_colour_where_another_lacks_the_key(plot, capsys):
    save("a/log", ENTRIES[:1])
    save("b/metrics.txt")
    figure = plot("a", "b/metrics.txt", "-k", "*LATE", "-x", "epoch")
    assert (curves(figure), names(figure)) == ({"-late": [[[2, 3]]]}, ["a", "b/metrics.txt"])
    assert figure.axes[0].lines[0].get_color() == figure.legends[0].get_lines()[1].get_color()
    assert "log: has none of the keys" in capsys.readouterr().err


def test_bands_labels_and_a_logarithmic_scale(plot):
    save("log")
    figure = plot(".", "--std", "--log-y", "--label", "mine", "-k", "loss")
    (axes,) = figure.axes
    corners = {*map(tuple, axes.collections[0].get_paths()[0].vertices)}
    assert corners == {(10, 0.25), (10, 0.75), (20, 0.125), (20, 0.375)}
    assert (axes.get_yscale(), names(figure)) == ("log", ["mine"])


def test_names_stay_text_in_the_picture():
    from matplotlib import rc_context

    save(r"_run $\a$/log", [{r"_cost $\oops$": math.inf, "iteration": 1}])
    with rc_context({"svg.fonttype": "none"}):
        assert main(["plot", r"_run $\a$", "--log-y", "-o", "a.SVG"]) == 0
    picture = Path("a.SVG").read_text()
    assert r">_run $\a$<" in picture
    assert r">_cost $\oops$<" in picture


def test_what_no_font_has_is_spelled_out(plot):
    save("log", [{"a\tb": 1, "iteration": 1}])
    figure = plot("log", "--label", "caf\udce9")
    assert (list(curves(figure)), names(figure)) == ([r"a\tb"], [r"caf\udce9"])


def test_of_many_keys_the_losses_are_drawn_first(plot, capsys):
    save("log", [{f"W{i}": i for i in range(20)} | {"main/loss": 1, "epoch": 1}])
    assert list(curves(plot("log"))) == ["main/loss", *(f"W{i}" for i in range(11))]
    assert "drawing 12 of 21 keys" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffiteration,loss\r\n10,0.5\r\n20,0.25",
        'My run\n\n"Iteration" ; LOSS;\n10;0,5;\n;;\n15;n/a;\n20;2,5E-1;\n',
        "loss\titeration\n.5\t10\nloss\titeration\n0.25\t20\n0.1",
        '\ufeff{"iteration": 10, "loss": 0.5}\r\n\r\n{"iteration": 20, "loss": 0.25}\n{"itera',
        '\n[{"iteration": 10, "loss": 0.5}, {"iteration": 20, "loss": 0.25}, {"iteration": 30}]',
    ],
)
def test_a_log_as_people_save_it_or_as_a_run_is_writing_it(plot, text):
    save("clean")
    Path("saved").write_bytes(text.encode())
    assert curves(plot("clean", "saved", "-k", "loss")) == {"loss": [LOSS, LOSS]}


def test_null_and_nan_leave_a_gap(plot):
    Path("log").write_text('[{"iteration": 1, "a": null}, {"iteration": 2, "a": NaN}]')
    assert json.dumps(curves(plot("log"))) == '{"a": [[[1.0, NaN], [2.0, NaN]]]}'


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (b"", ["absent"], "absent: No such file"),
        (b"", ["empty"], "empty: the folder has no log or log.json"),
        (b"", ["bad"], "bad: the log has no entries"),
        (b"[]", ["bad"], "bad: the log has no entries"),
        (b"[1]", ["bad"], "bad: entry 1: needs keys and their values, got 1"),
        (b'[\n{"a": 1},\n{"a"', ["bad"], "bad: line 3: needs a JSON array"),
        (b'{"a": 1}\n{"a\n{"a": 2}\n', ["bad"], "bad: line 2: needs a JSON array"),
        (b"[" * 5000, ["bad"], "bad: "),
        ("[]".encode("utf-16"), ["bad"], "bad: needs a log in UTF-8"),
        (b"print(1)\n", ["bad"], "bad: needs JSON, JSON Lines or CSV with a column 'iteration'"),
        (b"epoch,a,a\n1,2,3\n", ["bad"], "bad: line 1: needs each column once, got 'a' twice"),
        (b"epoch,a\n1,0,5\n", ["bad"], "bad: line 2: needs 2 columns, got 3"),
        (b"epoch;a\n1;2\n2;1,234\n", ["bad"], "line 3: 'a' needs a number such as 1234.5"),
        (b"epoch;a\n1.000;0,5\n", ["bad"], "line 2: '1.000' has a point"),
        (b"epoch,iteration\n1,2\n", ["bad"], "bad: needs values to show"),
        (b"", ["log", "-k", "los"], "--key must be among 'loss', 'loss.std'"),
        (b"", ["log", "-x", "step"], "log: --x-key must be among 'loss'"),
        (b"", ["log", "log", "--label", "a"], "needs a --label for each of 2 runs, got 1"),
        (b"", ["log", "-o", "log"], "--out must end in .png"),
        (b"", ["log", "-o", "absent/a.png"], "a.png: No such file"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gives_one_line(text, arguments, message, capsys):
    save("log")
    Path("bad").write_bytes(text)
    os.mkdir("empty")
    assert main(["plot", *arguments]) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, err.count("\n"), sorted(os.listdir())) == ("", 1, ["bad", "empty", "log"])


def test_without_matplotlib_it_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["plot", "log"]) == 2
    assert "pip install matplotlib" in capsys.readouterr().err


def test_nothing_heavy_is_imported_before_it_is_used():
    heavy = {"matplotlib", "tensorboardX", "tqdm", "IPython", "chainerlite.training._runs.charts"}
    code = f"import sys, chainerlite._cli; print({heavy} & sys.modules.keys())"
    assert python("-c", code) == (0, "set()\n", "")
