"""Loading logs, ``chainerlite compare``, and the seeds of one setting as a group."""

import csv
import math
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics as sk

from chainerlite import serializers, training
from chainerlite._cli import main
from chainerlite.training._runs.intervals import critical_t
from chainerlite.training.extensions._log_files import FORMATS
from tests.cli.plots import names, save


def run(name, *scores, format="json"):
    entries = [{"epoch": n, "val/f1": x, "val/loss": n / x} for n, x in enumerate(scores, 1)]
    save(f"{name}/log", entries, format)
    return name


def table(*arguments):
    assert main(["compare", *arguments, "-o", "table.csv"]) == 0
    with open("table.csv", newline="") as file:
        return list(csv.DictReader(file))


def margin(values):
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


@pytest.mark.parametrize("format", FORMATS)
def test_a_log_loads_as_rows_or_as_a_frame(format):
    rows = [{"epoch": 1, "loss": 0.1, "note": "=1+1"}, {"epoch": 2, "loss": math.inf}]
    save("run/log", rows, format)
    assert repr(training.load_log("run")) == repr(rows)
    save("run/log", [{"epoch": 1}, {"epoch": 2, "f1": [0.5, 1.0]}], format)
    frame = training.load_log(Path("run/log"), as_frame=True)
    assert (list(frame), frame["f1/0"].isna().tolist()) == (
        ["epoch", "f1/0", "f1/1"],
        [True, False],
    )
    save("run/log", [], format)
    assert training.load_log("run") == []


def test_the_best_goes_by_the_name_or_by_another_key(capsys):
    runs = run("=a", 0.5, 4, 4, math.nan), run("b", 0.25, format="csv")
    rows = [list(row.values()) for row in table(*runs)]
    assert rows[0] == ["val/f1", "'=a", "4.0", "2", "nan", "4"]
    assert rows[2:] == [
        ["val/loss", "'=a", "0.5", "2", "nan", "4"],
        ["val/loss", "b", "4.0", "1", "4.0", "1"],
    ]
    assert capsys.readouterr().out.splitlines()[1].split() == "val/f1 =a 4.000 2 nan 4".split()
    (row,) = table("=a", "-k", "*loss", "--by", "*f1", "--mode", "min")
    assert (row["best"], row["best_epoch"]) == ("2.0", "1")


def test_a_name_that_does_not_tell_has_no_best(capsys):
    save("log", [{"iteration": 5, "size": 1}])
    assert list(table("log")[0].values())[2:] == ["", "", "1.0", "5"]
    assert "give --mode" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["lr0.1_seed{}", "seed={}/lr0.1", "lr0.1/{}", "lr0.1/run-{}", "lr0.1_run{}"]
)
def test_seeds_are_grouped_by_their_names(name, plot, capsys):
    best, last = [0.9, 0.7, 0.85], [0.6, 0.65, 0.2]
    runs = [
        run(name.format(n), a, b, *[b] * n) for n, (a, b) in enumerate(zip(best, last, strict=True))
    ]
    runs.append(run(name.format(0).replace("0.1", "0.2"), 0.5))
    three, one = table(*runs, "--group", "-k", "val/f1")
    assert (three["setting"], three["runs"], one["setting"], one["best_ci95"]) == (
        "lr0.1",
        "3",
        "lr0.2",
        "",
    )
    assert "which end at epoch 2, 3, 4" in capsys.readouterr().out
    found = [float(three[key]) for key in ("best", "best_ci95", "last_ci95", "last_epoch")]
    assert found == pytest.approx([np.mean(best), margin(best), margin(last), 3])
    figure = plot(*runs, "--group", "-k", "val/f1")
    assert names(figure) == ["lr0.1 (n = 3)", "lr0.2 (n = 1)"]
    assert "95% t interval" in figure.legends[0].get_title().get_text()
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx([np.mean(best), np.mean(last)])
    band = figure.axes[0].collections[0].get_paths()[0].vertices
    assert band[band[:, 0] == 2, 1].max() == pytest.approx(np.mean(last) + margin(last))


def test_a_folder_of_runs_is_answered_with_the_pattern(capsys):
    run("runs/a", 0.5)
    assert main(["compare", "runs"]) == 2
    assert "name the runs in it" in capsys.readouterr().err


def test_labels_group_too_and_a_diverged_run_is_not_left_out():
    runs = run("a", 0.5), run("b", math.nan)
    (row,) = table(*runs, "--group", "--label", "x", "--label", "x", "-k", "*f1")
    assert (row["runs"], row["best"], row["last"]) == ("2", "nan", "nan")


def test_the_critical_values_are_students():
    freedoms = [*range(1, 70), 1000, 100_000]
    assert list(map(critical_t, freedoms)) == pytest.approx(stats.t.ppf(0.975, freedoms), rel=1e-8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a b --group", "differ only in a seed"),
        ("a a --group", "each run once"),
        ("a --by val/*", "--by needs one key"),
        ("a --by f2", "--by must be among"),
        ("a --by epoch", "give --mode"),
        ("a -o a/log", "must end in .csv"),
        ("c.csv -o c.csv", "one of the logs"),
    ],
)
def test_a_mistake_gives_one_line_and_no_file(arguments, message, capsys):
    run("a", 1), run("b", 1), save("c.csv", format="csv")
    assert main(["compare", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err, len(os.listdir())) == ("", 1, True, 3)


@pytest.mark.slow
def test_the_study_has_scikit_learns_numbers_for_its_saved_models(monkeypatch, request):
    monkeypatch.setattr(sys, "argv", ["study", "--epoch", "15"])
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath), prepend=os.pathsep)
    study = runpy.run_path(str(request.config.rootpath / "examples/imbalanced_study.py"))
    study["main"]()
    x, t = study["imbalanced_digits"]()["test"]
    with open("study/table.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    measures = {
        "f1": lambda y: sk.f1_score(t, y.argmax(1), average="macro"),
        "accuracy": lambda y: sk.accuracy_score(t, y.argmax(1)),
        "auc": lambda y: sk.roc_auc_score(t, special.softmax(y.astype("d"), 1), multi_class="ovr"),
    }
    for row in rows:
        values, measure = [], measures[row["key"].rpartition(".")[2]]
        for seed in range(3):
            serializers.load_npz(
                f"study/{row['setting']}_seed{seed}/best.npz", net := study["network"]()
            )
            values.append(measure(net(x).array))
        assert [float(row["best"]), float(row["best_ci95"])] == pytest.approx(
            [np.mean(values), margin(values)]
        )
    assert (len(rows), os.path.getsize("study/study.png") > 10_000) == (6, True)
