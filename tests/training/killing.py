"""Kills a training run again and again, and checks that it ends as an undisturbed one does.

    python tests/training/killing.py --kills 100

The run saves at nearly every iteration, so that most kills land inside a write.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import chainerlite
from chainerlite import (
    datasets,
    functions as F,
    iterators,
    links as L,
    optimizers,
    serializers,
    training,
)
from chainerlite.training import extensions, triggers


def train(out, iterations):
    np.random.seed(0)
    x = np.random.randn(200, 16).astype(np.float32)
    examples = datasets.TupleDataset(x, x[:, :4].argmax(1).astype(np.int32))
    layers = L.Linear(64), L.BatchNormalization(64), F.relu, F.dropout, L.Linear(4)
    model = L.Classifier(chainerlite.Sequential(*layers))
    batches = iterators.MultiprocessIterator(examples, 32, n_processes=2, n_prefetch=2)
    updater = training.StandardUpdater(batches, optimizers.Adam().setup(model))
    trainer = training.Trainer(updater, (iterations, "iteration"), out)
    in_thread = extensions.snapshot_writers.ThreadWriter()
    trainer.extend(
        extensions.snapshot(writer=in_thread, n_retains=2, autoload=True), trigger=(2, "iteration")
    )
    trainer.extend(
        extensions.snapshot_object(model, "best.h5", serializers.save_hdf5),
        trigger=triggers.MinValueTrigger("validation/main/loss"),
    )
    trainer.extend(extensions.Evaluator(iterators.SerialIterator(examples, 50, False), model))
    trainer.extend(extensions.ExponentialShift("alpha", 0.99), trigger=(1, "epoch"))
    for kind in "json", "jsonl", "csv":
        trainer.extend(
            extensions.LogReport(None, (3, "iteration"), None, f"log.{kind}", format=kind)
        )
    print("ready", flush=True)
    trainer.run()
    serializers.save_npz(Path(out, "final.npz"), model)


def read(path):
    """Returns the whole of a file, without the times in a log."""
    if path.suffix == ".h5":
        found = {}
        with h5py.File(path) as file:
            file.visititems(lambda key, each: found.update({key: each}))
            return {k: v[()].tobytes() for k, v in found.items() if isinstance(v, h5py.Dataset)}
    if not path.name.startswith("log"):
        with np.load(path, allow_pickle=True) as file:
            return {key: repr(file[key].tolist()) for key in file}
    lines = (text := path.read_text()).splitlines()
    if path.suffix == ".csv":
        entries = list(csv.DictReader(lines))
        assert all(None not in (*entry, *entry.values()) for entry in entries)
    else:
        entries = json.loads(text) if path.suffix == ".json" else list(map(json.loads, lines))
    return [{**entry, "elapsed_time": 0} for entry in entries]


def read_all(out):
    """Reads every file, and returns those that must not depend on the kills."""
    found = {path.name: read(path) for path in Path(out).glob("[!.]*")}
    return {name: found[name] for name in found if not name.startswith("snapshot")}


def run(out, iterations, seconds=None):
    """Returns the seconds that the training took, or None if it was killed."""
    command = [sys.executable, __file__, "--train", out, "--iterations", str(iterations)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        start = time.perf_counter()
        try:
            assert process.wait(seconds) == 0
        except subprocess.TimeoutExpired:
            process.kill()
            process.stdout.read()  # it ends only when the iterator's workers have gone too
            return None
    return time.perf_counter() - start


def check(kills, iterations):
    """Returns how many kills left a temporary file, and so landed inside a write."""
    chance, killed, inside = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as out:
        longest_wait = 2 * run(out, iterations) / kills
        expected = read_all(out)
    while killed < kills:  # a run that gets to its end is compared, and another starts
        with tempfile.TemporaryDirectory() as out:
            while not run(
                out, iterations, chance.uniform(0, longest_wait) if killed < kills else None
            ):
                killed += 1
                inside += any(Path(out).glob(".*"))
                read_all(out)
            assert read_all(out) == expected
            assert not list(Path(out).glob(".*"))
    return inside


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--iterations", type=int, default=1000)
    parser.add_argument("--train", metavar="FOLDER", help="be the run that is killed")
    args = parser.parse_args()
    if args.train:
        train(args.train, args.iterations)
    else:
        inside = check(args.kills, args.iterations)
        print(f"{args.kills} kills, {inside} inside a write: every file was whole, and the same")
