"""What a run looks like in a terminal, a file and a notebook, and the band in a plot."""

import io
import sys
import types
from xml.etree import ElementTree

import numpy as np
import pytest

import chainerlite
from chainerlite import functions as F, iterators, links as L, serializers
from chainerlite.training import extensions
from tests.training.displays import Terminal, band
from tests.training.trainers import reporting

MARKUP = "<script>$a$ & b</script>"


def cells(html):
    return [[cell.text or "" for cell in row] for row in ElementTree.fromstring(html).iter("tr")]


def screen(text):
    """Returns the lines that a terminal ends up showing."""
    lines = []
    for line in text.split("\n"):
        shown = ""
        for part in line.split("\r"):
            *cleared, part = part.split("\033[K")
            shown = part + ("" if cleared else shown[len(part) :])
        lines.append(shown)
    return lines


@pytest.fixture
def watched(make_trainer, dataset):
    def make(key="step"):
        trainer = reporting(make_trainer(), lambda i: {key: i})
        model = trainer.updater.get_optimizer("main").target
        batches = iterators.SerialIterator(dataset, 16, repeat=False)
        trainer.extend(extensions.Evaluator(batches, model, progress_bar=True, weighted=True))
        trainer.extend(extensions.PrintReport(["epoch", key], extensions.LogReport()))
        trainer.extend(extensions.ProgressBar(update_interval=7))
        return trainer

    return make


def send_output_to(stream, monkeypatch):
    for name in "stdout", "stderr":
        monkeypatch.setattr(sys, name, stream)
    return stream


@pytest.fixture
def notebook(monkeypatch):
    """Stands in for a kernel. It has a stream, and each output's latest forms in order."""

    class OutStream(io.StringIO):
        pass

    def display(forms, raw, display_id, update):
        assert raw and update == (display_id in kernel.outputs)
        kernel.outputs[display_id] = forms
        kernel.updates += 1

    kernel = types.SimpleNamespace(OutStream=OutStream, outputs={}, updates=0, execution_count=1)
    shell = types.SimpleNamespace(
        get_ipython=lambda: kernel, display=types.SimpleNamespace(display=display)
    )
    monkeypatch.setitem(sys.modules, "ipykernel.iostream", kernel)
    monkeypatch.setitem(sys.modules, "IPython", shell)
    return kernel


@pytest.mark.parametrize("columns", [20, 80])
def test_a_terminal_is_left_with_the_table_alone(watched, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    out = send_output_to(Terminal(), monkeypatch)
    watched().run()
    assert screen(out.getvalue()) == ["epoch       step", "1           5.5", "2           15.5", ""]
    assert "validation:" in out.getvalue()
    assert max(map(len, out.getvalue().replace("\033[K", "").splitlines())) < columns


def test_news_of_a_failure_takes_the_place_of_the_bar(watched, monkeypatch):
    out, trainer = send_output_to(Terminal(), monkeypatch), watched()
    trainer.extend(lambda _: {}[1], trigger=(8, "iteration"))
    with pytest.raises(KeyError):
        trainer.run()
    assert screen(out.getvalue()) == ["Training failed, finalizing: KeyError: 1", ""]


def test_a_file_gets_no_control_codes_even_from_a_notebook(watched, notebook, monkeypatch):
    out = send_output_to(io.StringIO(), monkeypatch)
    watched("a\033[1m\r").run()
    lines = out.getvalue().split("\n")
    assert "".join(lines).isprintable()
    assert ["3/3" in line for line in lines if line.startswith("validation")] == [True, True]
    assert (len(lines), notebook.outputs) == (8, {})


def test_columns_stay_in_line(make_trainer):
    values = {"損失": -1.23456789e-5, "b": 0.000123456789, "c": 7}
    trainer, out = reporting(make_trainer((1, "epoch")), lambda i: values), io.StringIO()
    trainer.extend(extensions.PrintReport(values, extensions.LogReport(), out))
    trainer.run()
    assert out.getvalue() == "損失        b           c\n-1.2346e-05 0.000123457 7\n"


def test_a_notebook_gets_a_table_and_bars_that_are_updated(watched, notebook, monkeypatch):
    out = send_output_to(notebook.OutStream(), monkeypatch)
    watched(MARKUP).run()
    bar, validation, table = notebook.outputs.values()
    assert ElementTree.fromstring(bar["text/html"])[0].attrib == {"value": "20", "max": "20"}
    assert "validation: 100% 3/3" in validation["text/plain"]
    assert cells(table["text/html"]) == [["epoch", MARKUP], ["1", "5.5"], ["2", "15.5"]]
    assert table["text/plain"].splitlines()[-1].split() == ["2", "15.5"]
    assert out.getvalue() == ""


def test_a_notebook_is_not_flooded_and_misses_no_row(make_trainer, notebook, monkeypatch):
    send_output_to(notebook.OutStream(), monkeypatch)
    monkeypatch.setattr("time.monotonic", lambda: 5.0)
    trainer = make_trainer()
    trainer.extend(extensions.LogReport(trigger=(1, "iteration"), filename=None))
    trainer.extend(extensions.PrintReport(["iteration"]))
    trainer.run()
    (table,) = notebook.outputs.values()
    assert (len(cells(table["text/html"])), notebook.updates) == (21, 2)


def test_a_bar_of_ones_own_follows_the_cell_that_is_running(notebook):
    bar = extensions.util.ProgressBar(out=notebook.OutStream())
    bar.get_lines = lambda: [MARKUP + "\n"]
    bar.update()
    notebook.execution_count += 1
    bar.close()
    first, second = (forms["text/html"] for forms in notebook.outputs.values())
    assert (ElementTree.fromstring(first)[0].text, second) == (MARKUP + "\n", "")


def test_a_variable_shows_its_kind_and_values():
    def shown(variable):
        return [part.text for part in ElementTree.fromstring(variable._repr_html_())]

    w = chainerlite.Parameter(np.ones(2, "f"), name=MARKUP)
    assert shown(w) == [f"Parameter {MARKUP}: float32 (2,)", "[1., 1.]"]
    assert shown(F.relu(w))[0] == "Variable: float32 (2,), from ReLU"
    assert shown(chainerlite.Variable()) == ["Variable", "no array yet"]
    assert len(shown(chainerlite.Variable(np.zeros((500, 500))))[1]) < 500


def test_a_link_shows_its_layers():
    model = chainerlite.Chain(**{MARKUP: chainerlite.Sequential(L.Linear(3, 500), F.relu)})
    model.add_link("lazy", L.Linear(2))
    assert repr(model) == str(model)
    assert cells(model._repr_html_())[1:] == [
        ["/", "Chain", "", "2,002"],
        [f"    {MARKUP}", "Sequential", "", "2,000"],
        ["        0", str(model[MARKUP][0]), "W (500, 3), b (500,)", "2,000"],
        ["        1", "relu", "", ""],
        ["    lazy", str(model.lazy), "W ?, b (2,)", "2"],
    ]
    assert "Linear object at" in repr(L.Linear.__new__(L.Linear))


def test_summaries_show_their_statistics():
    summary = chainerlite.DictSummary() << {MARKUP: 1, "none": (1, 0)} << {MARKUP: 3}
    assert cells(summary._repr_html_()) == [
        ["key", "count", "weight", "mean", "std", "min", "max"],
        [MARKUP, "2", "2", "2", "1", "1", "3"],
        ["none", "1", "0", "", "", "", ""],
    ]
    assert cells(summary[MARKUP]._repr_html_())[1] == ["2", "2", "2", "1", "1", "3"]


@pytest.mark.parametrize(("had_band", "ends"), [(True, [10, 20, 30]), (False, [20, 30])])
def test_the_band_is_one_deviation_wide_and_survives_a_snapshot(make_trainer, had_band, ends):
    def plotted(length, **options):
        trainer = reporting(make_trainer((length, "iteration")), lambda i: {"square": i * i})
        keep = lambda figure, axes, summary: drawn.append(axes)  # noqa: E731
        trainer.extend(extensions.PlotReport(["square", "epoch"], postprocess=keep, **options))
        return trainer

    drawn = []
    first, second = plotted(13, plot_std=had_band), plotted(30, plot_std=True)
    first.run()
    assert len(drawn[0].collections) == had_band
    serializers.save_npz("saved", first)
    serializers.load_npz("saved", second)
    second.run()
    squares = {end: np.arange(end - 9, end + 1) ** 2 for end in ends}
    expected = [(end, s.mean() - s.std(), s.mean() + s.std()) for end, s in squares.items()]
    np.testing.assert_allclose(band(drawn[-1]), expected)
    assert [text.get_text() for text in drawn[-1].get_legend().get_texts()] == ["square", "epoch"]
