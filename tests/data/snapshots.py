"""Trainer snapshots that must always load, and the losses that resuming from each gives.

To store one, run ``python snapshots.py LIBRARY NAME`` here, with the library that is to write it.
"""

import importlib
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

# The number is the snapshot's format. 0 has no version inside it.
FILES = [
    "trainer-chainer-7.8.1.npz",
    "trainer-0.npz",
    "trainer-1.npz",
    "trainer-1.h5",
    "trainer-2.npz",
]
LOSSES = Path(__file__).with_suffix(".json")


def nothing(trainer):
    pass


def build(chainer, name, out="result", save=nothing):
    L, training = chainer.links, chainer.training
    np.random.seed(0)
    x = np.random.randn(10, 3).astype(np.float32)
    examples = chainer.datasets.TupleDataset(x, x.argmax(1).astype(np.int32))
    is_exact = "-0." not in name and "chainer" not in name
    noise = [chainer.functions.dropout] * is_exact
    model = L.Classifier(chainer.Sequential(L.Linear(3, 3, True), L.BatchNormalization(3), *noise))
    kind = chainer.iterators.MultithreadIterator if is_exact else chainer.iterators.SerialIterator
    optimizer = chainer.optimizers.Adam(0.1).setup(model)
    updater = training.StandardUpdater(kind(examples, 4, shuffle=is_exact), optimizer)
    stop = 12, "iteration"
    if is_exact:
        stop = training.triggers.EarlyStoppingTrigger(patience=9, max_trigger=stop)
    trainer = training.Trainer(updater, stop, out)
    trainer.extend(training.extensions.LogReport(trigger=(3, "iteration")))
    if is_exact:
        trainer.extend(training.extensions.WarmupShift("alpha", 0.01, 3, 0.2))
    # Iteration 7 is inside every interval. From format 1, the log has yet to have its turn.
    trainer.extend(save, "saver", (7, "iteration"), priority=200 if is_exact else 0)
    return trainer


def finish(trainer):
    trainer.run()
    return [entry["main/loss"] for entry in trainer.get_extension("LogReport").log]


def expected(name):
    return json.loads(LOSSES.read_text())[name]


def store(library, name):
    chainer = importlib.import_module(library)
    save = getattr(chainer.serializers, "save_hdf5" if name.endswith(".h5") else "save_npz")
    with tempfile.TemporaryDirectory() as out:
        losses = finish(build(chainer, name, out, lambda trainer: save(name, trainer)))
    known = json.loads(LOSSES.read_text()) if LOSSES.exists() else {}
    LOSSES.write_text(json.dumps({**known, name: losses}, indent=1) + "\n")


if __name__ == "__main__":
    store(*sys.argv[1:])
