"""Extensions that measure, the picture of the graph, and the parallel updater."""

import io
import math
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from chainerlite import Parameter, Variable, functions as F, links as L, serializers
from chainerlite.computational_graph import build_computational_graph
from chainerlite.training import extensions
from chainerlite.training.extensions import _plot_report
from tests.training.displays import Terminal, band
from tests.training.trainers import parallel, reporting


def logged(trainer, *added):
    for extension in *added, (log := extensions.LogReport(filename=None)):
        trainer.extend(extension)
    trainer.run()
    return log.log


def test_a_micro_average_divides_the_sums(make_trainer):
    trainer = reporting(make_trainer(), lambda i: {"a": Variable(np.array(i)), "b": 2 * (i <= 10)})
    first, second = logged(trainer, extensions.MicroAverage("a", "b", "ratio"))
    assert (first["ratio"], math.isnan(second["ratio"])) == (55 / 20, True)


def test_observed_values_reach_the_log(make_trainer):
    trainer = make_trainer()
    log = logged(trainer, extensions.observe_lr(), extensions.observe_value("n", lambda t: 7))
    assert (log[-1]["lr"], log[-1]["n"]) == (trainer.updater.get_optimizer("main").lr, 7)


def test_parameter_statistics(make_trainer):
    link = L.Linear(None, 1)
    link.b = Parameter(np.float32([0, 1, 5]))
    link.name = "l"
    statistics = extensions.ParameterStatistics(link, prefix="p")
    statistics.register_statistics("last", lambda x: x[-1])
    entry = logged(make_trainer(), statistics)[0]
    found = {key.removeprefix("p/l/b/data/"): entry[key] for key in entry if key.startswith("p/")}
    assert len(found) == 13  # no gradient, and nothing of W
    names = "mean std min max zeros percentile/3 last".split()
    assert [found[name] for name in names] == pytest.approx([2, np.std([0, 1, 5]), 0, 5, 1, 1, 5])


@pytest.mark.parametrize("options", [{}, {"plot_mean": False, "percentile_sigmas": 50}])
def test_the_statistics_plot_spreads_its_samples_over_the_run(make_trainer, options):
    trainer = make_trainer()
    model = trainer.updater.get_optimizer("main").target
    plot = extensions.VariableStatisticsPlot(model, 6, trigger=(2, "epoch"), **options)
    logged(trainer, plot)
    assert [sample[0] for sample in plot._history["samples"]] == [1, 5, 9, 13, 17]
    assert Path("result/statistics.png").read_bytes().startswith(b"\x89PNG")


def test_a_graph_has_each_node_and_edge_once_and_names_stay_text():
    x = Variable(np.ones(2, np.float32), name='a"];\\<b>')
    h = F.tanh(x)
    y = h * h
    graph = build_computational_graph(y, variable_style={"shape": "record"})
    assert (len(graph.nodes), len(graph.edges), graph.dump().count("->")) == (5, 4, 4)
    assert r'label="a\"];\\\<b\>: ' in graph.dump()
    functions_only = build_computational_graph([y], remove_variable=True).dump()
    assert re.findall(r'label="(.*?)"', functions_only) == ["_ * _", "Tanh"]
    assert f"{id(h.creator)} -> {id(y.creator)};" in functions_only


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for Graphviz is a shell script")
@pytest.mark.parametrize("works", [True, False])
def test_graphviz_draws_the_graph_if_it_can(make_trainer, monkeypatch, works):
    Path("dot").write_text("#!/bin/sh\n" + ("cat" if works else "exit 1"))
    Path("dot").chmod(0o700)
    monkeypatch.setattr(shutil, "which", lambda name: "./dot")
    dump = extensions.dump_graph("main/loss", out_name="g.dot")
    if works:
        logged(make_trainer(), dump)
        assert Path("result/g.png").read_text() == Path("result/g.dot").read_text()
    else:
        with pytest.warns(UserWarning, match="could not draw"):
            logged(make_trainer(), dump)
    assert "SoftmaxCrossEntropy" in Path("result/g.dot").read_text()


@pytest.mark.parametrize(
    ("out", "text"), [(io.StringIO(), "a\n"), (Terminal(), "\033[Ja\n\033[1A\033[J")]
)
def test_the_base_of_progress_displays(out, text):
    bar = extensions.util.ProgressBar(out=out)
    bar.get_lines = lambda: ["a\n"]
    bar.update()
    bar.close()
    assert (out.getvalue(), bar.update_speed(1, 0.1)) == (text, (math.inf, math.inf))


def test_two_copies_train_as_one_does_and_resume(dataset):
    (one, expected), pair = parallel(dataset, {"main": -1}, 6), {"main": -1, "second": -1}
    (first, _), (second, model) = parallel(dataset, pair, 3), parallel(dataset, pair, 6)
    one.run()
    first.run()
    serializers.save_npz("snapshot", first)
    serializers.load_npz("snapshot", second)
    second.run()
    np.testing.assert_allclose(model.predictor.W.array, expected.predictor.W.array, atol=1e-6)
    assert {"main/loss", "second/loss"} <= set(second.observation)
    with pytest.raises(KeyError, match="needs a device for 'main'"):
        parallel(dataset, {"second": -1}, 1)


def test_parameter_statistics_of_ones_own_take_the_place_of_the_usual(make_trainer):
    link = L.Linear(3, 1, True, initialW=np.array([[0, 1, 5]]))
    chosen = {"first": lambda x: x[:1], "ends": lambda x: x[::2]}
    extension = extensions.ParameterStatistics(link, chosen, report_grads=False)
    extension.register_statistics("size", len)
    found = {k: v for k, v in logged(make_trainer(), extension)[0].items() if "/W/" in k}
    expected = {"first": 0, "ends/0": 0, "ends/1": 5, "size": 3}
    assert found == {f"None/W/data/{name}": value for name, value in expected.items()}


@pytest.mark.parametrize("keyword", ["filename", "file_name"])
def test_the_statistics_plot_draws_the_values_of_all_its_targets(
    make_trainer, monkeypatch, keyword
):
    drawn = {}
    monkeypatch.setattr(_plot_report, "save_figure", lambda it, path: drawn.update({path: it}))
    targets = [Variable(np.array([0.0, 1, 2])), (L.Linear(2, 1, True, np.array([[3, 14]])),)]
    options = {"report_grad": False, "percentile_sigmas": (100, 25, 50), keyword: "w.png"}
    logged(make_trainer((1, "epoch")), extensions.VariableStatisticsPlot(targets, **options))
    moments, percentiles = drawn[str(Path("result/w.png"))].axes
    std = np.std([0, 1, 2, 3, 14])
    for axes, line, edges in (moments, 4, (4 - std, 4 + std)), (percentiles, 2, (1, 14)):
        assert set(axes.lines[0].get_ydata()) == {line}
        np.testing.assert_allclose(band(axes), [(i, *edges) for i in range(1, 11)])
