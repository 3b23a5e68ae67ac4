"""Evaluator, the log, the table, the bar and the plot."""

import importlib.util
import io
import json
from pathlib import Path

import numpy as np
import pytest

from chainerlite import Link, config, iterators, report
from chainerlite.training import extensions
from tests.training.displays import Terminal
from tests.training.trainers import reporting


def test_an_evaluator_runs_in_test_mode():
    class Probe(Link):
        def forward(self, x):
            modes = {"train": config.train, "backprop": config.enable_backprop}
            report({"mean": x.mean(), "weighted": (x.mean(), len(x)), **modes}, self)

    evaluator = extensions.Evaluator(iterators.SerialIterator([1, 1, 4], 2, False, False), Probe())
    expected = {"main/mean": 2, "main/weighted": 2, "main/train": 0, "main/backprop": 0}
    assert evaluator() == evaluator() == expected


@pytest.mark.parametrize(
    ("size", "weighted", "expected"),
    [(1, False, 0.8), (2, False, 2 / 3), (4, False, 0.5), (2, True, 0.8), (4, True, 0.8)],
)
def test_a_weighted_evaluator_does_not_depend_on_the_batch_size(size, weighted, expected):
    def measure(x):
        report({"right": x.mean(), "own weight": (x.mean(), x.sum())})

    batches = iterators.SerialIterator([1, 1, 1, 1, 0], size, False, False)
    result = extensions.Evaluator(batches, Link(), eval_func=measure, weighted=weighted)()
    assert result == {"right": pytest.approx(expected), "own weight": 1}


def test_the_log_is_chainers_json(make_trainer, dataset):
    trainer = reporting(make_trainer(), lambda i: {"step": i})
    model = trainer.updater.get_optimizer("main").target
    trainer.extend(extensions.LogReport())
    trainer.extend(extensions.Evaluator(iterators.SerialIterator(dataset, 8, False), model))
    trainer.run()
    text = Path("result/log").read_text()
    first, second = log = json.loads(text)
    assert text == json.dumps(log, indent=4)
    assert set(first) == {
        *("main/loss", "main/accuracy", "validation/main/loss", "validation/main/accuracy"),
        *("step", "epoch", "iteration", "elapsed_time"),
    }
    assert (first["step"], second["step"], second["epoch"], second["iteration"]) == (
        5.5,
        15.5,
        2,
        20,
    )
    assert second["validation/main/loss"] < first["validation/main/loss"] < np.log(3)


def test_the_log_takes_keys_a_postprocess_and_a_file_name(make_trainer):
    trainer = make_trainer()
    log = extensions.LogReport(
        ["main/loss"], (15, "iteration"), lambda e: e.update(a=1), "{a}.json"
    )
    trainer.extend(log)
    trainer.run()
    assert json.loads(Path("result/1.json").read_text()) == log.log
    assert set(log.log[0]) == {"main/loss", "a", "epoch", "iteration", "elapsed_time"}


def test_the_log_warns_once_of_each_key_that_it_drops(make_trainer):
    trainer = reporting(make_trainer(), lambda i: {"none": None, "row": np.ones(1)})
    trainer.extend(extensions.LogReport(log_name=None))
    with pytest.warns(UserWarning, match="LogReport") as caught:
        trainer.run()
    assert [str(warning.message) for warning in caught] == [
        "LogReport: 'none' needs a scalar or a vector, got NoneType",
        "LogReport: 'row' needs a scalar or a vector, got ndarray of shape (1,)",
    ]
    assert not list(Path("result").iterdir())


def test_a_file_gets_whole_lines_and_no_control_codes(make_trainer):
    trainer, out = (
        reporting(make_trainer(), lambda i: {"late": 0.5} if i > 10 else {}),
        io.StringIO(),
    )
    trainer.extend(extensions.PrintReport(["epoch", "late"], extensions.LogReport(), out))
    trainer.extend(extensions.ProgressBar(update_interval=15, out=out))
    trainer.run()
    header, first, bar, second = out.getvalue().removesuffix("\n").split("\n")
    assert (header, first, second) == ("epoch       late", "1", "2           0.5")
    assert bar.isprintable()
    assert "epoch 1:  75%" in bar
    assert "15/20" in bar


def test_on_a_terminal_the_bar_stays_on_one_line_and_is_cleared(make_trainer):
    trainer, out = make_trainer(lambda trainer: trainer.updater.iteration == 3), Terminal()
    trainer.extend(extensions.ProgressBar(update_interval=1, out=out))
    trainer.run()
    assert (out.getvalue().count("\r"), out.getvalue().count("\n")) == (3, 0)
    assert out.getvalue().endswith("\r\033[K")


def test_the_plot_shows_each_key_under_its_own_name(make_trainer):
    key, seen = r"_cost in $\oops$", []
    trainer = reporting(make_trainer(), lambda i: {key: i})
    trainer.extend(
        extensions.PlotReport([key, "absent"], "epoch", postprocess=lambda *a: seen.append(a))
    )
    trainer.run()
    axes = seen[-1][1]
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[1, 5.5], [2, 15.5]]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [key]
    assert Path("result/plot.png").read_bytes().startswith(b"\x89PNG")


def test_without_matplotlib_the_plot_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        extensions.PlotReport("loss")


def test_what_is_reported_before_training_gets_an_entry_of_its_own(make_trainer):
    trainer, log = make_trainer(), extensions.LogReport()
    trainer.extend(lambda t: report({"step": t.updater.iteration}), call_before_training=True)
    trainer.extend(log, call_before_training=True)
    trainer.run()
    assert [entry["step"] for entry in log.log] == [0, 5.5, 15.5]


def test_an_evaluator_takes_a_hook_a_function_and_a_progress_bar(capsys):
    seen = []
    evaluator = extensions.Evaluator(
        iter([[1], [3]]),
        Link(),
        eval_hook=seen.append,
        eval_func=lambda x: report({"x": x[0]}),
        progress_bar=True,
    )
    assert evaluator() == evaluator() == {"x": 2}
    assert seen == [evaluator] * 2
    assert "batches" in capsys.readouterr().err
