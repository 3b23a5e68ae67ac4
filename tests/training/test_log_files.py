"""The log's statistics and formats, and what each leaves on the disk."""

import csv
import io
import json
import math
import os
from pathlib import Path

import numpy as np
import pytest

from chainerlite import report, serializers, training
from chainerlite.training import extensions
from chainerlite.training.extensions import _log_files
from tests.training.trainers import reporting

LOG = Path("result/log")
READERS = {
    "json": json.loads,
    "jsonl": lambda text: [json.loads(line) for line in text.splitlines()],
    "csv": lambda text: list(csv.DictReader(io.StringIO(text))),
}
each_format = pytest.mark.parametrize("kind", READERS)


@pytest.fixture
def logging(make_trainer):
    def make(length, values=lambda i: {"step": i}, period=1, **options):
        trainer = reporting(make_trainer((length, "iteration")), values)
        trainer.extend(extensions.LogReport(trigger=(period, "iteration"), **options))
        return trainer

    return make


def column(kind, key):
    return [float(entry[key]) for entry in READERS[kind](LOG.read_text())]


def test_any_statistics_can_be_logged(logging):
    logging(4, period=4, keys="step", statistics="mean std min max count sum".split()).run()
    (entry,) = json.loads(LOG.read_text())
    assert list(entry.items())[:6] == [
        *[("step", 2.5), ("step.std", pytest.approx(math.sqrt(1.25))), ("step.min", 1)],
        *[("step.max", 4), ("step.count", 4), ("step.sum", 10)],
    ]
    with pytest.raises(ValueError, match=r"the std of 'a' would overwrite the key 'a\.std'"):
        logging(1, lambda i: {"a": 1, "a.std": 2}, statistics=["mean", "std"]).run(False)


@pytest.mark.parametrize("options", [{"format": "tsv"}, {"statistics": ["median"]}])
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=r"must be .* got .*(tsv|median)"):
        extensions.LogReport(**options)


@each_format
def test_an_entry_is_encoded_once(logging, monkeypatch, kind):
    calls, cell, dumps = [], _log_files.as_cell, json.dumps
    monkeypatch.setattr(_log_files, "as_cell", lambda value: calls.append(1) or cell(value))
    monkeypatch.setattr(json, "dumps", lambda *a, **k: calls.append(1) or dumps(*a, **k))
    logging(20, keys=["step"], format=kind).run()
    assert len(calls) == (21 * 4 if kind == "csv" else 20)
    assert column(kind, "step") == list(range(1, 21))


def test_the_array_follows_edits_of_the_log(logging):
    def edit(trainer):
        log[0]["note"] = {"at": np.float32(trainer.updater.iteration), "é": [1]}

    trainer = logging(3)
    log = trainer.get_extension("LogReport").log
    trainer.extend(edit)
    trainer.run()
    log[0]["note"]["at"] = 2.0
    assert LOG.read_text() == json.dumps(log, indent=4)


def test_an_edit_far_back_reaches_the_array_when_training_ends(logging, monkeypatch):
    monkeypatch.setattr(_log_files.JsonFile, "_WATCHED", 2)
    trainer = logging(6)
    log = trainer.get_extension("LogReport").log
    trainer.extend(lambda trainer: log[0].update(step=0), trigger=(5, "iteration"))
    trainer.run()
    assert column("json", "step") == [0, 2, 3, 4, 5, 6]


def test_a_late_key_gets_its_column_and_text_stays_text(logging):
    def values(i):
        return {"=late,\n": -0.5} if i == 2 else {}

    logging(3, values, format="csv", postprocess=lambda entry: entry.update(note="@a")).run()
    rows = READERS["csv"](LOG.read_text())
    assert [(row["'=late,\n"], row["note"]) for row in rows] == [
        ("", "'@a"),
        ("-0.5", "'@a"),
        ("", "'@a"),
    ]


@pytest.mark.parametrize("kind", ["json", "jsonl"])
@pytest.mark.parametrize(("strict", "expected"), [(False, "[nan, inf]"), (True, "[None, None]")])
def test_nan_is_null_only_on_request(logging, kind, strict, expected):
    logging(1, lambda i: {"a": math.nan, "b": math.inf}, format=kind, strict_json=strict).run()
    (entry,) = READERS[kind](LOG.read_text())
    assert repr([entry["a"], entry["b"]]) == expected


@pytest.mark.parametrize(("remainder", "steps"), [(False, [1.5, 3.5]), (True, [1.5, 3.5, 5])])
def test_the_remainder_is_logged_and_printed_on_request(logging, remainder, steps):
    trainer, out = logging(5, period=2, log_remainder=remainder), io.StringIO()
    trainer.extend(extensions.PrintReport("step", out=out), priority=150)
    trainer.run()
    assert column("json", "step") == steps
    assert (out.getvalue().split()[-1] == "5") == remainder


@each_format
@pytest.mark.parametrize("length", [4, 7])
def test_a_resumed_run_drops_what_came_after_its_snapshot(logging, kind, length):
    first, second = logging(6, format=kind), logging(length, format=kind)
    first.extend(extensions.snapshot(), trigger=(4, "iteration"))
    first.run()
    LOG.write_text(LOG.read_text()[:-9])  # a torn record
    serializers.load_npz("result/snapshot_iter_4", second)
    second.run()
    assert column(kind, "iteration") == list(range(1, length + 1))


def test_a_log_that_was_deleted_is_written_again(logging):
    trainer = logging(3, format="jsonl")
    trainer.extend(lambda trainer: os.remove(LOG), trigger=(2, "iteration"))
    trainer.run()
    assert column("jsonl", "step") == [1, 2, 3]


def test_repeated_reports_are_averaged_on_request(make_trainer):
    def repeat(trainer):
        for value in 1, np.float32(3), 8:
            report({"plain": value, "pair": (value, value), "text": str(value)})

    plain = make_trainer((1, "iteration"))
    averaging = training.Trainer(make_trainer().updater, (1, "iteration"), average_repeats=True)
    for trainer in plain, averaging:
        trainer.extend(repeat)
        trainer.run()
    results = [
        [t.observation[key] for key in ("plain", "pair", "text")] for t in (plain, averaging)
    ]
    assert results == [[8, (8, 8), "8"], [4, (pytest.approx(74 / 12), 12), "8"]]


@each_format
def test_a_file_follows_a_log_that_is_emptied_or_replaced(kind):
    file, first = _log_files.FORMATS[kind](False), {"a": "1"}
    for entries in [], [first], [{"a": "2"}, first], [first], []:
        file.write("log", entries)
        assert READERS[kind](Path("log").read_text()) == entries
    assert Path("log").read_text() == ("[]" if kind == "json" else "")
