"""Asks whether balancing the classes helps on imbalanced digits, over three seeds.

The 1,797 images of 8 by 8 pixels come with scikit-learn. They are from "Optical Recognition of
Handwritten Digits" by E. Alpaydin and C. Kaynak, in the UCI Machine Learning Repository.

The best epoch is chosen on the validation set, and its numbers on the test set are the result.
"""

import argparse
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import chainerlite as chainer
import chainerlite.functions as F
import chainerlite.links as L
from chainerlite import datasets, iterators, metrics, training
from chainerlite.training import extensions, triggers

SHARES = np.geomspace(1, 0.15, 10)  # that are kept of each digit
CHOSEN_BY = "validation/main/classes.f1"


def imbalanced_digits() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Returns the images and labels of each part. All parts have the digits in one proportion."""
    x, t = load_digits(return_X_y=True)
    random, parts = np.random.RandomState(0), []
    for digit, share in enumerate(SHARES):
        kept = random.permutation(np.flatnonzero(t == digit))[: round(share * np.sum(t == digit))]
        parts.append(np.array_split(kept, 3))
    rows = map(np.concatenate, zip(*parts, strict=True))
    pairs = [((x[each] / 16).astype(np.float32), t[each].astype(np.int32)) for each in rows]
    return dict(zip(["train", "validation", "test"], pairs, strict=True))


def network() -> chainer.Link:
    return chainer.Sequential(L.Linear(64, 32), F.relu, L.Linear(32, 10))


def train(is_balanced: bool, seed: int, epochs: int, out: Path) -> None:
    np.random.seed(seed)
    parts = {name: datasets.TupleDataset(*pair) for name, pair in imbalanced_digits().items()}
    weights = (SHARES.mean() / SHARES).astype(np.float32) if is_balanced else None
    loss = functools.partial(F.softmax_cross_entropy, class_weight=weights)
    reported = {"classes": metrics.Classification, "ranks": metrics.Ranking}
    model = L.Classifier(network(), loss, metrics=reported)
    optimizer = chainer.optimizers.Adam(0.01).setup(model)
    updater = training.StandardUpdater(iterators.SerialIterator(parts["train"], 32), optimizer)
    trainer = training.Trainer(updater, (epochs, "epoch"), out)
    for name in "validation", "test":
        batches = iterators.SerialIterator(parts[name], 32, repeat=False, shuffle=False)
        trainer.extend(extensions.Evaluator(batches, model), name)
    trainer.extend(extensions.LogReport())
    best = triggers.MaxValueTrigger(CHOSEN_BY)
    trainer.extend(extensions.snapshot_object(model.predictor, "best.npz"), trigger=best)
    trainer.run()


def command(*arguments: object) -> None:
    """Runs ``chainerlite ...``, as you would in a terminal."""
    subprocess.run([sys.executable, "-m", "chainerlite", *map(str, arguments)], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares two losses on imbalanced digits.")
    parser.add_argument("--epoch", type=int, default=25, help="passes over the training set")
    parser.add_argument("--out", type=Path, default="study", help="folder for the results")
    args = parser.parse_args()
    if args.epoch < 1:
        parser.error(f"--epoch must be 1 or more, got {args.epoch}")
    runs = []
    for setting in "plain", "balanced":
        for seed in range(3):
            runs.append(args.out / f"{setting}_seed{seed}")
            train(setting == "balanced", seed, args.epoch, runs[-1])

    keys = ["-k", "test/main/classes.f1", "-k", "test/main/classes.accuracy"]
    table = [*keys, "-k", "test/main/ranks.auc", "--by", CHOSEN_BY]
    command("compare", *runs, "--group", *table, "-o", args.out / "table.csv")
    command("plot", *runs, "--group", *keys, "-x", "epoch", "-o", args.out / "study.png")


if __name__ == "__main__":
    main()
